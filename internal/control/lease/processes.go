package lease

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/store"
)

// ListProcesses returns the processes of a sandbox, live or ended.
func (s *Service) ListProcesses(
	ctx context.Context, project string, r api.ListProcessesRequest,
) (api.List[api.Process], error) {
	h, err := s.acquire(ctx, project, r.SandboxID)
	if err != nil {
		return api.List[api.Process]{}, err
	}
	defer h.release()
	return s.processesOf(ctx, h, r)
}

func (s *Service) processesOf(
	ctx context.Context, h handle, r api.ListProcessesRequest,
) (api.List[api.Process], error) {
	records, err := s.Store.Processes(ctx, r)
	list := store.Show(records, func(record store.Process) api.Process {
		return showProcess(record, s.processOf(ctx, h, record))
	})
	// The record of an end comes a moment after it.
	list.Data = slices.DeleteFunc(list.Data, func(p api.Process) bool { return r.Running && !p.Running })
	return list, err
}

// GetProcess returns one process.
func (s *Service) GetProcess(ctx context.Context, project string, at api.InProcess) (shown api.Process, err error) {
	err = s.withProcess(ctx, project, at, s.acquire, func(record store.Process, p *process.Process) error {
		shown = showProcess(record, p)
		return nil
	})
	return shown, err
}

// ReadProcess calls read with a process, whose sandbox may have ended.
func (s *Service) ReadProcess(
	ctx context.Context, project string, at api.InProcess, read func(*process.Process) error,
) error {
	return s.withProcess(ctx, project, at, s.acquire, func(_ store.Process, p *process.Process) error {
		return read(p)
	})
}

// Output returns the output that a query asks for, waiting if it says so.
func (s *Service) Output(ctx context.Context, project string, r api.ProcessOutputRequest) (api.Output, error) {
	h, err := s.acquire(ctx, project, r.SandboxID)
	if err != nil {
		return api.Output{}, err
	}
	defer h.release()
	_, p, err := s.findProcess(ctx, h, r.ProcessID)
	if err != nil {
		return api.Output{}, err
	}
	if r.WaitForPort != 0 && h.record.State == api.StatePaused {
		r.WaitMS = 1 // nothing would come of a wait
	}
	out, err := p.Output(ctx, r.OutputQuery)
	// The kernel takes connections for a frozen server.
	if r.WaitForPort != 0 && h.current().State == api.StatePaused {
		out.Listening = new(false)
		out.Note = "The sandbox is paused, so nothing answers on that port. Call rent_resume_sandbox first."
	}
	return out, err
}

// WriteStdin writes to a process.
func (s *Service) WriteStdin(
	ctx context.Context, project string, r api.WriteStdinRequest,
) (written api.Written, err error) {
	err = s.withProcess(ctx, project, r.InProcess, s.acquireRunning,
		func(record store.Process, p *process.Process) error {
			written, err = p.Write(ctx, r.Input)
			if written.Note == "" {
				written.Note = silenceNote(r.Input, written.Output, record.PTY)
			}
			return err
		})
	return written, err
}

// Type writes keys to a process, and returns how many it has taken.
func (s *Service) Type(ctx context.Context, project string, at api.InProcess, keys []byte) (taken int, err error) {
	err = s.withProcess(ctx, project, at, s.acquireRunning, func(_ store.Process, p *process.Process) error {
		taken, err = p.Send(ctx, guestapi.Stdin{Data: keys})
		return err
	})
	return taken, err
}

// Resize changes the size of a process's terminal.
func (s *Service) Resize(ctx context.Context, project string, r api.ResizeRequest) (shown api.Process, err error) {
	err = s.withProcess(ctx, project, r.InProcess, s.acquireRunning,
		func(record store.Process, p *process.Process) error {
			shown = showProcess(record, p)
			return p.Resize(ctx, r.TerminalSize)
		})
	return shown, err
}

// KillProcess signals or ends a process and its children.
func (s *Service) KillProcess(
	ctx context.Context, project string, r api.KillProcessRequest,
) (shown api.Process, err error) {
	signal, err := process.ParseSignal(r.Signal)
	if err != nil {
		return shown, err
	}
	err = s.withProcess(ctx, project, r.InProcess, s.acquireRunning,
		func(record store.Process, p *process.Process) error {
			err := p.Kill(ctx, signal)
			shown = showProcess(record, p)
			return err
		})
	return shown, err
}

// KillAll kills every process of a sandbox, and leaves its files.
func (s *Service) KillAll(ctx context.Context, project, id string) (killed api.Killed, err error) {
	err = s.Use(ctx, project, id, func(in *sandbox.Sandbox) (err error) {
		killed.Commands, err = in.Guest.KillAll(ctx)
		return err
	})
	return killed, err
}

// KillProcessesOf ends the processes that a token started, and the children that
// its ended ones have left behind. It counts those that were running.
func (s *Service) KillProcessesOf(ctx context.Context, token string) (running int, err error) {
	var killing errgroup.Group
	killing.SetLimit(64)
	for _, l := range s.live.All() {
		// First those that the lease knows, since one may be on its way to the store.
		started := map[string]*process.Process{}
		note := func(record store.Process, p *process.Process) {
			if record.IsCell() { // whatever it has left behind is its interpreter's
				p = l.processes.get(record.Interpreter)
			}
			if p != nil {
				started[p.ID] = p
			}
		}
		for _, p := range l.processes.all() {
			if p.record.CreatedBy == token {
				note(p.record, p.Process)
			}
		}
		records, listErr := s.Store.ProcessesBy(ctx, l.id, token)
		err = errors.Join(err, listErr)
		for _, record := range records {
			if started[record.ID] == nil {
				note(record, s.processOf(ctx, handle{lease: l}, record))
			}
		}
		if len(started) > 0 {
			err = errors.Join(err, l.dropMemoryOfToken())
		}
		for _, p := range started {
			if p.Ending().Reason == "" {
				running++
			}
			killing.Go(func() error {
				// One that is frozen has been sent KILL, and dies before it can run again.
				if err := p.Kill(ctx, 0); l.Record().State != api.StatePaused {
					return err
				}
				return nil
			})
		}
	}
	return running, errors.Join(err, killing.Wait())
}

func (s *Service) withProcess(
	ctx context.Context, project string, at api.InProcess,
	enter func(context.Context, string, string) (handle, error), f func(store.Process, *process.Process) error,
) error {
	h, err := enter(ctx, project, at.SandboxID)
	if err != nil {
		return err
	}
	defer h.release()
	record, p, err := s.findProcess(ctx, h, at.ProcessID)
	if err != nil {
		return err
	}
	return f(record, p)
}

func (s *Service) findProcess(ctx context.Context, h handle, id string) (store.Process, *process.Process, error) {
	record, err := s.Store.Process(ctx, h.record.ID, id)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			"the sandbox has no process with that process_id; rent_list_processes shows its processes")
	}
	if err != nil {
		return record, nil, err
	}
	return record, s.processOf(ctx, h, record), nil
}

// processOf returns the process that a record is about.
func (s *Service) processOf(ctx context.Context, h handle, record store.Process) *process.Process {
	var guest *guestclient.Client
	if l := h.lease; l != nil {
		if p := l.processes.get(record.ID); p != nil {
			return p
		}
		guest = l.sandbox().Guest
	}
	if record.Reason == "" {
		// It has ended since the record was read.
		if fresh, err := s.Store.Process(ctx, record.Sandbox, record.ID); err == nil {
			record = fresh
		}
	}
	return s.Logs.Ended(record.ID, process.Result(record.Ending), guest)
}

func showProcess(record store.Process, p *process.Process) api.Process {
	ending := p.Ending()
	shown := api.Process{
		ProcessID: record.ID, Cmd: record.Cmd, PTY: record.PTY, Tag: record.Tag, Cwd: record.Cwd, Login: record.Login,
		Running: ending.Reason == "", Outcome: process.Outcome(ending), OutputBytes: p.Size(),
		StartedAt: record.StartedAt, EndedAt: store.Optional(ending.At),
		ContextID: record.ContextID, Language: record.Language, Cell: record.IsCell(),
	}
	if shown.Running {
		shown.PID = p.PID()
	}
	return shown
}
