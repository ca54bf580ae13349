package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/mcpclient"
	"github.com/sublet-sh/sublet/internal/op"
)

// defaultMaxBytes is small, since output goes into a model's context.
const defaultMaxBytes = 8 << 10

// Handler returns the handler of POST /mcp. It keeps no state between requests,
// so a restart of the server costs a client nothing.
func Handler(gate *front.Gate, version string) front.Handler {
	server := newServer(version)
	operations, results := map[string]*op.Operation{}, described{}
	for _, o := range op.All() {
		if !o.RESTOnly {
			operations[o.Name] = o
			server.AddTool(toolOf(o, results), handlerOf(o, gate.Services))
		}
	}
	server.AddReceivingMiddleware(recovering, listFor(operations))
	transport := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{
			Stateless: true, JSONResponse: true, MaxRequestBodyBytes: op.MaxRequestBytes,
			DisableLocalhostProtection: true, // the server checks Host for every route
		})

	return func(w http.ResponseWriter, r *http.Request, caller project.Caller) {
		if refused := gate.Pace(caller); refused != nil && !stopsWork(r, operations) {
			front.WriteError(w, refused)
			return
		}
		body, release, refused := gate.ReadJSON(w, r, caller.Project)
		defer release()
		c := &client{caller: caller, key: r.Header.Get("Idempotency-Key"), request: r.Context()}
		c.caller.Defaults.MaxBytes = defaultMaxBytes
		// Unlike the name that a client gives at its start, this is in every request.
		product, _, _ := strings.Cut(r.UserAgent(), "/")
		c.results = mcpclient.ResultsFor(product)
		if refused == nil {
			refused = c.applyOptions(r.URL.Query())
		}
		if refused != nil {
			front.WriteError(w, refused)
			return
		}
		// Everything is JSON, so a script need not say so, or claim to read event streams.
		r = r.Clone(context.WithValue(r.Context(), clientKey{}, c))
		r.Header.Set("Accept", "application/json, text/event-stream")
		r.Header.Set("Content-Type", "application/json")
		r.Body = io.NopCloser(bytes.NewReader(body))
		transport.ServeHTTP(impatient{w}, r)
	}
}

// stopsWork reports whether a request calls a tool that does. If so, its body can be read again.
func stopsWork(r *http.Request, tools map[string]*op.Operation) bool {
	const maxBytes = 16 << 10
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBytes))
	r.Body = io.NopCloser(bytes.NewReader(body))
	// Maps, since a struct would match names in any case, and the SDK does not.
	var message, params map[string]json.RawMessage
	var name string
	if err != nil || json.Unmarshal(body, &message) != nil || json.Unmarshal(message["params"], &params) != nil || json.Unmarshal(params["name"], &name) != nil {
		return false
	}
	return string(message["method"]) == `"tools/call"` && tools[name] != nil && tools[name].Stops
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
