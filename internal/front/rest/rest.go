// Package rest serves the operations as REST routes, and describes them in OpenAPI.
package rest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"sync"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

const defaultMaxBytes = 1 << 20

// argumentHeaders are the headers that stand for an argument.
var argumentHeaders = map[string]string{"idempotency_key": "Idempotency-Key"}

// Register adds a route for each operation, /openapi.json, and a refusal for everything else.
func Register(mux *http.ServeMux, gate *front.Gate, version string) {
	for _, o := range op.All() {
		authenticated := gate.Authenticated
		// The CLI asks who it is before any other call.
		if o.Stops || o.Name == "whoami" {
			authenticated = gate.AuthenticatedAtAnyRate
		}
		mux.Handle(o.Method+" "+o.Path, authenticated(serve(o, gate)))
	}
	document := sync.OnceValue(func() document { return describe(version) })
	mux.Handle("GET /openapi.json", gate.Authenticated(func(w http.ResponseWriter, _ *http.Request, _ project.Caller) {
		front.WriteJSON(w, http.StatusOK, document())
	}))
	mux.Handle("/", gate.Authenticated(func(w http.ResponseWriter, _ *http.Request, _ project.Caller) {
		front.WriteError(w, api.Errorf(api.NotFound, "no route has this method and path; GET /openapi.json lists them"))
	}))
}

func serve(o *op.Operation, gate *front.Gate) front.Handler {
	return func(w http.ResponseWriter, r *http.Request, caller project.Caller) {
		caller.Defaults.MaxBytes = defaultMaxBytes
		body := &stream{request: r, response: w, mediaType: o.Produces}
		call := &op.Call{Services: gate.Services, Caller: caller, Stream: body}
		var object []byte
		var arguments map[string]json.RawMessage
		var refusal *api.Error
		if o.Consumes == "" {
			var release func()
			object, release, refusal = gate.ReadJSON(w, r, caller.Project)
			defer release()
			if o.Produces != "" { // and so may be relayed whole
				r.Body = io.NopCloser(bytes.NewReader(object))
			}
		}
		if refusal == nil {
			arguments, refusal = gather(o, object, r)
		}
		if refusal != nil {
			front.WriteError(w, o.Refuse(r.Context(), call, refusal))
			return
		}
		result, refusal := o.Run(r.Context(), call, arguments)
		switch {
		case body.relayed:
		case refusal != nil && body.started:
			panic(http.ErrAbortHandler) // so that no client takes half a body for a whole one
		case refusal != nil:
			front.WriteError(w, refusal)
		case o.Produces == "":
			front.WriteJSON(w, http.StatusOK, result)
		default:
			body.start() // it may be empty
		}
	}
}

// gather collects the arguments from a request's body, query, path and headers.
func gather(o *op.Operation, object []byte, r *http.Request) (map[string]json.RawMessage, *api.Error) {
	arguments, refusal := op.ParseArguments(object)
	if refusal != nil {
		return nil, refusal
	}
	texts, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "the query is malformed; percent-encode its values")
	}
	for _, a := range o.Arguments {
		if o.InPath(a.Name) {
			texts.Add(a.Name, r.PathValue(a.Name))
		} else if value := r.Header.Get(argumentHeaders[a.Name]); value != "" {
			texts.Add(a.Name, value)
		}
	}
	if last := r.Header.Get("Last-Event-ID"); last != "" && o.Produces == op.Events && o.Takes("cursor") {
		texts.Set("cursor", last)
	}
	for name, values := range texts {
		for _, value := range values {
			if !utf8.ValidString(value) {
				return nil, api.Errorf(api.InvalidArgument, "%.64q is not valid UTF-8", name)
			}
			if !agrees(arguments[name], value) {
				return nil, api.Errorf(api.InvalidArgument, "%.64q is given twice, with different values; give it once", name)
			}
			arguments[name] = op.Quote(value)
		}
	}
	return arguments, nil
}

func agrees(earlier json.RawMessage, value string) bool {
	var text string
	if json.Unmarshal(earlier, &text) != nil {
		text = string(earlier)
	}
	return text == "" || text == value
}
