package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/trace"
)

const (
	envdPort = "49983"
	// maxMessageBytes has room for the most that one write to stdin takes.
	maxMessageBytes = 24 << 20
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

// errNotRunning has the words by which the SDK knows it.
var errNotRunning = &failure{Code: http.StatusBadGateway, Message: "The sandbox was not found: it has ended, or is paused"}

// inside lets in the requests that have the access token of a sandbox that can take them.
func (s *server) inside(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		at := ourID(r.Header.Get("E2b-Sandbox-Id"))
		caller, err := s.Ports.Holder(r.Context(), at.SandboxID, r.Header.Get("X-Access-Token"))
		if port := r.Header.Get("E2b-Sandbox-Port"); err == nil && port != "" && port != envdPort {
			err = lacking("routing to ports by header", "use the host that getHost returns")
		}
		s.admit(w, r, caller, at, err, next)
	})
}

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
	case err == nil:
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

// failureInside is [failureOf] with the statuses that the SDK expects of envd.
func (v *visit) failureInside(ctx context.Context, err error) *failure {
	f := failureOf(ctx, err)
	switch record, live := v.Sandboxes.Live(v.SandboxID); {
	case !live || api.CodeOf(err) == api.SandboxEnded || api.CodeOf(err) == api.Conflict && record.State == api.StatePaused:
		return errNotRunning
	case strings.HasPrefix(f.Message, wire.NoSuchUser):
		f.Code = http.StatusUnauthorized
	case strings.HasPrefix(f.Message, wire.DiskFull):
		f.Code = http.StatusInsufficientStorage
	}
	return f
}

var connectCodes = map[int]connect.Code{
	http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusRequestEntityTooLarge: connect.CodeInvalidArgument,
	http.StatusUnauthorized: connect.CodeUnauthenticated, http.StatusForbidden: connect.CodePermissionDenied,
	http.StatusNotFound: connect.CodeNotFound, http.StatusConflict: connect.CodeFailedPrecondition,
	http.StatusTooManyRequests: connect.CodeResourceExhausted, http.StatusNotImplemented: connect.CodeUnimplemented,
	http.StatusBadGateway: connect.CodeUnavailable, http.StatusServiceUnavailable: connect.CodeUnavailable,
}

// checkNotPaused ends a stream that would otherwise stay silent for as long as the sandbox is paused.
func (v *visit) checkNotPaused() error {
	if record, _ := v.Sandboxes.Live(v.SandboxID); record.State == api.StatePaused {
		return api.Errorf(api.Conflict, "the sandbox is paused")
	}
	return nil
}

func connectError(ctx context.Context, err error) error {
	if _, ready := errors.AsType[*connect.Error](err); err == nil || ready {
		return err
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	f := visitOf(ctx).failureInside(ctx, err)
	return connect.NewError(cmp.Or(connectCodes[f.Code], connect.CodeInternal), f)
}

// A codec reads and writes the JSON form of envd's messages as plain structs, which spares us generated code.
type codec string

func (c codec) Name() string                      { return string(c) }
func (codec) Marshal(message any) ([]byte, error) { return json.Marshal(message) }

func (codec) Unmarshal(data []byte, message any) error {
	if len(data) > 0 && json.Unmarshal(data, message) != nil {
		return errors.New("it is not JSON of this method's form") // and the decoder's own words could repeat a secret
	}
	return nil
}

func options() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithCodec(codec("json")), connect.WithCodec(codec("json; charset=utf-8")),
		connect.WithReadMaxBytes(maxMessageBytes), connect.WithCompression("gzip", nil, nil))
}

// unary serves a procedure with a method of the visit.
func unary[Request, Reply any](s *server, mux *http.ServeMux, procedure string, serve func(*visit, context.Context, *Request) (Reply, error)) {
	handleUnary(s, mux, procedure, func(ctx context.Context, r *Request) (Reply, error) { return serve(visitOf(ctx), ctx, r) })
}

func handleUnary[Request, Reply any](s *server, mux *http.ServeMux, procedure string, serve func(context.Context, *Request) (Reply, error)) {
	mux.Handle("POST "+procedure, s.inside(connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, r *Request) (*Reply, error) {
		reply, err := serve(ctx, r)
		return &reply, connectError(ctx, err)
	}, options())))
}

func streamed[Request, Reply any](s *server, mux *http.ServeMux, procedure string, serve func(*visit, context.Context, *Request, func(*Reply) error) error) {
	mux.Handle("POST "+procedure, s.inside(connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, r *Request, replies *connect.ServerStream[Reply]) error {
		return connectError(ctx, serve(visitOf(ctx), ctx, r, replies.Send))
	}, options())))
}
