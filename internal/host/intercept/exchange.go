package intercept

import (
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"

	"github.com/sublet-sh/sublet/internal/guest/mask"
)

// An exchange is one request and its reply, and the only place where they hold values.
type exchange struct {
	credentials []Credential
	transport   http.RoundTripper
	// values finds what must not come back. Each is named by what takes its place.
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
		pairs, secrets = append(pairs, c.Placeholder, c.Value), append(secrets, mask.Secret{Name: c.Placeholder, Value: []byte(c.Value)})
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
				lines[i], secrets = scheme+" "+encoded, append(secrets, mask.Secret{Name: token, Value: []byte(encoded)})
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
	header.Del("Sec-WebSocket-Extensions")
}

func (x *exchange) hide(text string) string {
	stream := mask.Stream{Bare: true}
	return string(stream.Write(x.values, []byte(text))) + string(stream.Flush(x.values))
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

func (x *exchange) swapOut(reply *http.Response) (err error) {
	if x.values == nil {
		return nil
	}
	x.hideIn(reply.Header)
	x.hideIn(reply.Trailer)
	if conn, upgraded := reply.Body.(io.ReadWriteCloser); upgraded {
		reply.Status, reply.Body = "", &watchedStream{ReadWriteCloser: conn, values: x.values}
		return nil
	}
	body := &swappedBody{Closer: reply.Body, source: reply.Body, exchange: x, reply: reply, stream: mask.Stream{Bare: true}}
	if reply.Body = body; reply.ContentLength == 0 || reply.Request.Method == http.MethodHead || reply.StatusCode == http.StatusNotModified {
		return nil
	}
	switch strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
	case "gzip":
		body.source, err = gzip.NewReader(body.source)
	default:
		err = errors.New("the reply has a Content-Encoding that was not asked for, and cannot be checked for secrets")
	}
	reply.Header.Del("Content-Encoding")
	reply.Header.Del("Content-Length")
	reply.ContentLength = -1
	return err
}

// A swappedBody holds back only what may be the start of a value.
type swappedBody struct {
	io.Closer
	source   io.Reader
	exchange *exchange
	reply    *http.Response
	stream   mask.Stream
	ready    []byte
	err      error
}

func (b *swappedBody) Read(p []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.source.Read(p)
		b.ready = append(b.ready, b.stream.Write(b.exchange.values, p[:n])...)
		if errors.Is(b.err, io.EOF) {
			b.ready = append(b.ready, b.stream.Flush(b.exchange.values)...)
			b.exchange.hideIn(b.reply.Trailer)
		}
	}
	n := copy(p, b.ready)
	if b.ready = b.ready[n:]; len(b.ready) > 0 {
		return n, nil
	}
	return n, b.err
}

// A watchedStream is an upgraded connection, such as a WebSocket. Its frames state
// their lengths, so a value cannot be replaced: the connection is cut instead.
type watchedStream struct {
	io.ReadWriteCloser
	values *mask.Set
	recent []byte
}

func (s *watchedStream) Read(p []byte) (int, error) {
	n, err := s.ReadWriteCloser.Read(p)
	if s.recent = append(s.recent, p[:n]...); len(s.values.Find(s.recent)) > 0 {
		return 0, errors.New("the server sent a secret back")
	}
	s.recent = s.recent[max(0, len(s.recent)-s.values.Reach()):]
	return n, err
}
