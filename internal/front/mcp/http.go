package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"hash/maphash"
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

// Handler returns the handler of POST /mcp. It keeps no sessions,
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
	server.AddReceivingMiddleware(recovering, listFor(operations, gate.Services))
	transport := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{
			Stateless: true, JSONResponse: true, MaxRequestBodyBytes: op.MaxRequestBytes,
			DisableLocalhostProtection: true, // the server checks Host for every route
		})
	ids := &sharedIDs{seed: maphash.MakeSeed()}

	return func(w http.ResponseWriter, r *http.Request, caller project.Caller) {
		tooFast := gate.Pace(caller)
		if tooFast != nil && !stopsWork(r, operations) {
			front.WriteError(w, tooFast)
			return
		}
		body, release, refused := gate.ReadJSON(w, r, caller.Project)
		defer release()
		c := &client{
			caller: caller, key: r.Header.Get("Idempotency-Key"), request: r.Context(),
			reply: &reply{ResponseWriter: w}, isOverRate: tooFast != nil,
		}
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
		end := c.takeMessage(r, body, gate.Services, ids)
		defer end()
		// Everything is JSON, so a script need not say so, or claim to read event streams.
		r = r.Clone(context.WithValue(r.Context(), clientKey{}, c))
		r.Header.Set("Accept", "application/json, text/event-stream")
		r.Header.Set("Content-Type", "application/json")
		r.Body = io.NopCloser(bytes.NewReader(body))
		transport.ServeHTTP(c.reply, r)
	}
}

// takeMessage sees to what the SDK's stateless transport leaves out: progress and cancellation.
// The calls of a batch have neither. Call end once the message has been answered.
func (c *client) takeMessage(r *http.Request, body []byte, services *op.Services, ids *sharedIDs) (end func()) {
	end = func() {}
	var message struct {
		ID     json.RawMessage
		Method string
		Params struct{ RequestID json.RawMessage }
	}
	if json.Unmarshal(body, &message) != nil {
		return end
	}
	if r.Header.Get(sessionHeader) == "" && message.ID != nil && !closingCancels(r) {
		end = ids.begin(callName(r, c.caller.TokenID, message.ID))
	}
	c.reply.isSingle = true
	c.reply.mayStream = strings.Contains(strings.Join(r.Header.Values("Accept"), ","), op.Events)
	switch {
	case closingCancels(r):
		// Its clients have no sessions, so a notification could hit the call of another that shares the token.
		c.closingCancels = true
	case message.Method == "initialize":
		c.reply.Header().Set(sessionHeader, rand.Text()) // which is never stored, and only tells clients apart
	case message.Method == "tools/call":
		c.callName = callName(r, c.caller.TokenID, message.ID)
	case message.Method == cancelMethod:
		c.cancel(r, message.Params.RequestID, services, ids)
	}
	return end
}

// stopsWork reports whether a request cancels a call, or calls a tool that stops work.
// If so, its body can be read again.
func stopsWork(r *http.Request, tools map[string]*op.Operation) bool {
	const maxBytes = 16 << 10
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBytes))
	r.Body = io.NopCloser(bytes.NewReader(body))
	// Maps, since a struct would match names in any case, and the SDK does not.
	var message, params map[string]json.RawMessage
	var name string
	if err != nil || json.Unmarshal(body, &message) != nil || json.Unmarshal(message["params"], &params) != nil {
		return false
	}
	_ = json.Unmarshal(params["name"], &name) // a cancellation has none
	method := string(message["method"])
	return method == `"`+cancelMethod+`"` || method == `"tools/call"` && tools[name] != nil && tools[name].Stops
}

// newServer returns an MCP server that introduces itself as Sublet, and has no tools yet.
func newServer(version string) *sdk.Server {
	return sdk.NewServer(&sdk.Implementation{Name: "sublet", Title: "Sublet", Version: version}, &sdk.ServerOptions{
		Instructions: "Sublet runs commands in isolated Linux sandboxes. executor_run runs one command and keeps only /work. " +
			"The rent_ tools keep a sandbox, with its files and background processes, for the length of a lease; " +
			"rent_run_code analyses data and shows plots there. " +
			"executor_sandbox tells what you may use: grants, secrets, hosts, workspaces, installed programs and recipes.",
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
		// The list of tools depends on the token.
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" },
	})
}
