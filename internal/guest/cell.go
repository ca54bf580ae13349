package guest

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// maxPendingCells bounds the cells of one context that run or wait, whose code the guest holds.
const maxPendingCells = 64

// A cell is a command that runs inside an interpreter. It has a log and an ending like any other, and no Linux process.
type cell struct {
	*process
	host    *process // the interpreter's
	table   *table
	results *results
	// count and began are set before the driver gets the cell.
	count int
	began moment

	interrupt   sync.Once
	interrupted chan struct{}
	begun       chan struct{} // closed when the driver can take an interrupt
	answered    chan struct{} // closed when the driver is through, or gone
}

// startCell readies a cell, and queues it once its log has come.
func (g *guest) startCell(conn *guestapi.Conn, r *guestapi.Start) (*process, error) {
	variables, err := g.secrets.register(r.Env)
	if err != nil {
		return nil, err
	}
	files, err := awaitFiles(conn, r.ID, 2)
	if err != nil {
		return nil, err
	}
	c := &cell{
		process: g.newProcess(r.ID), host: g.processes.find(r.CellOf), table: g.processes,
		results:     newResults(files[1], r.LogCap, &g.secrets.set),
		interrupted: make(chan struct{}), begun: make(chan struct{}), answered: make(chan struct{}),
	}
	c.cell = c
	c.stdin = &input{}
	c.log.open(files[0], r.LogCap, 0)
	if err := c.enqueue(); err != nil {
		guestapi.CloseAll(files)
		return nil, err
	}
	g.holders.note(c.host, r.Env)
	if r.Paced {
		c.log.pace(expectedReader, 0)
		time.AfterFunc(readerTimeout, func() { c.log.stopPacing(expectedReader) })
	}
	go c.releaseWhenEnding()
	go c.supervise(r, variables)
	return c.process, nil
}

func (c *cell) enqueue() error {
	if c.host == nil || c.host.interpreter == nil || c.host.gone.Load() {
		return guestapi.ErrNoInterpreter
	}
	pending := &c.host.interpreter.pending
	var err error = api.Errorf(api.QuotaExceeded,
		"the context has the %d cells that may run or wait at once; wait for them, or use another", maxPendingCells)
	if pending.Add(1) <= maxPendingCells {
		err = c.table.enlist(c.process)
	}
	if err != nil {
		pending.Add(-1)
	}
	return err
}

// releaseWhenEnding keeps a reader that has stalled from holding up the cell's end, which would cost the context.
func (c *cell) releaseWhenEnding() {
	select {
	case <-c.interrupted:
	case <-c.host.done:
	case <-c.done:
	}
	c.log.release()
}

func (c *cell) supervise(r *guestapi.Start, variables map[string]string) {
	defer c.table.afterRunning(r.Timeout, func() { c.stop(api.ReasonTimeout) })()
	in := c.host.interpreter
	survived := true
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
		survived = c.run(r.Script, variables)
	case <-c.host.done:
		survived = false
	case <-c.interrupted:
	}
	ending := c.settle(survived)
	if !c.results.finish(!survived) {
		ending.Limit = cmp.Or(ending.Limit, api.LimitHostDisk)
	}
	c.ending = c.log.end(ending)
	c.log.close()
	in.pending.Add(-1)
	close(c.done)
	c.table.forget(c.process)
}

// run has the driver run the cell, and reports whether the interpreter is still there.
func (c *cell) run(code string, variables map[string]string) (survived bool) {
	in := c.host.interpreter
	in.count++
	c.count = in.count
	c.began = now()
	c.host.output.divert(c.log)
	defer c.host.output.divert(c.host.log)
	enforced := make(chan struct{})
	go func() {
		defer close(enforced)
		c.enforce()
	}()
	_, err := in.requests.Write(request(c.count, c.results.masks(), variables, code))
	if err == nil {
		err = c.readReplies()
	}
	close(c.answered)
	<-enforced
	if err != nil {
		c.awaitHost(err)
	}
	return err == nil
}

// request returns a cell as its driver reads it.
func request(count int, masks bool, variables map[string]string, code string) []byte {
	words := fmt.Appendf(nil, "%d\x00%t\x00%d\x00", count, masks, len(variables))
	for name, value := range variables {
		words = fmt.Appendf(words, "%s=%s\x00", name, value)
	}
	return append(append(words, code...), 0)
}

func (c *cell) readReplies() error {
	frames := c.host.interpreter.frames
	if name, size, err := readFrameHeader(frames); err != nil || name != "begun" || size != 0 {
		return cmp.Or(err, errBadFrame)
	}
	close(c.begun)
	c.results.add(guestapi.Entry{Count: c.count})
	c.log.announce()
	return c.results.read(frames, c.host.output.cursor, c.displayed)
}

// displayed lets the driver go on, which has waited so that its next output comes after the result.
func (c *cell) displayed() {
	_, _ = c.host.interpreter.receipts.Write([]byte{byte(c.count)}) // its next frame tells if the driver is gone
	c.log.announce()
}

// awaitHost returns when an interpreter that cannot be talked to has ended. Most likely it is ending already.
func (c *cell) awaitHost(cause error) {
	if !errors.Is(cause, errBadFrame) {
		select {
		case <-c.host.done:
			return
		case <-time.After(killTimeout):
		}
	}
	c.host.end(api.ReasonKilled)
	<-c.host.done
}

// settle fixes how the cell ended.
func (c *cell) settle(survived bool) outlog.Ending {
	c.mu.Lock()
	defer c.mu.Unlock()
	ending := outlog.Ending{Reason: api.ReasonExited}
	switch {
	case c.cause != "":
		ending.Reason = c.cause
	case !survived:
		ending = c.host.ending
	case c.results.failed:
		ending.ExitCode = 1
	}
	ending.Limit = cmp.Or(c.limit, c.limits.reachedSince(c.before, !survived || c.results.failed))
	ending.At = time.Now().UTC()
	return ending
}

// kill interrupts the cell, and without a signal returns at its end. Any signal but SIGINT is for its interpreter.
func (c *cell) kill(signal syscall.Signal) {
	if signal != 0 && signal != syscall.SIGINT {
		c.host.kill(signal)
		return
	}
	c.stop(api.ReasonKilled)
	if signal == 0 {
		<-c.done
	}
}

func (c *cell) stop(cause api.Reason) {
	c.blame(cause)
	c.interrupt.Do(func() { close(c.interrupted) })
}
