package oauthd

import (
	"fmt"
	"net/http"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/oauth"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/front"
)

// Protect is [front.Gate.AuthenticatedAtAnyRate] for /mcp, the one route that takes access tokens too.
// Its refusal tells a client where to get one.
func Protect(gate *front.Gate, edge front.Edge, next front.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var caller project.Caller
		var err error
		token := front.BearerToken(r)
		issuer, _ := edge.Issuer(r) // with none, no access token works
		if oauth.IsAccessToken(token) {
			caller, err = gate.OAuth.Authenticate(r.Context(), issuer, token)
		} else {
			caller, err = gate.Projects.Authenticate(r.Context(), token)
		}
		refusal := gate.TurnAway(r.Context(), caller, err)
		if refusal == nil {
			next(w, r, caller)
			return
		}
		if refusal.Code == api.Unauthenticated && issuer != "" {
			challenge := fmt.Sprintf(`Bearer realm="sublet", scope="%s", resource_metadata="%s"`,
				oauth.Scope, issuer+resourceMetadataPath+optionsOf(r))
			if token != "" {
				challenge += `, error="invalid_token"`
			}
			w.Header().Set("WWW-Authenticate", challenge)
		}
		front.WriteError(w, refusal)
	})
}
