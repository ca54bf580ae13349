package front

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync/atomic"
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

const unreadGrace = 2 * time.Second

// Finish bounds the wait for the rest of a body that its handler did not want, which
// the server reads before it replies. A stranger could otherwise hold a connection for good.
func Finish(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			return
		}
		body, watched := &watchedBody{ReadCloser: r.Body}, *r
		watched.Body = body
		next.ServeHTTP(w, &watched)
		// Past the body, the server would take a deadline for a hang-up, and cancel every later call on the connection.
		if !body.ended.Load() {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(unreadGrace)) // the next request gets its own
		}
	})
}

type watchedBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	}
	return n, err
}
