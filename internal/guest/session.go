package guest

import (
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A session is what the command of a [guestapi.Session] has on top of any other.
type session struct {
	stdout *os.File // nil unless the command is a transfer
	// sent is closed when stdout has been passed on.
	sent chan struct{}
	// claimed is closed once the client has come, or has been given up.
	claimed chan struct{}
	claim   sync.Once
	// left is closed once the client has gone.
	left  chan struct{}
	leave sync.Once
}

func newSession() *session {
	return &session{sent: make(chan struct{}), claimed: make(chan struct{}), left: make(chan struct{})}
}

// divertStdout adds a stdout to child that only the client can read. It returns an empty pipe for the log.
func (s *session) divertStdout(child *descriptors) (int, error) {
	fd, err := child.addPipe(writeEnd)
	if err != nil {
		return -1, err
	}
	s.stdout = os.NewFile(uintptr(fd), "stdout")
	var unused descriptors
	defer unused.close()
	return unused.addPipe(writeEnd)
}

func (s *session) closeStdout() {
	if s != nil {
		s.stdout.Close()
	}
}

// commandExited returns once the guest may forget the command.
func (s *session) commandExited() {
	if s != nil {
		<-s.claimed
	}
}

// clientLeft returns nil, which is never ready, for a command that has no session.
func (s *session) clientLeft() <-chan struct{} {
	if s == nil {
		return nil
	}
	return s.left
}

// expectClient holds the output back for the client. Call it before the pump starts.
func (p *process) expectClient() {
	p.log.pace(expectedReader, 0)
	time.AfterFunc(readerTimeout, func() {
		p.session.claim.Do(func() {
			close(p.session.claimed)
			p.session.closeStdout()
			p.hangUp()
		})
	})
}

func (g *guest) findSession(id string) (*process, error) {
	p := g.processes.find(id)
	if p == nil || p.session == nil {
		return nil, errNoProcess
	}
	return p, nil
}

// joinPipes joins a call's connection to a command's stdin, and to a transfer's stdout.
func (g *guest) joinPipes(conn *guestapi.Conn, id string) error {
	p, err := g.findSession(id)
	if err != nil {
		return err
	}
	defer p.session.closeStdout()
	if err := conn.Send(guestapi.Reply{}); err != nil {
		return err
	}
	client := conn.Stream()
	if p.session.stdout != nil {
		go p.session.sendStdout(client)
	}
	_, _ = io.Copy(patientInput{p.stdin}, client) // the command may close its stdin early
	if !p.stdin.terminal {
		p.stdin.close()
	}
	_, _ = io.Copy(io.Discard, client) // or the client would wait for room to send
	if p.session.stdout != nil {
		<-p.session.sent
	}
	return errTunnelled
}

func (s *session) sendStdout(client duplex.Conn) {
	defer close(s.sent)
	defer s.stdout.Close() // so that a command whose client has left gets SIGPIPE
	if _, err := io.Copy(client, s.stdout); err == nil {
		_ = client.CloseWrite() // the client may have left
	}
}

// patientInput writes all of its bytes, however long the command takes to read them.
type patientInput struct{ *input }

func (in patientInput) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		n, err = in.write(&guestapi.Stdin{Data: data[written:]})
		written += n
	}
	return written, err
}

// tether paces a command by its client's cursors, and hangs it up when the connection ends.
func (g *guest) tether(conn *guestapi.Conn, id string) error {
	p, err := g.findSession(id)
	if err != nil {
		return err
	}
	p.session.claim.Do(func() { close(p.session.claimed) })
	defer p.hangUp()
	return p.log.followCursors(conn, expectedReader)
}

// hangUp does what a dropped line does. Unlike a kill, it spares what has left the command's process group,
// such as tmux, and what ignores SIGHUP.
func (p *process) hangUp() {
	p.log.stopPacing(expectedReader)
	p.session.leave.Do(func() { close(p.session.left) })
	if p.pid == 0 || p.gone.Load() {
		return
	}
	_ = syscall.Kill(-p.pid, syscall.SIGHUP) // it may have just exited
	_ = syscall.Kill(-p.pid, syscall.SIGCONT)
	if p.stdin.terminal {
		// The kernel hangs a terminal up when the last descriptor of its master is closed.
		p.stdin.close()
		p.output.closeStdout()
	}
}
