// Package op declares Sublet's operations, each once.
//
// A declaration gives an operation its name, route, text, types and handler.
// The fronts turn [All] into MCP tools, REST routes and the OpenAPI document,
// and every call goes through [Operation.Run], with its one decoder.
package op

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/job"
	"github.com/sublet-sh/sublet/internal/core/lease"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/workspace"
)

// MaxRequestBytes bounds the JSON of one call.
const MaxRequestBytes = 32 << 20

// All returns every operation. It is a function so that a guest, which is the
// same binary, does not build them as it starts.
var All = sync.OnceValue(func() []*Operation {
	return slices.Concat(sandboxOperations(), processOperations(), fileOperations(), jobOperations(), workspaceOperations(), serverOperations())
})

// Services are what operations act on.
type Services struct {
	Sandboxes  *lease.Service
	Jobs       *job.Service
	Workspaces *workspace.Service
	// Stop makes the server stop once it has answered.
	Stop func()
}

// A Call is one use of an operation.
type Call struct {
	*Services
	project.Caller
	// Stream is there for an operation that consumes or produces one.
	Stream Stream
}

// A Stream is the body of a request and of its reply. Writes reach the caller at once.
type Stream interface {
	io.ReadWriter
	// Event sends a server-sent event, or with no name only a sign of life.
	Event(name string, id int64, data any) error
	// Trailer adds a header that is sent after the body.
	Trailer(name, value string)
}

// An Effect says what a call does to the world, for clients that ask before risky ones.
type Effect int

// The effects, from the mildest up.
const (
	Reads    Effect = iota // changes nothing
	Adjusts                // destroys nothing
	Replaces               // destroys something, and a repeat does no more
	Alters                 // destroys something, and a repeat may do more
	Runs                   // runs commands, which may do anything
)

// An Audience says which tokens may call an operation.
type Audience int

// The audiences.
const (
	Projects Audience = iota
	Admins
	Anyone
)

// The media types of streams.
const (
	Bytes  = "application/octet-stream"
	Tar    = "application/x-tar"
	Events = "text/event-stream"
)

// An Operation is one thing that a caller can ask for.
type Operation struct {
	// Name is the tool's name, and the operation's id in OpenAPI.
	Name, Title, Description string
	Method, Path             string
	Effect                   Effect
	Audience                 Audience
	// RESTOnly keeps the operation from being a tool.
	RESTOnly bool
	// Consumes and Produces are the media types of a body that is not JSON.
	Consumes, Produces string
	// Foreign names arguments that other services' tools of this name take, and
	// this one does not. They are refused as unsupported, unless they ask for nothing.
	Foreign []string

	// Arguments are the request's fields, in order.
	Arguments []Argument
	result    reflect.Type // nil if it produces a stream
	run       func(context.Context, *Call, map[string]json.RawMessage) (any, error)
}

// declare completes an operation that answers with JSON.
func declare[Request, Result any](o Operation, handle func(context.Context, *Call, Request) (Result, error)) *Operation {
	o.Arguments, o.result = argumentsOf(reflect.TypeFor[Request]()), reflect.TypeFor[Result]()
	o.run = func(ctx context.Context, call *Call, given map[string]json.RawMessage) (any, error) {
		var request Request
		if err := o.decode(given, reflect.ValueOf(&request).Elem(), call.Caller); err != nil {
			return nil, err
		}
		return handle(ctx, call, request)
	}
	return &o
}

// declareStream completes an operation that writes its answer to the call's stream.
func declareStream[Request any](o Operation, handle func(context.Context, *Call, Request) error) *Operation {
	declared := declare(o, func(ctx context.Context, call *Call, request Request) (struct{}, error) {
		return struct{}{}, handle(ctx, call, request)
	})
	declared.RESTOnly, declared.result = true, nil
	return declared
}

// Allows reports whether the caller may use the operation.
func (o *Operation) Allows(caller project.Caller) bool {
	return o.Audience == Anyone || caller.Admin() == (o.Audience == Admins)
}

// Run decodes the arguments and runs the operation.
func (o *Operation) Run(ctx context.Context, call *Call, arguments map[string]json.RawMessage) (result any, refusal *api.Error) {
	switch {
	case o.Allows(call.Caller):
	case call.Admin():
		return nil, api.Errorf(api.PermissionDenied, "the admin token acts in no project; use a project's token, such as default.token in the state folder")
	default:
		return nil, api.Errorf(api.PermissionDenied, "this needs the admin token, which is admin.token in the state folder")
	}
	defer func() {
		if fault := recover(); fault != nil {
			refusal = Public(ctx, o.Name, fmt.Errorf("panic: %v\n%s", fault, debug.Stack()))
		}
	}()
	result, err := o.run(ctx, call, arguments)
	return result, Public(ctx, o.Name, err)
}

// Public returns what a caller may see of an error. The cause of an unexpected one goes to the log.
func Public(ctx context.Context, doing string, err error) *api.Error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	if ctx.Err() != nil {
		return api.Errorf(api.Unavailable, "the call was cut off, and what it started runs on; repeat it with the same idempotency_key, or list what runs")
	}
	slog.Error("a call failed", "operation", doing, "error", err)
	return api.Errorf(api.Internal, "the server failed, and its log tells the operator why; try again")
}
