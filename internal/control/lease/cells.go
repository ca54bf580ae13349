package lease

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

// RunCode runs a cell and waits for it. A model, which reads only text and pictures, is not told of other formats.
func (s *Service) RunCode(
	ctx context.Context, caller project.Caller, r api.RunCodeRequest, forModel bool,
) (api.Execution, error) {
	h, err := s.acquire(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.Execution{}, err
	}
	defer h.release()
	c, err := s.startCell(ctx, caller, &h, r.Cell, cellOptions{key: r.IdempotencyKey})
	if err != nil {
		return api.Execution{}, err
	}
	timeout := time.Duration(r.TimeoutS) * time.Second
	if !c.Wait(ctx, timeout) && (h.lease == nil || !h.lease.awaitKill(ctx, c.Process, timeout)) && ctx.Err() != nil {
		if provision.Cancelled(ctx) && !h.isRepeat {
			c.interrupt(ctx)
		}
		return api.Execution{}, ctx.Err()
	}
	c.forModel = forModel
	return c.summary(ctx, r.MaxBytes)
}

// GetCell returns what a cell has given so far. Its sandbox may have ended.
func (s *Service) GetCell(ctx context.Context, project string, r api.GetCellRequest) (api.Execution, error) {
	h, err := s.acquire(ctx, project, r.SandboxID)
	if err != nil {
		return api.Execution{}, err
	}
	defer h.release()
	record, p, err := s.findProcess(ctx, h, r.ProcessID)
	if err != nil {
		return api.Execution{}, err
	} else if !record.IsCell() {
		return api.Execution{}, api.Errorf(api.InvalidArgument,
			"that process is not a cell; read it with rent_get_process_output")
	}
	return s.newCell(&h, record, p).summary(ctx, r.MaxBytes)
}

// A CellStream takes the events of a cell as they happen.
type CellStream interface {
	// Output is also called with no chunks, at once and then now and again.
	Output(api.Output) error
	Start(api.Execution) error
	Result(api.Result) error
}

// StreamCode runs a cell, and passes on its output and its results whole. It returns the rest of what the cell gives.
// If the stream breaks off, the cell is interrupted, unless closing has ended: work outlives the server.
func (s *Service) StreamCode(
	ctx, closing context.Context, caller project.Caller, r api.StreamCodeRequest, to CellStream,
) (api.Execution, error) {
	h, err := s.acquire(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.Execution{}, err
	}
	defer h.release()
	c, err := s.startCell(ctx, caller, &h, r.Cell, cellOptions{streamed: true})
	if err != nil {
		return api.Execution{}, err
	}
	var last api.Output
	err = c.results.Interleave(ctx, func(out api.Output) error {
		last = out
		return to.Output(out)
	}, c.taker(to.Start, to.Result))
	if err != nil {
		if closing.Err() == nil {
			c.interrupt(ctx)
		}
		return api.Execution{}, err
	}
	c.conclude(ctx, last.Outcome, last.Note)
	return c.execution, nil
}

type cellOptions struct {
	key      string // of idempotency
	streamed bool
}

// startCell starts a cell, and its context if need be, or returns the one that an earlier call with its key has started.
func (s *Service) startCell(
	ctx context.Context, caller project.Caller, h *handle, r api.Cell, options cellOptions,
) (*cell, error) {
	c := command{env: r.Env}
	c.Script = strings.ReplaceAll(strings.TrimPrefix(r.Code, text.BOM), "\r\n", "\n")
	c.Timeout = time.Duration(r.TimeoutS) * time.Second
	c.Paced = options.streamed
	if err := c.check("code"); err != nil {
		return nil, err
	}
	var revived string
	start := func(key store.Key) (record store.Process, p *process.Process, err error) {
		wanted := store.Context{ID: r.ContextID, Language: r.Language}
		_, wanted.Cwd = s.defaultsOf(h.record)
		// The guest can know before the server that an interpreter has ended.
		for range 2 {
			if c.in, revived, err = s.openContext(ctx, caller, h, wanted); err != nil {
				return record, nil, err
			}
			c.CellOf = c.in.Process
			if record, p, err = s.startCommand(ctx, caller, h, c, key); !errors.Is(err, guestapi.ErrNoInterpreter) {
				return record, p, err
			}
			if ending := h.lease.interpreterOf(c.in); ending != nil {
				ending.Wait(ctx, guestapi.KillGrace)
			}
		}
		return record, nil, api.Errorf(api.Conflict, "the context cannot start, since %s; read its output with "+
			"rent_get_process_output", s.causeOfDeath(ctx, *h, c.CellOf))
	}
	record, p, err := s.startOnce(ctx, caller, h, options.key, start)
	if err != nil {
		return nil, err
	}
	started := s.newCell(h, record, p)
	started.execution.Note = joinNotes(revived, h.takeUntold())
	return started, nil
}

// interrupt stops a cell whose caller has left.
func (c *cell) interrupt(ctx context.Context) {
	_ = c.Kill(context.WithoutCancel(ctx), syscall.SIGINT) // or else its timeout does
}
