// Package front holds what the fronts share: authentication, and errors in
// HTTP's terms. A front decodes, authenticates and encodes, and has no rules.
package front

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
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
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			token = ""
		}
		caller, refusal := g.Authenticate(r.Context(), strings.TrimSpace(token))
		if refusal == nil {
			refusal = g.Pace(caller)
		} else if refusal.Code == api.Unauthenticated && r.URL.Path == "/metrics" {
			refusal = errMetricsNeedAdmin
		}
		if refusal != nil {
			WriteError(w, refusal)
			return
		}
		next(w, r, caller)
	})
}

// Pace counts a caller's request, and refuses it if they come too fast.
func (g *Gate) Pace(caller project.Caller) *api.Error {
	if g.throttleOf(caller.Project).pace.Allow() {
		return nil
	}
	g.Meter.Refused("any", api.QuotaExceeded)
	refusal := api.Errorf(api.QuotaExceeded, "the project makes more than its %d requests a second; slow down, and wait for output instead of polling", g.MaxRate)
	refusal.RetryAfter = 1
	return refusal
}

// WriteError answers with a refusal.
func WriteError(w http.ResponseWriter, refusal *api.Error) {
	if refusal.Code == api.Unauthenticated {
		w.Header().Set("WWW-Authenticate", `Bearer realm="sublet"`)
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(refusal.RetryAfter))
	}
	WriteJSON(w, refusal.Code.Status(), api.ErrorBody{Error: *refusal})
}

// WriteJSON answers with a value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	body := append(Marshal(value), '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(Patience))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller who has left wants no answer
}

// Marshal returns a result as one line of JSON in which <, > and & stay readable.
func Marshal(value any) []byte {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // results are plain data
	}
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))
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
	s.Meter.Forwarded()
	err = owner.Relay(w, r)
	return err == nil, err
}
