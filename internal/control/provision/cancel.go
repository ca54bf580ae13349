package provision

import (
	"context"
	"errors"
)

// ErrCancelled is the cause of a call's context if the caller has asked to stop the call.
// A dropped connection or a server that stops ends the context too, but not with this cause.
var ErrCancelled = errors.New("the caller has cancelled the call")

// Cancelled reports whether the caller has asked to stop a call, and so the command that it started.
func Cancelled(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrCancelled) }
