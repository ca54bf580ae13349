package front

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
)

// An Edge keeps web pages from using a visitor's browser to reach the server.
type Edge struct {
	// Public are the URLs by which callers reach the server, by way of a proxy or a name.
	Public []*url.URL
	// AnyName lets a request name any host. Otherwise it needs an address, localhost or one of Public.
	AnyName bool
}

// Guard refuses requests from another origin, and for a name that is not ours, as after DNS rebinding.
func (e Edge) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case cluster.Forwarded(r.Context()): // by a node that has checked it against its own names
			next.ServeHTTP(w, r)
		case !e.AnyName && !e.isOurs((&url.URL{Host: r.Host}).Hostname()):
			WriteError(w, api.Errorf(api.PermissionDenied, "the Host header is not a name of this server; an operator can add one with --public-url"))
		case !e.isOwnOrigin(r):
			WriteError(w, api.Errorf(api.PermissionDenied, "a web page of another origin may not call this server; call it from a program"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (e Edge) isOurs(name string) bool {
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	_, err := netip.ParseAddr(name)
	return err == nil || name == "localhost" || strings.HasSuffix(name, ".localhost") ||
		slices.ContainsFunc(e.Public, func(public *url.URL) bool { return strings.EqualFold(public.Hostname(), name) })
}

func (e Edge) isOwnOrigin(r *http.Request) bool {
	given := r.Header.Get("Origin")
	if given == "" {
		return true
	}
	origin, err := url.Parse(given)
	return err == nil && origin.Host != "" && (strings.EqualFold(origin.Host, r.Host) ||
		slices.ContainsFunc(e.Public, func(public *url.URL) bool {
			return public.Scheme == origin.Scheme && strings.EqualFold(public.Host, origin.Host)
		}))
}
