package process

import (
	"errors"
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
)

// A Prepared is a command that is ready and has not run. Commit its record, and then call
// [Prepared.Run], or else call [Prepared.Cancel]. So nothing runs that a later server would not know of.
type Prepared struct {
	process *Process
	run     func() error
	cancel  func()
}

// Prepare makes the command's log and has the guest get ready, which goes on while the caller commits.
func (p *Process) Prepare(guest *guestclient.Client, start guestapi.Start) (*Prepared, error) {
	start.ID = p.ID
	start.LogCap = p.logs.Cap
	command, err := guest.Prepare(start)
	if err != nil {
		return nil, err
	}
	files, err := p.createFiles(start.CellOf != "")
	if err != nil {
		command.Cancel()
		return nil, err
	}
	run := func() error {
		defer guestapi.CloseAll(files)
		if err := command.Run(files...); err != nil {
			return err
		}
		p.pid.Store(int64(command.PID))
		if p.guest.Load() == nil { // or it has been suspended already
			p.runsIn(guest)
		}
		go p.watch(guest, command)
		return nil
	}
	cancel := func() {
		command.Cancel()
		guestapi.CloseAll(files)
	}
	return &Prepared{process: p, run: run, cancel: cancel}, nil
}

// createFiles makes what the guest writes to: the log, and for a cell its results file.
func (p *Process) createFiles(isCell bool) ([]*os.File, error) {
	log, err := p.createLog()
	if err != nil {
		return nil, err
	} else if !isCell {
		return []*os.File{log}, nil
	}
	results, err := os.OpenFile(p.resultsPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		log.Close()
		p.DropLog()
		return nil, err
	}
	return []*os.File{log, results}, nil
}

// Run runs the command. An error means that it did not run and never will; the caller then calls [Process.Finish].
func (c *Prepared) Run() error {
	err := c.run()
	if err != nil {
		c.process.DropLog()
	}
	return err
}

// Cancel gives the command up. The process can be prepared again.
func (c *Prepared) Cancel() {
	c.cancel()
	c.process.DropLog()
}

// DropLog deletes a log that no record names, as that of a start that did not come about.
func (p *Process) DropLog() {
	_ = p.logs.Remove(p.ID) // if it stays, the next start says so
}

// Began reports whether the command's log proves that it has started.
func (p *Process) Began() bool {
	state, _ := p.state() // a damaged log proves nothing
	return state.PID != 0
}

// Resume follows a command that an earlier server started, or that has been suspended.
// If its log has an ending, so has the Process on return.
func (p *Process) Resume(guest *guestclient.Client) {
	if !guest.Alive() {
		p.finishFromLog()
	} else if p.moveTo(guest) {
		guest.Recover(func() error { return p.rewatch(guest) })
	}
}

// Suspend says that the command lives on in an image of its sandbox's memory, whatever becomes of its guest.
// Call [Process.Resume] with the guest that goes on from there, or with one that has exited.
func (p *Process) Suspend() { p.moveTo(guestclient.Exited()) }

// moveTo reports false if the command has ended.
func (p *Process) moveTo(guest *guestclient.Client) bool {
	p.runsIn(guest)
	state, _ := p.state() // without it, the guest tells
	if state.Ending.Reason != "" {
		p.Finish(state.Ending)
		return false
	}
	p.pid.CompareAndSwap(0, int64(state.PID))
	return true
}

// rewatch asks the guest to report on the command. Only a refusal or the guest's exit means that the command is over.
func (p *Process) rewatch(guest *guestclient.Client) error {
	command, err := guest.Watch(p.ID)
	if err == nil {
		p.pid.Store(int64(command.PID))
		go p.watch(guest, command)
	} else if !errors.Is(err, guestclient.ErrStalled) || !guest.Alive() {
		p.lose(guest)
	}
	return err
}

func (p *Process) watch(guest *guestclient.Client, command *guestclient.Command) {
	if ending, err := command.Wait(p.grew); err != nil {
		p.lose(guest)
	} else {
		p.Finish(ending)
	}
}

// lose ends a command of which a guest will say no more, unless it has left that guest.
func (p *Process) lose(guest *guestclient.Client) {
	if p.guest.Load() == guest {
		p.finishFromLog()
	}
}

func (p *Process) finishFromLog() {
	state, _ := p.state() // a damaged log has no ending
	p.Finish(state.Ending)
}
