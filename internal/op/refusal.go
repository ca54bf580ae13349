package op

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/trace"
)

// Public returns what a caller may see of an error. The cause of an unexpected one goes to the log.
func Public(ctx context.Context, doing string, err error) *api.Error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	if ctx.Err() != nil {
		return api.Doubtf("the call was cut off, and what it started runs on; repeat it with the same idempotency_key, or list what runs")
	}
	slog.ErrorContext(ctx, "a call failed", "operation", doing, "error", err)
	if store.IsFull(err) {
		return api.Errorf(api.Unavailable, "the server's disk is full, so it cannot record this; try again once its operator has made room")
	}
	return Internal(ctx)
}

// Internal returns all that a caller learns of an unexpected failure.
func Internal(ctx context.Context) *api.Error {
	return api.Errorf(api.Internal, "the server failed, and its log tells the operator why (%s); try again", cmp.Or(trace.ID(ctx), "search it for errors"))
}

// Refuse audits a call that a front has turned down before its arguments could be read.
func (o *Operation) Refuse(ctx context.Context, call *Call, refusal *api.Error) *api.Error {
	call.Metrics.Refused(o.Name, refusal.Code)
	call.Audit.Refused(api.Event{ProjectID: call.Project, TokenID: call.TokenID, Operation: o.Name, RequestID: trace.ID(ctx)}, refusal)
	return refusal
}
