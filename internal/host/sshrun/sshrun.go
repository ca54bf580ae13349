// Package sshrun runs one command on another machine over SSH, from the server
// itself, so that the key is never near a sandbox.
package sshrun

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/outlog"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

const (
	loginPatience = 30 * time.Second
	// hangUpAfter is how long a host has to report a command's death after KILL.
	hangUpAfter = 500 * time.Millisecond
)

// A Login is all that it takes to reach a host.
type Login struct {
	Address, User string
	HostKeys      HostKeys
	Key           ssh.Signer
}

// A Command is a script for a host's shell.
type Command struct {
	Login
	Script  string
	Timeout time.Duration
}

// A run is one command on its way. Only the goroutine in Run changes it.
type run struct {
	hangUp  context.CancelFunc
	session *ssh.Session // nil until the command has started
	cause   api.Reason   // why we are ending it
	sent    syscall.Signal
}

// Run returns when the command has ended and printed all that it will. It passes
// signals on, and for signal 0 ends the command. An error means that it did not start.
func (c Command) Run(stdout, stderr io.Writer, signals <-chan syscall.Signal) (outlog.Ending, error) {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	started, ended := make(chan *ssh.Session), make(chan error)
	go func() {
		session, err := c.start(ctx, stdout, stderr)
		if err == nil {
			started <- session
			err = session.Wait()
		}
		ended <- err
	}()
	r, deadline := &run{hangUp: hangUp}, time.After(c.Timeout)
	for {
		select {
		case r.session = <-started:
		case <-deadline:
			r.end(api.ReasonTimeout)
		case signal := <-signals:
			if signal == 0 || signal == syscall.SIGKILL || r.session == nil {
				r.end(api.ReasonKilled)
			} else {
				r.sent = signal
				go send(r.session, signal)
			}
		case err := <-ended:
			return r.ending(err)
		}
	}
}

func (c Command) start(ctx context.Context, stdout, stderr io.Writer) (*ssh.Session, error) {
	conn, err := (&net.Dialer{Timeout: loginPatience}).DialContext(ctx, "tcp", c.Address)
	if err != nil {
		return nil, api.Errorf(api.Unavailable, "cannot reach the host: %v; try again, or have an operator check its address", err)
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	defer time.AfterFunc(loginPatience, func() { conn.Close() }).Stop()
	secured, channels, requests, err := ssh.NewClientConn(conn, c.Address, &ssh.ClientConfig{
		User: c.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(c.Key)}, HostKeyAlgorithms: c.HostKeys.algorithms(), HostKeyCallback: c.checkHostKey,
	})
	if mismatch, ok := errors.AsType[*api.Error](err); ok {
		return nil, mismatch
	} else if err != nil {
		return nil, api.Errorf(api.Unavailable, "cannot log in to the host: %.500v; an operator must check its user, host key and secret", err)
	}
	session, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err == nil {
		session.Stdout, session.Stderr = stdout, stderr
		err = session.Start(c.Script)
	}
	if err != nil {
		return nil, api.Errorf(api.Unavailable, "the host took the login but not the command; an operator must check that its user may run commands")
	}
	return session, nil
}

func (c Command) checkHostKey(_ string, _ net.Addr, key ssh.PublicKey) error {
	if c.HostKeys.has(key) {
		return nil
	}
	return api.Errorf(api.PermissionDenied, "the host key, %s, is not the pinned one, so nothing was sent; if the host has really changed, an operator must declare it again", ssh.FingerprintSHA256(key))
}

// end asks the host to end the command, and hangs up if it does not.
func (r *run) end(cause api.Reason) {
	if r.cause != "" {
		return
	}
	if r.cause = cause; r.session == nil {
		r.hangUp()
		return
	}
	session := r.session
	go send(session, syscall.SIGTERM)
	time.AfterFunc(wire.KillGrace, func() { send(session, syscall.SIGKILL) })
	time.AfterFunc(wire.KillGrace+hangUpAfter, r.hangUp)
}

// send can block on a host that has stalled.
func send(session *ssh.Session, signal syscall.Signal) {
	_ = session.Signal(ssh.Signal(strings.TrimPrefix(unix.SignalName(signal), "SIG"))) // the command may be over
}

func (r *run) ending(err error) (outlog.Ending, error) {
	exit, told := errors.AsType[*ssh.ExitError](err)
	switch {
	case r.cause != "":
		return outlog.Ending{Reason: r.cause}, nil
	case r.session == nil:
		return outlog.Ending{}, err
	case err == nil:
		return outlog.Ending{Reason: api.ReasonExited}, nil
	case !told:
		return outlog.Ending{Reason: api.ReasonLost}, nil
	case exit.Signal() == "":
		return outlog.Ending{Reason: api.ReasonExited, ExitCode: exit.ExitStatus() & 0xff}, nil
	}
	ending := outlog.Ending{Reason: api.ReasonSignaled, Signal: unix.SignalNum("SIG" + exit.Signal())}
	if r.sent != 0 && ending.Signal == r.sent {
		ending.Reason = api.ReasonKilled
	}
	return ending, nil
}
