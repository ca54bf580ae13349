package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const (
	longerLease = `for a longer lease, create a sandbox with --timeout 1h, or with --renew, which keeps it while it is in use`

	// A shell mentions a lease that is shorter than shortLease, and again when only lastCall is left.
	shortLease, lastCall = 30 * time.Minute, time.Minute
	// renewal is how far "shell --renew" moves the end of a lease, once half of that is left.
	renewal = 5 * time.Minute
)

// ranOutOfTime reports whether a call was refused because its sandbox's lease had run out.
func ranOutOfTime(err error) bool {
	return api.CodeOf(err) == api.SandboxEnded && strings.Contains(err.Error(), "ran out of time")
}

// errSandboxEnded is why a command did not finish, until [session.explainEnd] knows more.
var errSandboxEnded = errors.New("the command did not finish, because its sandbox ended")

// explainEnd adds to the error of a command in a sandbox, if the lease is what ended it.
func (s *session) explainEnd(ctx context.Context, at api.InSandbox, err error) error {
	if errors.Is(err, errSandboxEnded) {
		if sandbox, _ := impatient(s.Client).GetSandbox(ctx, at); sandbox.EndReason == api.EndTimeout {
			return fmt.Errorf("%w: its lease ran out; %s", err, longerLease)
		}
	}
	return err
}

// isCountingDown reports whether a sandbox's lease will run out even under an attached terminal.
func isCountingDown(sandbox api.Sandbox) bool {
	return sandbox.State == api.StateRunning && !sandbox.Renew
}

func leaseNews(sandbox api.Sandbox) string {
	fate := "ends"
	if sandbox.AutoPause || sandbox.Sleeps {
		fate = "pauses"
	}
	return fmt.Sprintf(`the sandbox %s in %s; "sublet sandbox extend %s 1h" or a shell with --renew keeps it`,
		fate, max(0, time.Until(sandbox.TimeoutAt).Round(time.Second)), sandbox.SandboxID)
}

// mindLease keeps a lease from running out under a shell, or else tells when it is about to.
func (s *session) mindLease(ctx context.Context, sandbox api.Sandbox, renew bool, tell func(string)) {
	at, margin, told := api.InSandbox{SandboxID: sandbox.SandboxID}, lastCall, time.Time{}
	if renew {
		margin = renewal / 2
	} else if time.Until(sandbox.TimeoutAt) <= margin {
		told = sandbox.TimeoutAt // as the shell opened
	}
	for sandbox.EndedAt == nil && !sandbox.Renew {
		switch due := isCountingDown(sandbox) && time.Until(sandbox.TimeoutAt) <= margin; {
		case due && renew:
			if _, err := s.ExtendSandbox(ctx, api.ExtendSandboxRequest{InSandbox: at, TimeoutS: int(renewal.Seconds())}); err != nil {
				tell("cannot renew the lease: " + inOurWords.Replace(err.Error()))
			}
		case due && !told.Equal(sandbox.TimeoutAt):
			told = sandbox.TimeoutAt
			tell(leaseNews(sandbox))
		}
		// Others may move the lease, or pause it, at any time.
		select {
		case <-time.After(min(max(time.Until(sandbox.TimeoutAt)-margin, 5*time.Second), lastCall/2)):
		case <-ctx.Done():
			return
		}
		if now, err := s.GetSandbox(ctx, at); err == nil {
			sandbox = now
		}
	}
}
