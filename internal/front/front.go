// Package front holds what the fronts share. A front decodes, authenticates and encodes, and has no rules.
//
// An [Edge] turns other sites' pages away, a [Gate] authenticates callers, paces them and
// reads their JSON, and [WriteJSON] and [WriteError] answer.
package front

import (
	"net/http"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/op"
)

// A Handler serves a request whose token was valid.
type Handler func(http.ResponseWriter, *http.Request, project.Caller)

// A Gate lets requests in to the services. It is safe for concurrent use.
type Gate struct {
	*op.Services
	// MaxRate is how many requests a second one project may make, with bursts of twice that.
	MaxRate int

	throttles sync.Map // of *throttle, by project
}

// errMetricsNeedAdmin takes the place of the usual advice, which leads to a project's token.
var errMetricsNeedAdmin = api.Errorf(api.Unauthenticated,
	`metrics need the header "Authorization: Bearer TOKEN" with the admin token, which is admin.token in the state folder; --metrics-listen serves them at another address with no token`)

// Authenticated refuses requests that have no valid bearer token, or that come too fast.
func (g *Gate) Authenticated(next Handler) http.Handler {
	return g.AuthenticatedAtAnyRate(func(w http.ResponseWriter, r *http.Request, caller project.Caller) {
		if refusal := g.Pace(caller); refusal != nil {
			WriteError(w, refusal)
			return
		}
		next(w, r, caller)
	})
}

// AuthenticatedAtAnyRate is [Gate.Authenticated] for requests that may be ones to stop work, which a flood must not keep out.
func (g *Gate) AuthenticatedAtAnyRate(next Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, refusal := g.Authenticate(r.Context(), BearerToken(r))
		if refusal != nil && refusal.Code == api.Unauthenticated && r.URL.Path == "/metrics" {
			refusal = errMetricsNeedAdmin
		}
		if refusal != nil {
			WriteError(w, refusal)
			return
		}
		next(w, r, caller)
	})
}

// BearerToken returns the token in a request's Authorization header, or "".
func BearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// Relay has a request about a sandbox answered by its node, and reports whether another has done so.
func Relay(s *op.Services, w http.ResponseWriter, r *http.Request, sandbox string) (elsewhere bool, err error) {
	if s.Sandboxes.Has(sandbox) {
		return false, nil
	}
	owner, err := s.Cluster.Owner(r.Context(), "", sandbox)
	if owner == nil {
		return false, err
	}
	s.Metrics.Forwarded()
	err = owner.Relay(w, r)
	return err == nil, err
}
