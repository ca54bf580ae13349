package guest

import (
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/bridge"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// fileSuffixes tell a command's files apart by name: its log, and a cell's results.
var fileSuffixes = []string{"", ".results"}

// maxOpenLogs keeps their ids within a reply. Past it, what commands have left running loses its output in a restore.
const maxOpenLogs = 1500

// nameFiles lets a command's files be bound again after a restore.
func nameFiles(id string, files []serverFile) {
	for i, file := range files {
		if across, ok := file.(*bridge.File); ok {
			across.SetName(id + fileSuffixes[i])
		}
	}
}

// suspend keeps the sandbox ready to be saved, until the connection ends. In a sandbox that has been
// restored it ends at once, and the sandbox then stays as it is until its new server resumes it.
func (g *guest) suspend(conn *guestapi.Conn) error {
	b := g.bridged
	g.life.suspend(+1)
	defer g.life.suspend(-1)
	defer func() { _ = g.processes.hold(-1) }()
	if err := g.processes.hold(+1); err != nil {
		return err
	}
	defer b.HoldWrites()()
	restores := b.restores.Load()
	err := conn.Send(guestapi.Reply{Names: g.openLogs(), Secrets: g.holders.held(), Memory: g.limits.memory.use()})
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if b.restores.Load() != restores {
		g.life.suspend(-1) // so that it ends if no server comes
		defer g.life.suspend(+1)
		<-b.resumed
	}
	return err
}

// openLogs returns the commands that run first, and then those that have left something running.
func (g *guest) openLogs() []string {
	var running, ended []string
	for _, name := range g.bridged.Names() {
		switch {
		case strings.HasSuffix(name, fileSuffixes[1]):
		case g.processes.find(name) != nil:
			running = append(running, name)
		default:
			ended = append(ended, name)
		}
	}
	return slices.Concat(running, ended)[:min(len(running)+len(ended), maxOpenLogs)]
}

// restored is called when the sandbox has been restored, before any of its connections ends.
func (g *guest) restored() {
	g.bridged.restores.Add(1)
	g.life.restart()
	// Its new lease may lack a variable, such as a secret that is no longer granted.
	g.env.forgetLeased()
	g.holders.forgetLeased()
}

func (g *guest) rebind(r *guestapi.Rebind, files []serverFile) {
	defer guestapi.CloseAll(files)
	g.processes.rename(r.ID, r.NewID)
	for i, file := range files[:min(len(files), len(fileSuffixes))] {
		across, _ := file.(*bridge.File)
		g.bridged.Rebind(r.ID+fileSuffixes[i], r.NewID+fileSuffixes[i], across)
	}
}

func (g *guest) resume(r *guestapi.Resume) error {
	if r.Copy {
		if err := g.noteCopy(); err != nil {
			return err
		}
	}
	select {
	case g.bridged.resumed <- struct{}{}:
		return nil
	case <-time.After(guestapi.ServerGrace):
		return api.Errorf(api.Conflict, "the sandbox has not been restored")
	}
}
