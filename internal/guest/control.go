package guest

import (
	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

func (g *guest) start(conn *wire.Conn, r *wire.Start) (wire.Reply, error) {
	if r.Sole {
		g.life.jobStarted()
	}
	p, err := g.startProcess(conn, r)
	if r.Sole {
		go func() {
			if err == nil {
				<-p.done
			}
			g.life.jobEnded()
		}()
	}
	if err != nil {
		return wire.Reply{}, err
	}
	return p.report(conn)
}

var errNoProcess = api.Errorf(api.NotFound, "the process has ended")

func (g *guest) watch(conn *wire.Conn, id string) (wire.Reply, error) {
	p := g.processes.find(id)
	if p == nil {
		return wire.Reply{}, errNoProcess
	}
	return p.report(conn)
}

func (g *guest) pace(conn *wire.Conn, id string) error {
	p := g.processes.find(id)
	if p == nil {
		return errNoProcess
	}
	defer p.output.stopPacing(conn)
	for {
		var cursor int64
		if err := conn.Receive(&cursor); err != nil {
			return err
		}
		p.output.pace(conn, cursor)
	}
}

func (g *guest) writeStdin(r *wire.Stdin) (wire.Reply, error) {
	p := g.processes.find(r.ID)
	if p == nil {
		return wire.Reply{}, api.Errorf(api.Conflict, "the process has ended, so its stdin is closed")
	}
	n, err := p.stdin.write(r)
	return wire.Reply{Count: n}, err
}

func (g *guest) resize(r *wire.Resize) error {
	p := g.processes.find(r.ID)
	if p == nil {
		return api.Errorf(api.Conflict, "the process has ended, and its terminal with it")
	}
	return p.stdin.resize(r.TerminalSize)
}

func (g *guest) kill(r *wire.Kill) {
	if p := g.processes.find(r.ID); p != nil {
		p.kill(r.Signal)
	} else if r.PID > 1 {
		killLeftovers(r)
	}
}
