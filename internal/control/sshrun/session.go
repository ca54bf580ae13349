package sshrun

import (
	"errors"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// A host can report the exit before the last output. A child that lives on keeps
// the channel open for good, so output is awaited only while it keeps coming.
const (
	outputPause   = 500 * time.Millisecond
	outputTimeout = 30 * time.Second
)

// A session is a command's channel. The library's own would wait for the channel to close.
type session struct {
	ssh.Channel
	requests <-chan *ssh.Request
	copying  sync.WaitGroup
	printed  chan struct{}
}

func startSession(client *ssh.Client, script string, stdout, stderr io.Writer) (*session, error) {
	channel, requests, err := client.OpenChannel("session", nil)
	if err != nil {
		return nil, err
	}
	if taken, err := channel.SendRequest("exec", true, ssh.Marshal(struct{ Command string }{script})); !taken {
		return nil, errors.Join(errors.New("refused"), err)
	}
	_ = channel.CloseWrite() // the command may be over
	s := &session{Channel: channel, requests: requests, printed: make(chan struct{}, 1)}
	s.copying.Go(func() { s.copy(stdout, channel) })
	s.copying.Go(func() { s.copy(stderr, channel.Stderr()) })
	return s, nil
}

func (s *session) copy(to io.Writer, from io.Reader) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		_, _ = to.Write(buffer[:n]) // a log takes everything
		select {
		case s.printed <- struct{}{}:
		default:
		}
	}
}

// signal can block on a host that has stalled.
func (s *session) signal(signal syscall.Signal) {
	name := strings.TrimPrefix(unix.SignalName(signal), "SIG")
	_, _ = s.SendRequest("signal", false, ssh.Marshal(struct{ Name string }{name})) // the command may be over
}

// awaitExit returns how the host says that the command has ended, or else that it is lost.
func (s *session) awaitExit() outlog.Ending {
	defer func() { go ssh.DiscardRequests(s.requests) }()
	for request := range s.requests {
		var exit struct{ Status uint32 }
		var death struct {
			Signal string
			Rest   []byte `ssh:"rest"`
		}
		switch {
		case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &exit) == nil:
			return outlog.Ending{Reason: api.ReasonExited, ExitCode: int(exit.Status & 0xff)}
		case request.Type == "exit-signal" && ssh.Unmarshal(request.Payload, &death) == nil:
			return outlog.Ending{Reason: api.ReasonSignaled, Signal: unix.SignalNum("SIG" + death.Signal)}
		}
		_ = request.Reply(false, nil)
	}
	return outlog.Ending{Reason: api.ReasonLost}
}

// finish hangs up once the last output is there, and returns when that is written.
func (s *session) finish(hangUp func()) {
	copied := make(chan struct{})
	go func() {
		s.copying.Wait()
		close(copied)
	}()
	defer time.AfterFunc(outputTimeout, hangUp).Stop()
	for {
		select {
		case <-copied:
			return
		case <-s.printed:
		case <-time.After(outputPause):
			hangUp()
		}
	}
}
