package front

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/oauth"
)

// ConsentPath is OAuth's authorization endpoint. It is beside the dashboard, whose links sign in to it.
const ConsentPath = api.DashboardPath + "authorize"

var errNoIssuer = api.Errorf(api.NotFound, "OAuth needs https beyond loopback; "+
	"an operator can give the server TLS, or name the proxy that has it with --public-url")

// Issuer returns the origin at which a request's sender sees the server, which is its name in OAuth.
// It trusts no header but Host, which [Edge.Guard] has checked.
func (e Edge) Issuer(r *http.Request) (string, *api.Error) {
	name := (&url.URL{Host: r.Host}).Hostname()
	var withOtherPort string
	for _, public := range e.Public {
		if public.Scheme != "https" || !strings.EqualFold(public.Hostname(), name) {
			continue
		}
		withOtherPort = oauth.Origin("https", public.Host)
		if withOtherPort == oauth.Origin("https", r.Host) {
			return withOtherPort, nil
		}
	}
	switch {
	case r.TLS != nil:
		return oauth.Origin("https", r.Host), nil
	case oauth.IsLoopback(name):
		return oauth.Origin("http", r.Host), nil
	case withOtherPort != "": // some proxies pass on the name alone
		return withOtherPort, nil
	}
	return "", errNoIssuer
}
