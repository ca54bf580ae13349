package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"connectrpc.com/connect"
)

// maxMessageBytes bounds a request, of which the largest are input for a process, in base64.
const maxMessageBytes = 24 << 20

// nothing is an empty message.
type nothing struct{}

// unary serves a procedure with a method of the visit.
func unary[Request, Reply any](s *server, mux *http.ServeMux, procedure string, serve func(*visit, context.Context, *Request) (Reply, error)) {
	handleUnary(s, mux, procedure, func(ctx context.Context, r *Request) (Reply, error) { return serve(visitOf(ctx), ctx, r) })
}

func handleUnary[Request, Reply any](s *server, mux *http.ServeMux, procedure string, serve func(context.Context, *Request) (Reply, error)) {
	mux.Handle("POST "+procedure, s.inside(connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, r *Request) (*Reply, error) {
		reply, err := serve(ctx, r)
		return &reply, connectError(ctx, err)
	}, connectOptions())))
}

func streamed[Request, Reply any](s *server, mux *http.ServeMux, procedure string, serve func(*visit, context.Context, *Request, func(*Reply) error) error) {
	mux.Handle("POST "+procedure, s.inside(connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, r *Request, replies *connect.ServerStream[Reply]) error {
		v, begun := visitOf(ctx), false
		err := serve(v, ctx, r, func(reply *Reply) error {
			begun = true
			return replies.Send(reply)
		})
		if _, live := v.Sandboxes.Live(v.SandboxID); err != nil && begun && !live {
			// As on E2B, the connection breaks. The SDK then asks /health, and says that the sandbox was killed.
			panic(http.ErrAbortHandler)
		}
		return connectError(ctx, err)
	}, connectOptions())))
}

func connectOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithCodec(codec("json")), connect.WithCodec(codec("json; charset=utf-8")),
		connect.WithReadMaxBytes(maxMessageBytes), connect.WithCompression("gzip", nil, nil))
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

var connectCodes = map[int]connect.Code{
	http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusRequestEntityTooLarge: connect.CodeInvalidArgument,
	http.StatusUnauthorized: connect.CodeUnauthenticated, http.StatusForbidden: connect.CodePermissionDenied,
	http.StatusNotFound: connect.CodeNotFound, http.StatusConflict: connect.CodeFailedPrecondition,
	http.StatusTooManyRequests: connect.CodeResourceExhausted, http.StatusNotImplemented: connect.CodeUnimplemented,
	http.StatusBadGateway: connect.CodeUnavailable, http.StatusServiceUnavailable: connect.CodeUnavailable,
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
