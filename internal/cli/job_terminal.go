package cli

import (
	"context"
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// ownsTerminal reports whether all three streams are on a terminal, in whose foreground we are.
// A terminal merges stdout and stderr, so it is of no use if either is redirected.
func ownsTerminal() bool {
	if !term.IsTerminal(syscall.Stdin) || !term.IsTerminal(syscall.Stdout) || !term.IsTerminal(syscall.Stderr) {
		return false
	}
	foreground, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return err == nil && foreground == syscall.Getpgrp()
}

// showJobTerminal joins our terminal to a job's, until the job ends.
func (s *session) showJobTerminal(ctx context.Context, job api.Job) (ending, error) {
	at := s.job(job.JobID).InJob
	// Our terminal stays as it is meanwhile, so Ctrl-C is a signal that cancels the job, and other keys wait.
	if job.Status == api.StatusQueued {
		if err := s.awaitJobTerminal(ctx, at); err != nil {
			return ending{}, err
		}
	}
	view, err := openScreen(false)
	if err != nil {
		return ending{}, err
	}
	defer view.close()
	go view.forwardKeys(ctx)
	go view.forwardSizes(ctx)
	request := api.JobTerminalRequest{InJob: at, Paced: api.Paced{Hold: true}}
	outcome, err := s.FollowJobTerminal(ctx, request, jobScreen{view})
	if errors.Is(err, client.ErrOutputDropped) {
		err = &exit{statusOurs, err}
	}
	return ending{Outcome: outcome, typedInterrupt: view.typedInterrupt.Load()}, err
}

// awaitJobTerminal returns when a job has left the queue. A resize waits for just that.
func (s *session) awaitJobTerminal(ctx context.Context, at api.InJob) error {
	for {
		_, err := s.ResizeJobTerminal(ctx, api.ResizeJobRequest{InJob: at, TerminalSize: ownSize()})
		if api.CodeOf(err) != api.Unavailable {
			return err
		}
	}
}

// A jobScreen says nothing of keys that came too late, since the job's end follows at once.
type jobScreen struct{ *screen }

func (s jobScreen) Refused(refusal *api.Error) {
	if refusal.Code != api.Conflict && refusal.Code != api.SandboxEnded {
		s.screen.Refused(refusal)
	}
}
