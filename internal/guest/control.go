package guest

import (
	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

func (g *guest) start(conn *guestapi.Conn, r *guestapi.Start) (guestapi.Reply, error) {
	if r.Sole {
		g.life.jobStarted()
	}
	start := g.startProcess
	if r.CellOf != "" {
		start = g.startCell
	}
	p, err := start(conn, r)
	if r.Sole {
		go func() {
			if err == nil {
				<-p.done
			}
			g.life.jobEnded()
		}()
	}
	if err != nil {
		return guestapi.Reply{}, err
	}
	return p.report(conn)
}

var errNoProcess = api.Errorf(api.NotFound, "the process has ended")

func (g *guest) watch(conn *guestapi.Conn, id string) (guestapi.Reply, error) {
	p := g.processes.find(id)
	if p == nil {
		return guestapi.Reply{}, errNoProcess
	}
	return p.report(conn)
}

func (g *guest) pace(conn *guestapi.Conn, id string) error {
	p := g.processes.find(id)
	if p == nil {
		return errNoProcess
	}
	defer p.log.stopPacing(conn)
	if p.cell != nil {
		p.log.pace(conn, 0)
		p.log.stopPacing(expectedReader)
	}
	return p.log.followCursors(conn, conn)
}

func (g *guest) writeStdin(r *guestapi.Stdin) (guestapi.Reply, error) {
	p := g.processes.find(r.ID)
	if p == nil {
		return guestapi.Reply{}, api.Errorf(api.Conflict, "the process has ended, so its stdin is closed")
	}
	n, err := p.stdin.write(r)
	return guestapi.Reply{Count: n}, err
}

func (g *guest) resize(r *guestapi.Resize) error {
	p := g.processes.find(r.ID)
	if p == nil {
		return api.Errorf(api.Conflict, "the process has ended, and its terminal with it")
	}
	return p.stdin.resize(r.TerminalSize)
}

func (g *guest) kill(r *guestapi.Kill) {
	if p := g.processes.find(r.ID); p != nil {
		p.kill(r.Signal)
	} else if r.PID > 1 {
		killLeftovers(r)
	}
}
