package lease

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// Exec runs a command and waits for it.
func (s *Service) Exec(ctx context.Context, caller project.Caller, r api.ExecRequest) (api.ExecResult, error) {
	h, err := s.acquire(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.ExecResult{}, err
	}
	defer h.release()
	timeout := time.Duration(r.TimeoutS) * time.Second
	kills := r.OnTimeout == api.OnTimeoutKill
	start := startOf(r.Command)
	start.Input = []byte(r.Stdin)
	if kills {
		start.Timeout = timeout
	}
	_, p, err := s.startScript(ctx, caller, &h, r.IdempotencyKey, command{env: r.Env, Start: start})
	if err != nil {
		return api.ExecResult{}, err
	}
	ended := p.Wait(ctx, timeout)
	if !ended && kills && h.lease != nil {
		ended = h.lease.awaitKill(ctx, p, timeout)
	}
	if !ended && ctx.Err() != nil {
		if provision.Cancelled(ctx) && !h.isRepeat {
			_ = p.Kill(context.WithoutCancel(ctx), 0) // nobody is left to tell of a failure
		}
		return api.ExecResult{}, ctx.Err()
	}
	result, err := p.Summary(r.MaxBytes)
	sandbox := h.current()
	result.Paused = result.Running && sandbox.State == api.StatePaused
	result.TimedOut = result.Running && !result.Paused || result.Reason == api.ReasonTimeout
	result.TimeoutAt = sandbox.TimeoutAt
	result.Note = joinNotes(h.takeUntold(), execNote(result, sandbox))
	return result, err
}

// awaitKill waits for a command whose timeout has passed by the server's clock, and reports whether it has ended.
// A pause stops the guest's clock, so the command may have all of its time left. It does not wait through a pause.
func (l *lease) awaitKill(ctx context.Context, p *process.Process, timeout time.Duration) bool {
	select {
	case <-p.Done():
		return true
	case <-l.whenPaused():
	case <-time.After(timeout + guestclient.CallTimeout):
	case <-ctx.Done():
	}
	return false
}

// StartProcess starts a command and returns at once.
func (s *Service) StartProcess(
	ctx context.Context, caller project.Caller, r api.StartProcessRequest,
) (api.Process, error) {
	h, err := s.acquire(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.Process{}, err
	}
	defer h.release()
	start := startOf(r.Command)
	start.OpenStdin = r.Stdin
	start.Timeout = time.Duration(r.TimeoutS) * time.Second
	start.Login = r.Login
	start.Linger = caller.Defaults.Linger
	start.Session = caller.Defaults.Session
	if r.PTY {
		start.Terminal = &r.TerminalSize
	}
	record, p, err := s.startScript(ctx, caller, &h, r.IdempotencyKey, command{env: r.Env, tag: r.Tag, Start: start})
	if err != nil {
		return api.Process{}, err
	}
	shown := showProcess(record, p)
	shown.PID = p.PID() // even if it has ended already
	shown.Note = h.takeUntold()
	return shown, nil
}

func startOf(c api.Command) guestapi.Start {
	return guestapi.Start{Script: c.Cmd, Cwd: c.Cwd, User: c.User}
}

// A command is what a call asks to start.
type command struct {
	env map[string]string
	tag string
	// fleeting leaves no record and no log once the command has ended. Its events stay.
	fleeting bool
	// in is the code context of an interpreter or a cell.
	in store.Context
	guestapi.Start
}

// check refuses a command that cannot be meant. The argument is the one that holds its script.
func (c *command) check(argument string) error {
	return cmp.Or(admission.CheckEnv(c.env), admission.CheckCommand(argument, c.Script))
}

func (s *Service) startScript(
	ctx context.Context, caller project.Caller, h *handle, key string, c command,
) (store.Process, *process.Process, error) {
	if err := c.check("cmd"); err != nil {
		return store.Process{}, nil, err
	}
	return s.startOnce(ctx, caller, h, key, func(key store.Key) (store.Process, *process.Process, error) {
		return s.startCommand(ctx, caller, h, c, key)
	})
}

// startOnce calls start for a running sandbox, or returns the process that an earlier call with its key has started.
func (s *Service) startOnce(
	ctx context.Context, caller project.Caller, h *handle, key string,
	start func(store.Key) (store.Process, *process.Process, error),
) (record store.Process, p *process.Process, err error) {
	earlier, err := s.Idempotency.Once(ctx, caller.Project, key, func(key store.Key) (err error) {
		if err = h.checkRunning(); err == nil {
			record, p, err = start(key)
		}
		return err
	})
	if earlier != "" {
		h.isRepeat = true
		return s.findProcess(ctx, *h, earlier)
	}
	return record, p, err
}

// startCommand admits a command, and starts it in a sandbox that runs.
func (s *Service) startCommand(
	ctx context.Context, caller project.Caller, h *handle, c command, key store.Key,
) (record store.Process, p *process.Process, err error) {
	in := h.lease.sandbox()
	defer func() { err = h.lease.explain(in, err) }()
	if in.Stopped() {
		return record, nil, guestclient.ErrGone
	}
	if err := in.CheckRoomToRun(); err != nil {
		return record, nil, err
	}
	if err := in.Refresh(ctx); err != nil {
		return record, nil, err
	}
	pass, err := s.Gate.Admit(ctx, caller, key, c.env)
	if err != nil {
		return record, nil, err
	}
	if err := in.Masks.Give(ctx, pass.Env.Secrets); err != nil {
		return record, nil, err
	}
	if c.Cwd == "" && c.CellOf == "" {
		_, c.Cwd = s.defaultsOf(h.record)
	}
	record = store.Process{
		Sandbox: h.record.ID, ID: store.NewID(processPrefix), CreatedBy: caller.TokenID, StartedAt: store.Now(),
		Cmd: pass.Label(c.Script), Tag: pass.Label(c.tag),
		Cwd: pass.Label(c.Cwd), PTY: c.Terminal != nil, Login: c.Login,
		ContextID: c.in.ID, Language: c.in.Language, Interpreter: c.CellOf,
	}
	if pass.Label(c.in.ID) != c.in.ID {
		return record, nil, api.Errorf(api.InvalidArgument, "context_id holds a secret; choose another")
	}
	if p, err = h.lease.track(record, c.fleeting); err != nil {
		return record, nil, err
	}
	event := caller.Event(api.KindCommandStart)
	event.ProcessID = record.ID
	event.Outcome = api.OutcomeStarted
	if err := h.lease.start(ctx, in, p, record, c.Start, pass, event); err != nil {
		h.lease.processes.remove(p.ID) // first, since it has no record to take an end
		p.Finish(outlog.Ending{Reason: api.ReasonSetupFailed})
		return record, nil, err
	}
	return record, p, nil
}

// start prepares a command, commits its record, and runs it. After an error, it has not run and has no record.
func (l *lease) start(
	ctx context.Context, in *provision.Sandbox, p *process.Process, record store.Process, start guestapi.Start,
	pass *admission.Pass, event api.Event,
) (err error) {
	owner := network.AgentOwner{ProcessID: p.ID, User: start.User, Done: p.Done()}
	if start.Env, err = in.Link.Resolve(ctx, pass.Env, owner); err != nil {
		return err
	}
	prepared, err := p.Prepare(in.Guest, start)
	if err != nil {
		return err
	}
	records := l.service.Store
	save := func(receipt store.Receipt) error { return records.CreateProcess(record, receipt) }
	if err := pass.Commit(event, save); err != nil {
		prepared.Cancel()
		return err
	}
	if err := prepared.Run(); err != nil {
		record.Reason = api.ReasonSetupFailed
		return errors.Join(err, records.DeleteProcess(record, pass.Receipt(), l.service.endEvent(l.project, record)))
	}
	return nil
}
