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
	misses   *misses
}

// Register adds the routes. It returns a wrapper for the handler of /files, which
// takes the requests that are signed, and so may come from any web page.
func Register(mux *http.ServeMux, gate *front.Gate) (signedFiles func(http.Handler) http.Handler) {
	s := &server{Gate: gate, misses: newMisses()}
	s.registerControl(mux)
	s.registerProcesses(mux)
	s.registerFilesystem(mux)
	mux.Handle("GET /files", s.inside(http.HandlerFunc(download)))
	mux.Handle("POST /files", s.inside(http.HandlerFunc(upload)))
	mux.Handle("GET /health", s.inside(http.HandlerFunc(health)))
	for _, pattern := range []string{"/sandboxes", "/sandboxes/", "/v2/", "/e2b" + processService, "/e2b" + filesystemService, "/e2b/files"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			writeFailure(w, &failure{Code: http.StatusBadRequest, Message: "E2B_API_URL must be the server's URL with /e2b at its end, and E2B_SANDBOX_URL the same without"})
		})
	}
	return s.signedFiles
}

func health(w http.ResponseWriter, r *http.Request) {
	v := visitOf(r.Context())
	if err := v.Sandboxes.Wake(v.SandboxID); err != nil {
		writeFailure(w, v.failureInside(r.Context(), err))
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// inTheirWords turns the advice that the operations give to agents into advice for the SDK's users.
var inTheirWords = strings.NewReplacer(
	"rent_resume_sandbox", "Sandbox.connect", "rent_list_sandboxes", "Sandbox.list", "executor_sandbox shows its newest snapshots", "Sandbox.listSnapshots shows them",
	"executor_sandbox lists", `"sublet secret ls" lists`, "starts at /work", "starts at the user's home", "list it with a command such as ls", "use files.list",
	"timeout_s must", "the timeout, in seconds, must", ", or pass wait_s to wait for room", "",
)

func theirID(id string) string { return strings.TrimPrefix(id, idPrefix) }

func ourID(id string) api.InSandbox { return api.InSandbox{SandboxID: idPrefix + theirID(id)} }

// A failure is an error as E2B's REST routes send it.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`

	retryAfter int
}

func (f *failure) Error() string { return f.Message }

func failureOf(ctx context.Context, err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	refusal := op.Public(ctx, "serve E2B's API", err)
	f := &failure{Code: refusal.Code.Status(), Message: inTheirWords.Replace(refusal.Message), retryAfter: refusal.RetryAfter}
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
