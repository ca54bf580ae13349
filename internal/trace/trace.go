// Package trace gives each request an id, which its reply, its audit events and its log lines share.
package trace

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"

	"github.com/sublet-sh/sublet/internal/redact"
)

type key struct{}

// NewID returns an id for a request. It is no secret.
func NewID() string { return fmt.Sprintf("req_%016x", rand.Uint64()) }

// With returns a context that belongs to a request.
func With(ctx context.Context, id string) context.Context { return context.WithValue(ctx, key{}, id) }

// ID returns the id of the request that a context belongs to, if any.
func ID(ctx context.Context) string {
	id, _ := ctx.Value(key{}).(string)
	return id
}

// NewLogger returns a logger that adds the request's id to what is logged with a context, and redacts credentials.
func NewLogger(w io.Writer, level slog.Level, asJSON bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: redacted}
	if asJSON {
		return slog.New(handler{slog.NewJSONHandler(w, options)})
	}
	return slog.New(handler{slog.NewTextHandler(w, options)})
}

// redacted covers the message too. An error can quote a URL or a command.
func redacted(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
		written := attr.Value.String()
		if kept := redact.Text(written); kept != written {
			attr.Value = slog.StringValue(kept)
		}
	}
	return attr
}

type handler struct{ slog.Handler }

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	if id := ID(ctx); id != "" {
		record.AddAttrs(slog.String("request_id", id))
	}
	return h.Handler.Handle(ctx, record)
}
