package fake

import (
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// The scripts that a guest knows. Any other prints itself and exits with 0.
const (
	// Block, with anything after it, runs until it is killed, or until [Guest.Exit].
	Block = "block"
	// Refuse is refused once its record has been committed, as a command with a bad cwd is.
	Refuse = "refuse"
)

// A command is guarded by its guest's lock.
type command struct {
	pid    int
	file   *os.File
	log    *outlog.Writer
	grown  chan struct{} // closed, and replaced, at each append
	done   chan struct{} // closed once ending is set
	ending outlog.Ending
}

func (g *Guest) start(conn *guestapi.Conn, start guestapi.Start) guestapi.Reply {
	err := conn.Receive(new(bool))
	files := conn.TakeFiles()
	g.mu.Lock()
	if err != nil || g.closed || g.dead || start.Script == Refuse {
		g.mu.Unlock()
		guestapi.CloseAll(files)
		return guestapi.Reply{Error: api.Errorf(api.InvalidArgument, "the fake guest refuses the command")}
	}
	g.ran = append(g.ran, start.Script)
	c := &command{pid: 1 + len(g.ran), file: files[0], grown: make(chan struct{}), done: make(chan struct{})}
	c.log = outlog.NewWriter(c.file, start.LogCap, c.pid)
	c.log.Append(outlog.Stdout, []byte(start.Script))
	g.commands[start.ID] = c
	g.mu.Unlock()
	if !strings.HasPrefix(start.Script, Block) {
		g.Exit(start.ID)
	}
	return g.report(conn, start.ID)
}

func (g *Guest) report(conn *guestapi.Conn, id string) guestapi.Reply {
	for {
		g.mu.Lock()
		c := g.commands[id]
		if c == nil {
			g.mu.Unlock()
			return guestapi.Reply{Error: api.Errorf(api.NotFound, "the process has ended")}
		}
		grown := c.grown
		g.mu.Unlock()
		g.send(conn, guestapi.Reply{PID: c.pid})
		select {
		case <-grown:
		case <-c.done:
			return guestapi.Reply{Ending: &c.ending}
		}
	}
}

// Print adds to the output of a command that runs.
func (g *Guest) Print(id, text string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.commands[id]
	c.log.Append(outlog.Stdout, []byte(text))
	close(c.grown)
	c.grown = make(chan struct{})
}

// Exit makes a command exit with 0.
func (g *Guest) Exit(id string) { g.end(id, api.ReasonExited) }

func (g *Guest) end(id string, reason api.Reason) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c := g.commands[id]; c != nil && c.ending.Reason == "" && !g.dead {
		c.ending = c.log.End(outlog.Ending{Reason: reason, At: time.Now()})
		c.file.Close()
		close(c.done)
	}
}

func (g *Guest) shutDown() {
	g.closeIfUnused()
	g.mu.Lock()
	g.closed = true
	ids := slices.Collect(maps.Keys(g.commands))
	g.mu.Unlock()
	for _, id := range ids {
		g.end(id, api.ReasonSandboxEnded)
	}
}

func (g *Guest) closeIfUnused() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ran == nil {
		g.closed = true
		_, _ = g.log.WriteString(guestapi.Unused) // a guest that has died says nothing
	}
}
