package lease

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/uplink"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// maxRunning bounds the commands of one sandbox, each of which costs the server a descriptor.
const maxRunning = 1024

// Exec runs a command and waits for it.
func (s *Service) Exec(ctx context.Context, caller project.Caller, r api.ExecRequest) (api.ExecResult, error) {
	v, err := s.visit(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.ExecResult{}, err
	}
	defer v.leave()
	timeout, kills := time.Duration(r.TimeoutS)*time.Second, r.OnTimeout == api.OnTimeoutKill
	start := startOf(r.Command)
	start.Input = []byte(r.Stdin)
	if kills {
		start.Timeout = timeout
	}
	_, p, err := s.startOnce(ctx, caller, v, starting{r.IdempotencyKey, r.Env, "", start})
	if err != nil {
		return api.ExecResult{}, err
	}
	ended := p.Wait(ctx, timeout)
	if !ended && kills && v.lease != nil {
		ended = v.lease.awaitKill(ctx, p, timeout)
	}
	if !ended && ctx.Err() != nil {
		return api.ExecResult{}, ctx.Err()
	}
	result, err := p.Summary(r.MaxBytes)
	sandbox := v.current()
	result.Paused = result.Running && sandbox.State == api.StatePaused
	result.TimedOut = result.Running && !result.Paused || result.Reason == api.ReasonTimeout
	result.TimeoutAt, result.Note = sandbox.TimeoutAt, execNote(result, sandbox)
	return result, err
}

// awaitKill waits for a command whose timeout has passed by the server's clock, and reports whether it has ended.
// A pause stops the guest's clock, so the command may have all of its time left. It does not wait through a pause.
func (l *lease) awaitKill(ctx context.Context, p *process.Process, timeout time.Duration) bool {
	select {
	case <-p.Done():
		return true
	case <-l.whenPaused():
	case <-time.After(timeout + jail.CallPatience):
	case <-ctx.Done():
	}
	return false
}

// StartProcess starts a command and returns at once.
func (s *Service) StartProcess(ctx context.Context, caller project.Caller, r api.StartProcessRequest) (api.Process, error) {
	v, err := s.visit(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.Process{}, err
	}
	defer v.leave()
	start := startOf(r.Command)
	start.OpenStdin, start.Timeout = r.Stdin, time.Duration(r.TimeoutS)*time.Second
	if start.Login, start.Linger = r.Login, caller.Defaults.Linger; r.PTY {
		start.Terminal = &r.TerminalSize
	}
	record, p, err := s.startOnce(ctx, caller, v, starting{r.IdempotencyKey, r.Env, r.Tag, start})
	if err != nil {
		return api.Process{}, err
	}
	shown := showProcess(record, p)
	shown.PID = p.PID() // even if it has ended already
	return shown, nil
}

func startOf(c api.Command) guestapi.Start {
	return guestapi.Start{Script: c.Cmd, Cwd: c.Cwd, User: c.User}
}

// starting is a call that starts a command.
type starting struct {
	key string
	env map[string]string
	tag string
	guestapi.Start
}

func (s *Service) startOnce(ctx context.Context, caller project.Caller, v visit, c starting) (record store.Process, p *process.Process, err error) {
	if err := cmp.Or(admission.CheckEnv(c.env), admission.CheckCommand("cmd", c.Script)); err != nil {
		return record, nil, err
	}
	earlier, err := s.Repeats.Once(ctx, caller.Project, c.key, func(key store.Key) error {
		if err := v.checkRunning(); err != nil {
			return err
		}
		if err := s.Supply.Monitor.Admit(v.lease.jail); err != nil {
			return err
		}
		pass, err := s.Gate.Admit(ctx, caller, key, c.env)
		if err != nil {
			return err
		}
		if err := v.lease.masks.Give(ctx, pass.Env.Secrets); err != nil {
			return err
		}
		record = store.Process{
			Sandbox: v.record.ID, ID: store.NewID("prc_"), Cmd: pass.Label(c.Script), Tag: pass.Label(c.tag), Cwd: pass.Label(c.Cwd),
			PTY: c.Terminal != nil, Login: c.Login, CreatedBy: caller.TokenID, StartedAt: store.Now(),
		}
		event := caller.Event(api.KindCommandStart)
		event.ProcessID, event.Outcome = record.ID, api.OutcomeStarted
		p, err = v.lease.start(ctx, record, pass, event, c.Start)
		return err
	})
	if earlier != "" {
		return s.findProcess(ctx, v, earlier)
	}
	return record, p, err
}

// start runs a command. Its record is stored first, so that no command runs unknown to a later server.
func (l *lease) start(ctx context.Context, record store.Process, pass *admission.Pass, event api.Event, start guestapi.Start) (*process.Process, error) {
	var refused atomic.Bool
	p, err := l.track(record, &refused)
	if err != nil {
		return nil, err
	}
	records, committed := l.service.Store, false
	if start.Env, err = l.link.Lend(ctx, pass.Env, uplink.Borrower{ProcessID: p.ID, User: start.User, Done: p.Done()}); err == nil {
		err = p.Start(l.jail, start, func() error {
			err := pass.Commit(event, func(receipt store.Receipt) error { return records.CreateProcess(record, receipt) })
			committed = err == nil
			return err
		})
	}
	if err != nil && committed {
		record.Reason = api.ReasonSetupFailed
		err = errors.Join(err, records.DeleteProcess(record, pass.Receipt(), l.service.endEvent(l.project, record)))
	}
	if err != nil {
		refused.Store(true)
		p.Finish(outlog.Ending{Reason: api.ReasonSetupFailed})
		return nil, err
	}
	return p, nil
}

// track returns the handle of a process, which the lease keeps until it has
// ended. One that was refused has no record in which to note its end.
func (l *lease) track(record store.Process, refused *atomic.Bool) (*process.Process, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !isLive(l.record) {
		return nil, notRunningError(l.record)
	}
	if len(l.processes) >= maxRunning {
		return nil, api.Errorf(api.QuotaExceeded, "the sandbox runs the %d commands that it may run at once; kill some", maxRunning)
	}
	var p *process.Process
	p = l.service.Logs.New(record.ID, func(ending outlog.Ending) {
		l.link.Settle()
		// The log has the ending too, so the reply need not wait for the record.
		l.service.Store.Soon(func() {
			untrack := func() { go l.untrack(record.ID) } // a stalled guest can hold the lock, and others wait for the backlog
			if refused.Load() {
				untrack()
			} else {
				l.service.recordEnding(l.project, record, p.Tally(ending), untrack)
			}
		})
	})
	p.Blocked = func() []string { return l.link.BlockedSince(record.StartedAt) }
	l.processes[record.ID] = tracked{p, record.CreatedBy}
	return p, nil
}

func (l *lease) untrack(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.processes, id)
}

func (s *Service) endEvent(project string, r store.Process) api.Event {
	return s.Audit.Ended(api.Event{ProjectID: project, TokenID: r.CreatedBy, SandboxID: r.Sandbox, ProcessID: r.ID, Command: r.Cmd}, r.Ending)
}

// recordEnding calls then once the ending is on record, however long that takes.
func (s *Service) recordEnding(project string, record store.Process, ending store.Ending, then func()) {
	record.Ending = ending
	event := s.endEvent(project, record)
	if err := s.Store.Insist(func() error {
		err := s.Store.EndProcess(record, event)
		if err == nil {
			then()
		}
		return err
	}); err != nil {
		slog.Error("cannot record the end of a process yet", "process", record.ID, "error", err)
	}
}
