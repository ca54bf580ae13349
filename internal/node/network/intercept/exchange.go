package intercept

import (
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/internal/mask"
)

// An exchange is one request and its reply, and the only place where they hold values.
type exchange struct {
	credentials []Credential
	transport   http.RoundTripper
	// values are what must not come back.
	values *mask.Set
}

func (x *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	x.swapIn(r.Header)
	askForReadable(r.Header)
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
		trace.Got1xxResponse = nil // which would pass headers on unseen
	}
	reply, err := x.transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if err := x.swapOut(reply); err != nil {
		reply.Body.Close()
		return nil, err
	}
	return reply, nil
}

func (x *exchange) swapIn(header http.Header) {
	var pairs []string
	var secrets []mask.Secret
	for _, c := range x.credentials {
		pairs = append(pairs, c.Placeholder, c.Value)
		secrets = append(secrets, mask.Secret{Name: c.Placeholder, Value: []byte(c.Value), Guarded: true})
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
				secrets = append(secrets, mask.Secret{Name: token, Value: []byte(encoded), Guarded: true})
			}
		}
	}
	x.values = mask.NewSet(secrets)
}

// askForReadable asks for a reply in which a value can be found.
func askForReadable(header http.Header) {
	encoding := "identity"
	if strings.Contains(header.Get("Accept-Encoding"), "gzip") && header.Get("Range") == "" {
		encoding = "gzip"
	}
	header.Set("Accept-Encoding", encoding)
	for _, name := range []string{"Sec-WebSocket-Extensions", "Grpc-Accept-Encoding", "Connect-Accept-Encoding"} {
		header.Del(name)
	}
}

func (x *exchange) hide(text string) string {
	if x.values == nil {
		return text
	}
	fresh := sieve{values: x.values}
	return string(fresh.pass([]byte(text), true))
}

func (x *exchange) hideIn(header http.Header) {
	for name, lines := range header {
		for i, line := range lines {
			lines[i] = x.hide(line)
		}
		for _, c := range x.credentials {
			// A name has lost its case, and has no room for just any placeholder.
			if len(c.Value) >= mask.MinBytes && strings.Contains(strings.ToLower(name), strings.ToLower(c.Value)) {
				delete(header, name)
			}
		}
	}
}

func (x *exchange) swapOut(reply *http.Response) error {
	if x.values == nil {
		return nil
	}
	x.hideIn(reply.Header)
	x.hideIn(reply.Trailer)
	if conn, upgraded := reply.Body.(io.ReadWriteCloser); upgraded {
		if !strings.EqualFold(reply.Header.Get("Upgrade"), "websocket") {
			return errors.New("only a WebSocket can be checked for secrets, and no other upgrade")
		}
		reply.Status = ""
		reply.Body = &watchedSocket{ReadWriteCloser: conn, values: x.values}
		return nil
	}
	checked, err := x.check(reply)
	atEnd := sync.OnceFunc(func() { x.hideIn(reply.Trailer) })
	reply.Body = &checkedBody{Closer: reply.Body, checked: checked, atEnd: atEnd}
	return err
}

// check returns a reply's content without its values, and takes out the headers that then no longer hold.
func (x *exchange) check(reply *http.Response) (content io.Reader, err error) {
	content = reply.Body
	if reply.ContentLength == 0 || reply.Request.Method == http.MethodHead ||
		reply.StatusCode == http.StatusNotModified {
		return content, nil
	}
	switch strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
	case "gzip":
		content, err = gzip.NewReader(content)
	default:
		err = errors.New("the reply has a Content-Encoding that was not asked for, and cannot be checked for secrets")
	}
	contentType := strings.ToLower(reply.Header.Get("Content-Type"))
	if hasEnvelopes(contentType) {
		content = &messageReader{source: content, values: x.values}
	} else {
		isProtobuf := strings.Contains(contentType, "proto")
		content = &sievedReader{
			source: content, sieve: sieve{values: x.values, keepLength: isProtobuf, moreIsDue: reply.ContentLength > 0},
		}
	}
	reply.Header.Del("Content-Encoding")
	reply.Header.Del("Content-Length")
	reply.ContentLength = -1
	return content, err
}
