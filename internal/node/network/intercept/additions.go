package intercept

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"

	"github.com/sublet-sh/sublet/internal/mask"
)

// Additions are what the requests to one destination get, and what their replies must not hold.
type Additions struct {
	Credentials []Credential
	// Headers replace any of the same name.
	Headers map[string]string
	// OperatorsValues are those in Headers that no caller may learn, and CallersValues those that a caller has chosen.
	OperatorsValues, CallersValues []Hidden
}

// Empty reports whether requests would pass unchanged.
func (a Additions) Empty() bool { return len(a.Credentials) == 0 && len(a.Headers) == 0 }

// A Credential is a secret that a sandbox may use at a destination.
type Credential struct {
	Placeholder, Value string
	// InURL has it replaced in the path and the query too.
	InURL bool
}

// A Hidden is a value, and what takes its place in a reply.
type Hidden struct{ Value, ShownAs string }

// addTo changes a request, and returns the operator's values as it now has them.
func (a Additions) addTo(r *http.Request) []Hidden {
	hidden := append(a.swapHeaders(r.Header), a.OperatorsValues...)
	for _, c := range a.Credentials {
		hidden = append(hidden, Hidden{c.Value, c.Placeholder})
		if c.InURL {
			c.swapURL(r.URL)
		}
	}
	for name, value := range a.Headers {
		r.Header.Set(name, value)
	}
	return hidden
}

// swapHeaders returns the Basic logins that it has encoded anew.
func (a Additions) swapHeaders(header http.Header) (logins []Hidden) {
	var pairs []string
	for _, c := range a.Credentials {
		pairs = append(pairs, c.Placeholder, c.Value)
	}
	swap := strings.NewReplacer(pairs...).Replace
	for _, lines := range header {
		for i, line := range lines {
			lines[i] = swap(line)
			scheme, token, _ := strings.Cut(line, " ")
			if !strings.EqualFold(scheme, "Basic") {
				continue
			}
			token = strings.TrimSpace(token)
			login, err := base64.StdEncoding.DecodeString(token)
			if swapped := swap(string(login)); err == nil && swapped != string(login) {
				encoded := base64.StdEncoding.EncodeToString([]byte(swapped))
				lines[i] = scheme + " " + encoded
				logins = append(logins, Hidden{encoded, token})
			}
		}
	}
	return logins
}

// swapURL escapes the value, so that it stays within its segment or parameter. Package mask knows both forms.
func (c Credential) swapURL(u *url.URL) {
	u.RawPath = c.swapEscaped(u.EscapedPath(), url.PathEscape(c.Value))
	u.Path, _ = url.PathUnescape(u.RawPath) // which has only whole escapes
	u.RawQuery = c.swapEscaped(u.RawQuery, strings.ReplaceAll(url.QueryEscape(c.Value), "+", "%20"))
}

// swapEscaped leaves a placeholder that is within an escape. A server would decode
// the value's first bytes with that, and could then repeat the others unrecognised.
func (c Credential) swapEscaped(text, escaped string) string {
	var swapped strings.Builder
	for {
		before, after, found := strings.Cut(text, c.Placeholder)
		swapped.WriteString(before)
		switch {
		case !found:
			return swapped.String()
		case strings.Contains(before[max(0, len(before)-2):], "%"):
			swapped.WriteString(c.Placeholder)
		default:
			swapped.WriteString(escaped)
		}
		text = after
	}
}

func setOf(hidden []Hidden) *mask.Set {
	var secrets []mask.Secret
	for _, h := range hidden {
		secrets = append(secrets, mask.Secret{Name: h.ShownAs, Value: []byte(h.Value), Guarded: true})
	}
	return mask.NewSet(secrets)
}
