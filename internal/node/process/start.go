package process

import (
	"context"
	"errors"
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/jail"
)

// Start runs the command in j, if record succeeds. The guest gets ready while
// that writes. An error means that the command did not run and never will; the
// caller then calls [Process.Finish].
func (p *Process) Start(j *jail.Jail, start guestapi.Start, record func() error) error {
	start.ID, start.LogCap = p.ID, p.logs.Cap
	conn, err := j.Open(guestapi.Request{Start: &start})
	if err != nil {
		return err
	}
	if err := p.proceed(conn, record); err != nil {
		conn.Close()
		p.DropLog()
		return err
	}
	p.runsIn(j)
	go p.watch(conn)
	return nil
}

// DropLog deletes the empty log of a start that did not come about, so that there can be another.
func (p *Process) DropLog() {
	_ = os.Remove(p.logPath()) // there may be none, and if it stays, the next start says so
}

func (p *Process) proceed(conn *guestapi.Conn, record func() error) error {
	log, err := p.createLog()
	if err != nil {
		return err
	}
	defer log.Close()
	if err := record(); err != nil {
		return err
	}
	sendErr := conn.Send(true, log)
	// Once that is sent, only a refusal proves that nothing ran. If the guest fell silent, the log will tell.
	reply, _ := jail.Await(context.Background(), conn, jail.CallPatience)
	if p.pid.Store(int64(reply.PID)); reply.Error != nil {
		return reply.Error
	} else if sendErr != nil {
		return jail.Explain(sendErr)
	}
	return nil
}

// Began reports whether the command's log proves that it has started.
func (p *Process) Began() bool {
	state, _ := p.state() // a damaged log proves nothing
	return state.PID != 0
}

// Resume follows a command that an earlier server started in j, which may be
// nil. If its log has an ending, so has the Process on return.
func (p *Process) Resume(j *jail.Jail) {
	if j == nil || !j.Alive() {
		p.finishFromLog()
		return
	}
	p.runsIn(j)
	state, _ := p.state() // without it, the guest tells
	if state.Ending.Reason != "" {
		p.Finish(state.Ending)
		return
	}
	p.pid.Store(int64(state.PID))
	j.Recover(p.rewatch)
}

// rewatch asks the guest to report on the command. Only a refusal or its exit means that the command is over.
func (p *Process) rewatch() error {
	conn, err := p.jail.Open(guestapi.Request{Watch: p.ID})
	if err == nil {
		var reply guestapi.Reply
		if reply, err = jail.Await(context.Background(), conn, 0); err == nil {
			p.pid.Store(int64(reply.PID))
			go p.watch(conn)
			return nil
		}
		conn.Close()
	}
	if !errors.Is(err, jail.ErrStalled) || !p.jail.Alive() {
		p.finishFromLog()
	}
	return err
}

func (p *Process) watch(conn *guestapi.Conn) {
	for {
		reply, err := jail.Await(context.Background(), conn, 0)
		switch {
		case err != nil:
			conn.Close()
			p.finishFromLog()
			return
		case reply.Ending != nil:
			p.jail.Keep(conn)
			p.Finish(*reply.Ending)
			return
		}
		p.grew()
	}
}

func (p *Process) finishFromLog() {
	state, _ := p.state() // a damaged log has no ending
	p.Finish(state.Ending)
}
