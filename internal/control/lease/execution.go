package lease

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

// A cell gathers, for one call, what the process of a cell has given.
type cell struct {
	*process.Process
	record   store.Process
	service  *Service
	handle   *handle
	results  *process.ResultsReader
	forModel bool

	execution api.Execution
	died      bool
}

func (s *Service) newCell(h *handle, record store.Process, p *process.Process) *cell {
	return &cell{
		Process: p, record: record, service: s, handle: h, results: p.Results(),
		execution: api.Execution{Results: []api.Result{}, ProcessID: p.ID},
	}
}

func (c *cell) note(note string) { c.execution.Note = joinNotes(c.execution.Note, note) }

// taker returns what takes in the entries of the results file, and passes on the cell's start and its results.
func (c *cell) taker(started func(api.Execution) error, result func(api.Result) error) func(guestapi.Entry) error {
	return func(entry guestapi.Entry) error {
		c.died = c.died || entry.Died
		c.note(entry.Note)
		switch {
		case entry.Count > 0:
			c.execution.ExecutionCount = entry.Count
			return started(c.execution)
		case entry.Result != nil:
			return result(*entry.Result)
		case entry.Error != nil:
			c.execution.Error = entry.Error
		}
		return nil
	}
}

// summary returns all that the cell has given so far. Its output, its results and its error get limit bytes each.
func (c *cell) summary(ctx context.Context, limit int) (api.Execution, error) {
	output, err := c.Summary(limit) // first: if that has an ending, the results are complete
	if err != nil {
		return api.Execution{}, err
	}
	release, err := c.results.Reserve(ctx)
	if err != nil {
		return api.Execution{}, err
	}
	defer release()
	e := &c.execution
	err = c.results.Each(c.taker(func(api.Execution) error { return nil }, func(result api.Result) error {
		e.Results = append(e.Results, result)
		return nil
	}))
	if errors.Is(err, fs.ErrNotExist) {
		return api.Execution{}, api.Errorf(api.NotFound, "the cell's results are past their retention")
	} else if err != nil {
		return api.Execution{}, err
	}
	e.Stdout, e.Stderr = output.Stdout, output.Stderr
	c.conclude(ctx, output.Outcome, output.Note)
	var fit process.Fit
	e.Results, fit = process.FitResults(e.Results, limit)
	if e.Error != nil {
		const minErrorBytes = 1024
		room := max(limit, minErrorBytes)
		fit.Cut = fit.Cut || len(e.Error.Traceback) > room
		e.Error.Value, e.Error.Traceback = text.Ends(e.Error.Value, room/4), text.Ends(e.Error.Traceback, room)
	}
	c.note(c.fitNote(fit))
	return *e, nil
}

func (c *cell) fitNote(fit process.Fit) string {
	route := fmt.Sprintf("GET /v1/sandboxes/%s/code/%s?max_bytes=%d", c.record.Sandbox, c.ID, api.LargestMaxBytes)
	var dropped string
	if fit.Dropped > 0 {
		dropped = fmt.Sprintf("%d results are left out. ", fit.Dropped)
	}
	const cut = "The reply was cut to max_bytes. The last expression's value is in the variable _: " +
		"print a part of it, or write it to a file."
	switch isCut := fit.Cut || fit.Dropped > 0; {
	case isCut && c.forModel:
		return dropped + cut
	case isCut:
		return dropped + cut + " " + route + " has more."
	case fit.Omitted && !c.forModel:
		return "The formats in omitted did not fit in max_bytes; " + route + " has them."
	}
	return ""
}

// conclude adds what follows from how the cell has ended, or from that it has not, and the news of its context.
func (c *cell) conclude(ctx context.Context, outcome api.Outcome, outputNote string) {
	e := &c.execution
	e.Running, e.LimitReached, e.BlockedHosts = outcome.Reason == "", outcome.LimitReached, c.Blocked()
	sandbox := c.handle.current()
	switch ranAndLives := e.ExecutionCount > 0 && !c.died; {
	case e.Running && sandbox.State == api.StatePaused:
		c.note("The sandbox is paused, and the cell with it. After rent_resume_sandbox, " +
			"rent_get_process_output tells how it ends, and a later cell can read its variables.")
	case e.Running:
	case outcome.Reason == api.ReasonSandboxEnded || !isLive(sandbox) && outcome.Reason == api.ReasonLost:
		c.fail(api.SandboxGone, "the sandbox ended while the cell ran; create a new one. "+fateOfWork(sandbox))
	case c.died || outcome.Reason == api.ReasonLost:
		c.fail(api.ContextRestarting, c.obituary(ctx, outcome))
	case outcome.Reason == api.ReasonTimeout && ranAndLives:
		c.fail(api.CellTimedOut, "the cell was interrupted at timeout_s; the context keeps its variables")
	case outcome.Reason == api.ReasonTimeout:
		c.fail(api.CellTimedOut, "the cell did not run, since an earlier one kept the context busy until timeout_s")
	case outcome.Reason == api.ReasonKilled && ranAndLives:
		c.fail(api.CellInterrupted, "the cell was interrupted; the context keeps its variables")
	case outcome.Reason == api.ReasonKilled:
		c.fail(api.CellInterrupted, "the cell was interrupted before it ran")
	case e.Error == nil && outcome.ExitCode != nil && *outcome.ExitCode != 0:
		c.fail("Error", "the cell failed, and the server's disk had no room for its error")
	case !sandbox.Network && c.wantedNetwork():
		c.note(network.OfflineHint)
	}
	c.note(outputNote)
	if l := c.handle.lease; l != nil {
		c.note(l.strayOutput(c.record.ContextID, c.record.Interpreter))
	}
}

// wantedNetwork goes by stderr even without an error, since a cell does not fail with its shell commands.
func (c *cell) wantedNetwork() bool {
	said := c.execution.Stderr
	if failure := c.execution.Error; failure != nil {
		said += failure.Traceback
	}
	return network.SaysOffline(said)
}

// fail gives the cell an error of Sublet's. The traceback of its own error still shows where it was.
func (c *cell) fail(name, value string) {
	failure := &api.CodeError{Name: name, Value: value, Traceback: name + ": " + value}
	if own := c.execution.Error; own != nil {
		failure.Traceback = own.Traceback
	}
	c.execution.Error = failure
}

// obituary says why the context has died under the cell. The next cell need not say so again.
func (c *cell) obituary(ctx context.Context, outcome api.Outcome) string {
	if l := c.handle.lease; l != nil {
		l.contexts.told.Store(c.record.ContextID, news{process: c.record.Interpreter, died: true})
	}
	cause := c.service.causeOfDeath(ctx, *c.handle, c.record.Interpreter)
	if outcome.Reason == api.ReasonTimeout {
		cause = fmt.Sprintf("the cell did not stop within %s of its interrupt at timeout_s", guestapi.InterruptGrace)
	}
	if c.execution.ExecutionCount == 0 {
		cause += ". The cell did not run"
	}
	return "the context died, since " + cause + ". Its variables are gone, and the next cell starts afresh"
}
