package front

import (
	"errors"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/trace"
)

// Identify gives a request an id, and tells it in the reply.
func Identify(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := trace.NewID()
		w.Header().Set(api.RequestIDHeader, id)
		next.ServeHTTP(w, r.WithContext(trace.With(r.Context(), id)))
	})
}

// Recover turns a panic into a refusal, so that a fault costs only its own call.
func Recover(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			fault := recover()
			if fault == nil {
				return
			}
			if err, _ := fault.(error); errors.Is(err, http.ErrAbortHandler) {
				panic(fault)
			}
			slog.ErrorContext(r.Context(), "a request failed", "route", r.Pattern, "panic", fault, "stack", string(debug.Stack()))
			if w.Header().Get("Content-Type") != "" {
				panic(http.ErrAbortHandler) // a reply has begun, and must not pass for a whole one
			}
			WriteError(w, op.Internal(r.Context()))
		}()
		next.ServeHTTP(w, r)
	})
}

// Finish bounds the wait for the rest of a body that its handler did not want, which
// the server reads before it replies. A stranger could otherwise hold a connection for good.
func Finish(next http.Handler) http.Handler {
	const grace = 2 * time.Second
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r)
		if r.ContentLength != 0 {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(grace)) // the next request gets its own
		}
	})
}
