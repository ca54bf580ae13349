package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/workspace"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

const defaultMaxBytes = 8 << 10

// A session is what one HTTP request says about its caller.
type session struct {
	caller project.Caller
	prefix string // of the tools that it wants
	key    string // the Idempotency-Key header
	// request ends when the caller hangs up, which the SDK's context does not.
	request context.Context
}

// wants reports whether a tool is in the session's family. Both families need the one that lists the secrets.
func (s *session) wants(tool string) bool {
	return strings.HasPrefix(tool, s.prefix) || tool == "executor_sandbox"
}

type sessionKey struct{}

func sessionOf(ctx context.Context) *session {
	s, _ := ctx.Value(sessionKey{}).(*session)
	return s
}

// Handler returns the handler of POST /mcp. It keeps no state between requests,
// so a restart of the server costs a client nothing.
func Handler(gate *front.Gate, version string) front.Handler {
	server := newServer(version)
	operations, results := map[string]*op.Operation{}, described{}
	for _, o := range op.All() {
		if !o.RESTOnly {
			operations[o.Name] = o
			server.AddTool(toolOf(o, results), call(o, gate.Services))
		}
	}
	server.AddReceivingMiddleware(recovering, listFor(operations))
	transport := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{
			Stateless: true, JSONResponse: true, MaxRequestBodyBytes: op.MaxRequestBytes,
			DisableLocalhostProtection: true, // the server checks Host for every route
		})

	return func(w http.ResponseWriter, r *http.Request, caller project.Caller) {
		body, release, refused := gate.ReadJSON(w, r, caller.Project)
		defer release()
		s := &session{caller: caller, key: r.Header.Get("Idempotency-Key"), request: r.Context()}
		if s.caller.Defaults.MaxBytes = defaultMaxBytes; refused == nil {
			refused = s.applyOptions(r.URL.Query())
		}
		if refused != nil {
			front.WriteError(w, refused)
			return
		}
		// Everything is JSON, so a script need not say so, or claim to read event streams.
		r = r.Clone(context.WithValue(r.Context(), sessionKey{}, s))
		r.Header.Set("Accept", "application/json, text/event-stream")
		r.Header.Set("Content-Type", "application/json")
		r.Body = io.NopCloser(bytes.NewReader(body))
		transport.ServeHTTP(impatient{w}, r)
	}
}

// An impatient writer gives up on a caller who does not take its reply.
type impatient struct{ http.ResponseWriter }

func (w impatient) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w impatient) Write(p []byte) (int, error) {
	front.BoundWrite(w.ResponseWriter)
	return w.ResponseWriter.Write(p)
}

// newServer returns an MCP server that introduces itself as Sublet, and has no tools yet.
func newServer(version string) *sdk.Server {
	return sdk.NewServer(&sdk.Implementation{Name: "sublet", Title: "Sublet", Version: version}, &sdk.ServerOptions{
		Instructions: "Sublet runs commands in isolated Linux sandboxes. executor_run runs one command and keeps only /work. " +
			"The rent_ tools keep a sandbox, with its files and background processes, for the length of a lease. " +
			"executor_sandbox tells what you may use: grants, secrets, hosts, workspaces, installed programs and recipes.",
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
		// The list of tools depends on the token.
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" },
	})
}

// applyOptions reads the options that the endpoint's URL can carry.
func (s *session) applyOptions(options url.Values) *api.Error {
	for name := range options {
		switch value := options.Get(name); {
		case name == "tools" && (value == "rent" || value == "executor"):
			s.prefix = value + "_"
		case name == "workspace" && workspace.CheckName(value) == nil:
			s.caller.Defaults.Workspace = value
		case name == "renew" && (value == "true" || value == "false"):
			s.caller.Defaults.Renew = value == "true"
		default:
			return api.Errorf(api.InvalidArgument, "the option %.64q is not valid; there are tools (rent or executor), workspace (a workspace's name) and renew (true or false)", name)
		}
	}
	return nil
}

func call(o *op.Operation, services *op.Services) sdk.ToolHandler {
	return func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		s := sessionOf(ctx)
		call := &op.Call{Services: services, Caller: s.caller}
		if !s.wants(o.Name) {
			return refusal(o.Refuse(s.request, call, api.Errorf(api.PermissionDenied, "this connection is limited to the %s tools", s.prefix))), nil
		}
		arguments, refused := op.ParseArguments(request.Params.Arguments)
		if refused != nil {
			return refusal(o.Refuse(s.request, call, refused)), nil
		}
		if s.key != "" && o.Takes("idempotency_key") && arguments["idempotency_key"] == nil {
			arguments["idempotency_key"] = op.Quote(s.key)
		}
		result, refused := o.Run(s.request, call, arguments)
		if refused != nil {
			return refusal(refused), nil
		}
		encoded := front.Marshal(result)
		return &sdk.CallToolResult{StructuredContent: json.RawMessage(encoded), Content: []sdk.Content{&sdk.TextContent{Text: string(encoded)}}}, nil
	}
}

// refusal returns an error as a tool's result, which is where a model can read it.
func refusal(refused *api.Error) *sdk.CallToolResult {
	return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: refused.Error()}}}
}

// recovering catches a panic on the SDK's own goroutine, where it would end the process.
func recovering(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		defer func() {
			if fault := recover(); fault != nil {
				result, err = nil, op.Public(ctx, method, fmt.Errorf("panic: %v\n%s", fault, debug.Stack()))
			}
		}()
		return next(ctx, method, request)
	}
}

// listFor narrows tools/list to what the caller may use.
func listFor(operations map[string]*op.Operation) sdk.Middleware {
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			result, err := next(ctx, method, request)
			if list, ok := result.(*sdk.ListToolsResult); ok && err == nil {
				s, all := sessionOf(ctx), list.Tools
				list.Tools = []*sdk.Tool{}
				for _, tool := range all {
					if o := operations[tool.Name]; s.wants(o.Name) && o.Permit(s.caller) == nil {
						list.Tools = append(list.Tools, personalize(tool, o, s.caller))
					}
				}
			}
			return result, err
		}
	}
}
