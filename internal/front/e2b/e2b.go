// Package e2b serves the protocols of E2B's SDK, by calling the same operations as every other front.
//
// The control plane is REST below /e2b, with a project's token. Calls inside a sandbox, which E2B's
// envd would answer, are at the root: Connect services and /files, with a key to that one sandbox.
package e2b

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	// envdVersion opens every feature of the SDK.
	envdVersion = "0.6.4"
	// idPrefix is left out for the SDK, which puts ids in host names.
	idPrefix = "lse_"
)

type server struct {
	*front.Gate
	watchers watchers
	// searches paces the requests that are signed, since anyone can send one and each is a search.
	searches *rate.Limiter
}

// Register adds the routes. It returns a wrapper for the handler of /files, which
// takes the requests that are signed, and so may come from any web page.
func Register(mux *http.ServeMux, gate *front.Gate) (signedFiles func(http.Handler) http.Handler) {
	s := &server{Gate: gate, searches: rate.NewLimiter(100, 200)}
	s.registerControl(mux)
	s.registerProcesses(mux)
	s.registerFilesystem(mux)
	mux.Handle("GET /files", s.inside(http.HandlerFunc(download)))
	mux.Handle("POST /files", s.inside(http.HandlerFunc(upload)))
	mux.Handle("GET /health", s.inside(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })))
	return s.signedFiles
}

func theirID(id string) string { return strings.TrimPrefix(id, idPrefix) }

func ourID(id string) api.InSandbox { return api.InSandbox{SandboxID: idPrefix + theirID(id)} }

// A failure is an error as E2B's REST routes send it.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`

	retryAfter int
}

func (f *failure) Error() string { return f.Message }

func failureOf(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	refusal := op.Public(context.Background(), "serve E2B's API", err)
	f := &failure{Code: refusal.Code.Status(), Message: refusal.Message, retryAfter: refusal.RetryAfter}
	if refusal.Code == api.SandboxEnded {
		f.Code = http.StatusNotFound
	}
	return f
}

func writeFailure(w http.ResponseWriter, f *failure) {
	// The SDK would otherwise try again and again what waiting cannot mend.
	if w.Header().Set("Should-Retry", strconv.FormatBool(f.retryAfter > 0)); f.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(f.retryAfter))
	}
	front.WriteJSON(w, f.Code, f)
}

func lacking(what, instead string) error {
	return api.Errorf(api.Unsupported, "Sublet has no %s; %s", what, instead)
}

// A stream is an [op.Stream] whose other end is this front. Each use sets only what it needs.
type stream struct {
	io.Reader
	io.Writer
	event func(name string, data any) error
}

func (s stream) Event(name string, _ int64, data any) error { return s.event(name, data) }
func (stream) Trailer(_, _ string)                          {}
func (stream) Upgrade(string) (duplex.Conn, error)          { return nil, errors.ErrUnsupported }
func (stream) WebSocket() (*websocket.Conn, error)          { return nil, errors.ErrUnsupported }

// everyPage returns all of a list.
func everyPage[T any](fetch func(api.Page) (api.List[T], error)) (all []T, err error) {
	for page := (api.Page{Limit: 1000}); ; {
		list, err := fetch(page)
		if all = append(all, list.Data...); err != nil || list.NextCursor == nil {
			return all, err
		}
		page.Cursor = *list.NextCursor
	}
}
