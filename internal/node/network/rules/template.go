package rules

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/redact"
)

const referenceStart, referenceEnd = "${" + api.VaultScheme, "}"

// minKeyBytes is the length from which a text counts as a key, whatever its header. A date or a word is shorter.
const minKeyBytes = 12

var (
	schemes = []string{"bearer", "basic", "token", "bot", "apikey", "key"}
	// ordinaryHeaders have values that replies hold for reasons of their own.
	ordinaryHeaders = []string{
		"Accept", "Accept-Language", "Cache-Control", "Content-Type", "Origin", "Referer", "User-Agent",
	}
)

// A Template is a header's value: literal texts, with a secret between each two.
type Template struct {
	text     string
	literals []string
	secrets  []string
}

// Reference returns what stands for a secret in a template.
func Reference(secret string) string { return referenceStart + secret + referenceEnd }

func parseTemplate(text string) (Template, error) {
	t := Template{text: text}
	if !httpguts.ValidHeaderFieldValue(text) {
		return t, errors.New("a header's value is not one line of text")
	}
	for more := true; more; {
		var literal, secret string
		literal, text, more = strings.Cut(text, referenceStart)
		t.literals = append(t.literals, literal)
		if strings.Contains(literal, api.VaultScheme) || more && !strings.Contains(text, referenceEnd) {
			return t, fmt.Errorf("a value has a malformed reference; write it as %s", Reference("service/key"))
		}
		if more {
			secret, text, _ = strings.Cut(text, referenceEnd)
			t.secrets = append(t.secrets, secret)
		}
	}
	return t, nil
}

// Fill returns the header's value.
func (t Template) Fill(valueOf func(secret string) string) string {
	filled := t.literals[0]
	for i, secret := range t.secrets {
		filled += valueOf(secret) + t.literals[i+1]
	}
	return filled
}

// Secrets returns the names of the secrets in the template.
func (t Template) Secrets() []string { return t.secrets }

// Keys returns the literal texts that may be credentials in the named header, and so must not come back in a reply.
func (t Template) Keys(header string) (keys []string) {
	if slices.Contains(ordinaryHeaders, http.CanonicalHeaderKey(header)) {
		return nil
	}
	for _, literal := range t.literals {
		scheme, key := cutScheme(literal)
		isWholeCredential := len(t.secrets) == 0 && (scheme != "" || redact.IsSecretName(header))
		if len(key) >= minKeyBytes || isWholeCredential {
			keys = append(keys, key)
		}
		if login, err := base64.StdEncoding.DecodeString(key); err == nil && scheme == "basic" {
			keys = append(keys, string(login))
		}
	}
	return keys
}

// cutScheme splits a text such as "Bearer KEY". The scheme is in lower case, or empty.
func cutScheme(literal string) (scheme, rest string) {
	word, rest, found := strings.Cut(strings.TrimLeft(literal, " \t"), " ")
	if scheme = strings.ToLower(word); found && slices.Contains(schemes, scheme) {
		return scheme, strings.TrimSpace(rest)
	}
	return "", strings.TrimSpace(literal)
}

func (t Template) shown() string {
	for _, literal := range t.literals {
		if _, rest := cutScheme(literal); rest != "" {
			return api.HiddenHeaderValue
		}
	}
	return t.text
}
