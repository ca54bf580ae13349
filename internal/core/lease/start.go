package lease

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/process"
	"github.com/sublet-sh/sublet/internal/guest/outlog"
	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/store"
)

// maxRunning bounds the commands of one sandbox, each of which costs the server a descriptor.
const maxRunning = 1024

// Exec runs a command and waits for it.
func (s *Service) Exec(ctx context.Context, project string, r api.ExecRequest) (api.ExecResult, error) {
	v, err := s.visit(ctx, project, r.SandboxID)
	if err != nil {
		return api.ExecResult{}, err
	}
	defer v.leave()
	timeout, kills := time.Duration(r.TimeoutS)*time.Second, r.OnTimeout == api.OnTimeoutKill
	start, patience := startOf(r.Command), timeout
	if start.Input = []byte(r.Stdin); kills {
		start.Timeout, patience = timeout, timeout+jail.CallPatience
	}
	limit := r.MaxBytes
	r.MaxBytes = 0 // a repeat may change it
	_, p, err := s.startOnce(ctx, v, r.IdempotencyKey, r, start)
	if err != nil {
		return api.ExecResult{}, err
	}
	if !p.Wait(ctx, patience) && ctx.Err() != nil {
		return api.ExecResult{}, ctx.Err()
	}
	result, err := p.Summary(limit)
	result.TimedOut = result.Running || result.Reason == api.ReasonTimeout
	result.TimeoutAt = v.current().TimeoutAt
	if result.Running && result.Note == "" {
		result.Note = "The command is still running. Read on with rent_get_process_output from this cursor, or end it with rent_kill_process."
	}
	return result, err
}

// StartProcess starts a command and returns at once.
func (s *Service) StartProcess(ctx context.Context, project string, r api.StartProcessRequest) (api.Process, error) {
	v, err := s.visit(ctx, project, r.SandboxID)
	if err != nil {
		return api.Process{}, err
	}
	defer v.leave()
	start := startOf(r.Command)
	start.OpenStdin, start.Timeout = r.Stdin, time.Duration(r.TimeoutS)*time.Second
	record, p, err := s.startOnce(ctx, v, r.IdempotencyKey, r, start)
	if err != nil {
		return api.Process{}, err
	}
	return showProcess(record, p), nil
}

func startOf(c api.Command) wire.Start {
	return wire.Start{Script: c.Cmd, Cwd: c.Cwd, Env: c.Env, User: c.User}
}

func (s *Service) startOnce(ctx context.Context, v visit, key string, arguments any, start wire.Start) (record store.Process, p *process.Process, err error) {
	if err := process.CheckEnv(start.Env); err != nil {
		return record, nil, err
	}
	earlier, err := s.Repeats.Once(ctx, v.record.Project, key, arguments, func(key store.Key) error {
		if err := v.checkLive(); err != nil {
			return err
		}
		record = store.Process{Sandbox: v.record.ID, ID: store.NewID("prc"), Cmd: process.Label(start.Script), StartedAt: store.Now()}
		p, err = v.lease.start(record, key, start)
		return err
	})
	if earlier != "" {
		return s.findProcess(ctx, v, earlier)
	}
	return record, p, err
}

// start runs a command. Its record is stored first, so that no command runs unknown to a later server.
func (l *lease) start(record store.Process, key store.Key, start wire.Start) (*process.Process, error) {
	p, err := l.track(record)
	if err != nil {
		return nil, err
	}
	if err = l.service.Store.CreateProcess(record, key); err == nil {
		if err = p.Start(l.jail, start); err != nil {
			err = errors.Join(err, l.service.Store.DeleteProcess(record, key))
		}
	}
	if err != nil {
		p.Finish(outlog.Ending{Reason: api.ReasonSetupFailed})
		return nil, err
	}
	return p, nil
}

// track returns the handle of a process, which the lease keeps until it has ended.
func (l *lease) track(record store.Process) (*process.Process, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.record.State != api.StateRunning {
		return nil, endedError(l.record)
	}
	if len(l.processes) >= maxRunning {
		return nil, api.Errorf(api.QuotaExceeded, "the sandbox runs the %d commands that it may run at once; kill some", maxRunning)
	}
	p := l.service.Logs.New(record.ID, func(ending outlog.Ending) {
		// The log has the ending too, so the reply need not wait for the record.
		go func() {
			if l.service.recordEnding(record, ending) {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.processes, record.ID)
			}
		}()
	})
	l.processes[record.ID] = p
	return p, nil
}

func (s *Service) recordEnding(record store.Process, ending outlog.Ending) bool {
	record.Ending = ending
	err := s.Store.EndProcess(record)
	if err != nil {
		slog.Error("cannot record the end of a process", "process", record.ID, "error", err)
	}
	return err == nil
}
