package intercept

import (
	"compress/gzip"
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
	additions Additions
	transport http.RoundTripper
	// filters take values out of the reply, one after the other.
	filters []filter
}

// A filter has values that must not come back.
type filter struct {
	hidden []Hidden
	values *mask.Set
}

func (x *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	// The operator's go first, and by themselves. Otherwise a caller could choose
	// values that overlap one of those, and learn it from which are found.
	operators := x.additions.addTo(r)
	x.filters = []filter{{operators, setOf(operators)}}
	if callers := x.additions.CallersValues; len(callers) > 0 {
		x.filters = append(x.filters, filter{callers, setOf(callers)})
	}
	askForReadable(r.Header)
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
		trace.Got1xxResponse = nil // which would pass headers on unseen
	}
	reply, err := x.transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	for _, f := range x.filters {
		if err := f.swapOut(reply); err != nil {
			reply.Body.Close()
			return nil, err
		}
	}
	return reply, nil
}

func (x *exchange) hide(text string) string {
	for _, f := range x.filters {
		text = f.hide(text)
	}
	return text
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

func (f filter) hide(text string) string {
	if f.values == nil {
		return text
	}
	fresh := sieve{values: f.values}
	return string(fresh.pass([]byte(text), true))
}

func (f filter) hideIn(header http.Header) {
	for name, lines := range header {
		for i, line := range lines {
			lines[i] = f.hide(line)
		}
		for _, h := range f.hidden {
			// A name has lost its case, and has no room for just any placeholder.
			if len(h.Value) >= mask.MinBytes && strings.Contains(strings.ToLower(name), strings.ToLower(h.Value)) {
				delete(header, name)
			}
		}
	}
}

func (f filter) swapOut(reply *http.Response) error {
	if f.values == nil {
		return nil
	}
	f.hideIn(reply.Header)
	f.hideIn(reply.Trailer)
	if conn, upgraded := reply.Body.(io.ReadWriteCloser); upgraded {
		if !strings.EqualFold(reply.Header.Get("Upgrade"), "websocket") {
			return errors.New("only a WebSocket can be checked for secrets, and no other upgrade")
		}
		reply.Status = ""
		reply.Body = &watchedSocket{ReadWriteCloser: conn, values: f.values}
		return nil
	}
	checked, err := f.check(reply)
	atEnd := sync.OnceFunc(func() { f.hideIn(reply.Trailer) })
	reply.Body = &checkedBody{Closer: reply.Body, checked: checked, atEnd: atEnd}
	return err
}

// check returns a reply's content without its values, and takes out the headers that then no longer hold.
func (f filter) check(reply *http.Response) (content io.Reader, err error) {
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
		content = &messageReader{source: content, values: f.values}
	} else {
		isProtobuf := strings.Contains(contentType, "proto")
		content = &sievedReader{
			source: content, sieve: sieve{values: f.values, keepLength: isProtobuf, moreIsDue: reply.ContentLength > 0},
		}
	}
	reply.Header.Del("Content-Encoding")
	reply.Header.Del("Content-Length")
	reply.ContentLength = -1
	return content, err
}
