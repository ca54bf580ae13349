package cluster

import (
	"context"
	"net/http"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/trace"
)

type forwardedKey struct{}

// Forwarded reports whether a call has come from another node, and so must go no further.
func Forwarded(ctx context.Context) bool { return ctx.Value(forwardedKey{}) != nil }

// TurnAwayStray answers a request that is meant for another node, and reports whether it was.
func (m *Member) TurnAwayStray(w http.ResponseWriter, r *http.Request) bool {
	if r.Header.Get(nodeHeader) == m.Self.Name {
		return false
	} else if r.Header.Get(visitorHeader) != "" {
		panic(http.ErrAbortHandler) // any answer would reach the visitor
	}
	w.WriteHeader(http.StatusMisdirectedRequest)
	return true
}

// Received returns a request that has come through the mesh as its first node had it.
// It reports whether that was relayed, and is no message.
func Received(r *http.Request) (_ *http.Request, relayed bool) {
	ctx := context.WithValue(r.Context(), forwardedKey{}, true)
	r = r.WithContext(trace.With(ctx, r.Header.Get(api.RequestIDHeader)))
	if visitor := r.Header.Get(visitorHeader); visitor != "" {
		r.RemoteAddr = visitor
		r.TLS = nil
		relayed = true
	}
	r.Header.Del(visitorHeader)
	r.Header.Del(nodeHeader)
	r.Header.Del(api.RequestIDHeader)
	return r, relayed
}
