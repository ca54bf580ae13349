package e2b

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/op"
)

// A failure is an error as E2B's REST routes send it.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`

	retryAfter int
}

func (f *failure) Error() string { return f.Message }

// inTheirWords turns the advice that the operations give to agents into advice for the SDK's users.
var inTheirWords = strings.NewReplacer(
	"rent_resume_sandbox", "Sandbox.connect", "rent_list_sandboxes", "Sandbox.list", "executor_sandbox shows its newest snapshots", "Sandbox.listSnapshots shows them",
	"executor_sandbox lists", `"sublet secret ls" lists`, "starts at /work", "starts at the user's home", "list it with a command such as ls", "use files.list",
	"timeout_s must", "the timeout, in seconds, must", ", or pass wait_s to wait for room", "",
	"keep: files", "mode: 'filesystem'",
)

func failureOf(ctx context.Context, err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	refusal := op.Public(ctx, "serve E2B's API", err)
	f := &failure{Code: refusal.Code.Status(), Message: inTheirWords.Replace(refusal.Message), retryAfter: refusal.RetryAfter}
	if refusal.Code == api.SandboxEnded {
		f.Code = http.StatusNotFound
	}
	return f
}

// errNotRunning has the words by which the SDK knows it.
var errNotRunning = &failure{Code: http.StatusBadGateway, Message: "The sandbox was not found: it has ended, or is paused"}

// failureInside is [failureOf] with the statuses that the SDK expects of envd.
func (v *visit) failureInside(ctx context.Context, err error) *failure {
	f := failureOf(ctx, err)
	switch record, live := v.Sandboxes.Live(v.SandboxID); {
	case !live || api.CodeOf(err) == api.SandboxEnded || api.CodeOf(err) == api.Conflict && record.State == api.StatePaused:
		return errNotRunning
	case strings.HasPrefix(f.Message, guestapi.NoSuchUser):
		f.Code = http.StatusUnauthorized
	case strings.HasPrefix(f.Message, guestapi.DiskFull):
		f.Code = http.StatusInsufficientStorage
	}
	return f
}

func writeFailure(w http.ResponseWriter, f *failure) {
	// The SDK would otherwise try again and again what waiting cannot mend.
	w.Header().Set("Should-Retry", strconv.FormatBool(f.retryAfter > 0))
	if f.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(f.retryAfter))
	}
	front.WriteJSON(w, f.Code, f)
}

func lacking(what, instead string) error {
	return api.Errorf(api.Unsupported, "Sublet has no %s; %s", what, instead)
}
