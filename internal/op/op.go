// Package op declares Sublet's operations, each once.
//
// A declaration gives an operation its name, route, grant, text, types and handler.
// The fronts turn [All] into MCP tools, REST routes and the OpenAPI document,
// and every call goes through [Operation.Run], which decodes, permits and audits.
package op

import (
	"context"
	"io"
	"reflect"
	"time"

	"github.com/coder/websocket"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/backup"
	"github.com/sublet-sh/sublet/internal/control/provision"

	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/job"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/control/oauth"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/guestclient"

	"github.com/sublet-sh/sublet/internal/control/port"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/recipe"
	"github.com/sublet-sh/sublet/internal/control/sshaccess"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/duplex"
)

// MaxRequestBytes bounds the JSON of one call.
const MaxRequestBytes = 32 << 20

// Services are what operations act on.
type Services struct {
	Projects       *project.Directory
	OAuth          *oauth.Service
	Sandboxes      *lease.Service
	Jobs           *job.Service
	Provisioner    *provision.Provisioner
	Workspaces     *workspace.Service
	Catalog        *catalog.Catalog
	Ports          *port.Service
	SSHAccess      *sshaccess.Service
	SSH            SSHServer
	Overview       *admin.Overview
	Recipes        *recipe.Book
	Administration *admin.Service
	Vault          *vault.Vault
	Audit          *audit.Trail
	Monitor        *capacity.Monitor
	Backups        *backup.Service
	Metrics        Metrics
	// Cluster is nil on a single machine.
	Cluster *cluster.Member
	// Stop makes the server stop once it has answered.
	Stop func()
	// Closing ends a moment before a stopping server closes its callers' connections.
	Closing context.Context

	load        load
	cancellable cancellable
	// edits has the turns of [Call.takeTurnToEdit].
	edits admission.Turns
}

// Metrics counts calls, and reports the server's figures to Prometheus.
type Metrics interface {
	Took(operation string, d time.Duration)
	Refused(operation string, code api.Code)
	Forwarded()
	Write(ctx context.Context, w io.Writer)
}

// A Call is one use of an operation.
type Call struct {
	*Services
	project.Caller
	// Stream is there for an operation that consumes or produces one.
	Stream Stream
	// Polls, if set, asks a watch of a folder to catch up.
	Polls <-chan guestclient.Poll
	// ForModel says that a model reads the result, so that text is best cut between lines.
	ForModel bool

	// gave reports whether the caller has given an argument, which its zero value cannot tell.
	gave func(argument string) bool
}

// A Stream is the body of a request and of its reply. Writes reach the caller at once.
type Stream interface {
	io.ReadWriter
	// Event sends a server-sent event, or with no name only a sign of life.
	Event(name string, id int64, data any) error
	// Trailer adds a header that is sent after the body.
	Trailer(name, value string)
	// Upgrade returns the connection itself, or a refusal if the caller has not asked for the protocol.
	Upgrade(protocol string) (duplex.Conn, error)
	// WebSocket is Upgrade for that protocol.
	WebSocket() (*websocket.Conn, error)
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
	Bytes      = "application/octet-stream"
	Tar        = "application/x-tar"
	Gzip       = "application/gzip"
	Events     = "text/event-stream"
	Lines      = "application/jsonl"
	Prometheus = "text/plain; version=0.0.4"
)

// An Operation is one thing that a caller can ask for.
type Operation struct {
	// Name is the tool's name, and the operation's id in OpenAPI.
	Name, Title, Description string
	// Brief is what a model gets in place of Description, since every tool takes up its context.
	Brief        string
	Method, Path string
	Effect       Effect
	Audience     Audience
	// Grants are those of which a project needs one.
	Grants []api.GrantName
	// Audit is the kind of event that each call leaves. An operation whose
	// event must share a transaction with its change leaves that to its service.
	Audit api.Kind
	// AnyProject lets the admin name a project that does not exist.
	AnyProject bool
	// Stops says that it ends work. No bound on the rate or the number of calls refuses it.
	Stops bool
	// RESTOnly keeps the operation from being a tool.
	RESTOnly bool
	// Usable, if set, reports whether the tool can work at all for a caller. If not, it is not listed.
	Usable func(context.Context, *Call) bool
	// Consumes and Produces are the media types of a body that is not JSON.
	Consumes, Produces string

	// Arguments are the request's fields, in order.
	Arguments []Argument
	request   reflect.Type
	result    reflect.Type // nil if it produces a stream
	handle    func(context.Context, *Call, reflect.Value) (any, error)
}

func (o *Operation) streams() bool { return o.Consumes+o.Produces != "" }

// declare completes an operation that answers with JSON.
func declare[Request, Result any](o Operation, handle func(context.Context, *Call, Request) (Result, error)) *Operation {
	o.request, o.result = reflect.TypeFor[Request](), reflect.TypeFor[Result]()
	o.Arguments = argumentsOf(o.request)
	o.handle = func(ctx context.Context, call *Call, decoded reflect.Value) (any, error) {
		request, _ := reflect.TypeAssert[Request](decoded)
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
