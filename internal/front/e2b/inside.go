package e2b

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/trace"
)

const (
	envdPort = "49983"
	// linger is long, since the SDK cannot read what a child prints after the end.
	linger = 2 * time.Second
)

// A visit is one call inside a sandbox.
type visit struct {
	op.Call
	api.InSandbox
	// user is empty for the default one.
	user string
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit {
	v, _ := ctx.Value(visitKey{}).(*visit)
	return v
}

// inside lets in the requests that have the access token of a sandbox that can take them.
func (s *server) inside(next http.Handler) http.Handler { return s.insidePort(envdPort, next) }

// insidePort is [server.inside] for the server that the SDK expects on a given port.
func (s *server) insidePort(expected string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		at := ourID(r.Header.Get("E2b-Sandbox-Id"))
		caller, err := s.Ports.Holder(r.Context(), at.SandboxID, r.Header.Get("X-Access-Token"))
		if port := r.Header.Get("E2b-Sandbox-Port"); err == nil && port != "" && port != expected {
			err = lacking("routing to ports by header", "use the host that getHost returns")
		}
		s.admit(w, r, caller, at, err, next)
	})
}

// admit serves a visit, here or on the sandbox's node, unless err says that its key was refused.
func (s *server) admit(w http.ResponseWriter, r *http.Request, caller project.Caller, at api.InSandbox, err error, next http.Handler) {
	if err == nil {
		var relayed bool
		if relayed, err = front.Relay(s.Services, w, r, at.SandboxID); relayed {
			return
		}
	}
	record, live := s.Sandboxes.Live(at.SandboxID)
	switch refusal, refused := errors.AsType[*api.Error](err); {
	case refused && caller.TokenID != "":
		s.Audit.Refused(api.Event{ProjectID: caller.Project, TokenID: caller.TokenID, SandboxID: at.SandboxID, RequestID: trace.ID(r.Context())}, refusal)
	case err == nil && (!live || record.State == api.StatePaused && !record.AutoResume):
		err = errNotRunning
	case err == nil && r.URL.Path != sendSignal: // which stops work
		if refusal := s.Pace(caller); refusal != nil {
			err = refusal
		}
	}
	if err != nil {
		writeFailure(w, failureOf(r.Context(), err))
		return
	}
	user, _, _ := r.BasicAuth()
	caller.Defaults.MaxBytes = 1 // no reply of an operation is read for its output
	caller.Defaults.Linger, caller.Defaults.RefuseMarks = linger, true
	v := &visit{op.Call{Services: s.Services, Caller: caller}, at, cmp.Or(user, r.URL.Query().Get("username"))}
	next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitKey{}, v)))
}

// at addresses a file as envd does, which has root's permissions and starts from the user's home.
func (v *visit) at(name string) api.AtPath {
	return api.AtPath{InSandbox: v.InSandbox, Path: fromHome(name), User: v.user, Sudo: true}
}

func fromHome(name string) string {
	if path.IsAbs(name) || name == "~" || strings.HasPrefix(name, "~/") {
		return name
	}
	return strings.TrimSuffix("~/"+name, "/")
}

// streaming returns the call with another end for its stream.
func (v *visit) streaming(s stream) op.Call {
	call := v.Call
	call.Stream = s
	return call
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

func health(w http.ResponseWriter, r *http.Request) {
	v := visitOf(r.Context())
	leave, err := v.Sandboxes.Visit(v.SandboxID)
	if err != nil {
		writeFailure(w, v.failureInside(r.Context(), err))
		return
	}
	leave()
	w.WriteHeader(http.StatusNoContent)
}
