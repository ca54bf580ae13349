package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

// An order is one request to the control plane.
type order struct {
	op.Call
	api.InSandbox
	request *http.Request
	body    []byte
	// header is the reply's.
	header http.Header
	edge   front.Edge
}

// A route answers with a status, and with a value unless that is nil.
type route func(*order, context.Context) (int, any, error)

// A family is the routes of one kind of object, by method and path. In a path, {id} is always a sandbox's.
type family map[string]route

func (s *server) registerControl(mux *http.ServeMux) {
	families := []family{
		sandboxRoutes, snapshotRoutes, templateRoutes, buildRoutes, volumeRoutes, teamRoutes, secretRoutes,
	}
	for _, routes := range families {
		for pattern, serve := range routes {
			method, path, _ := strings.Cut(pattern, " ")
			mux.Handle(method+" /e2b"+path, s.control(serve))
			mux.Handle(method+" /e2b/v2"+path, s.control(serve))
		}
	}
	mux.HandleFunc("PUT "+uploadsPath+"{hash}", s.receiveFiles)
	mux.Handle("/e2b/", s.control((*order).refuse))
}

func (s *server) control(serve route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, result, err := s.take(w, r, serve)
		reply(w, r, status, result, err)
	})
}

// reply sends what a [route] returns.
func reply(w http.ResponseWriter, r *http.Request, status int, result any, err error) {
	switch {
	case err != nil:
		writeFailure(w, failureOf(r.Context(), err))
	case result == nil:
		w.WriteHeader(status)
	default:
		front.WriteJSON(w, status, result)
	}
}

func (s *server) take(w http.ResponseWriter, r *http.Request, serve route) (int, any, error) {
	key := strings.TrimSpace(r.Header.Get("X-Api-Key"))
	if key == "" {
		return 0, nil, api.Errorf(api.Unauthenticated, "no API key; set E2B_API_KEY to a project's token, such as default.token in the server's state folder")
	}
	caller, refusal := s.Authenticate(r.Context(), key)
	if stopsWork := r.Method == http.MethodDelete && r.PathValue("id") != ""; refusal == nil && !stopsWork {
		refusal = s.Pace(caller)
	}
	if refusal != nil {
		return 0, nil, refusal
	}
	body, release, refusal := s.ReadJSON(w, r, caller.Project)
	defer release()
	if refusal != nil {
		return 0, nil, refusal
	}
	o := &order{op.Call{Services: s.Services, Caller: caller}, ourID(r.PathValue("id")), r, body, w.Header(), s.edge}
	return serve(o, r.Context())
}

// decode reads a body, if there is one. Newer SDKs send fields that we do not know, so those are passed over.
func decode(body []byte, into any) error {
	if len(body) == 0 {
		return nil
	}
	err := json.Unmarshal(body, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return api.Errorf(api.InvalidArgument, "%.64s has the wrong type", cmp.Or(wrong.Field, "the body"))
	} else if err != nil {
		return api.Errorf(api.InvalidArgument, "the body is not JSON")
	}
	return nil
}

func (o *order) refuse(context.Context) (int, any, error) {
	return 0, nil, lacking("such route of E2B's", "GET /openapi.json lists its own")
}
