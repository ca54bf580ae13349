// Package sshrun runs one command on another machine over SSH, from the server
// itself, so that the key is never near a sandbox.
package sshrun

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

const (
	loginTimeout = 30 * time.Second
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
	session *session   // nil until the command has started
	cause   api.Reason // why we are ending it
	sent    syscall.Signal
}

// Run returns when the command has ended and printed all that it will. It passes
// signals on, and for signal 0 ends the command. An error means that it did not start.
func (c Command) Run(stdout, stderr io.Writer, signals <-chan syscall.Signal) (outlog.Ending, error) {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	started := make(chan *session)
	exited := make(chan outlog.Ending)
	failed := make(chan error)
	go func() {
		session, err := c.start(ctx, stdout, stderr)
		if err != nil {
			failed <- err
			return
		}
		started <- session
		exited <- session.awaitExit()
	}()
	r := &run{hangUp: hangUp}
	deadline := time.After(c.Timeout)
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
				go r.session.signal(signal)
			}
		case ending := <-exited:
			r.session.finish(hangUp)
			return r.explain(ending), nil
		case err := <-failed:
			if r.cause != "" {
				return outlog.Ending{Reason: r.cause}, nil
			}
			return outlog.Ending{}, err
		}
	}
}

func (c Command) start(ctx context.Context, stdout, stderr io.Writer) (*session, error) {
	conn, err := (&net.Dialer{Timeout: loginTimeout}).DialContext(ctx, "tcp", c.Address)
	if err != nil {
		return nil, api.Errorf(api.Unavailable,
			"cannot reach the host: %v; try again, or have an operator check its address", err)
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	defer time.AfterFunc(loginTimeout, func() { conn.Close() }).Stop()
	secured, channels, requests, err := ssh.NewClientConn(conn, c.Address, &ssh.ClientConfig{
		User: c.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(c.Key)},
		HostKeyAlgorithms: c.HostKeys.algorithms(), HostKeyCallback: c.checkHostKey,
	})
	if mismatch, ok := errors.AsType[*api.Error](err); ok {
		return nil, mismatch
	} else if err != nil {
		return nil, api.Errorf(api.Unavailable,
			"cannot log in to the host: %.500v; an operator must check its user, host key and secret", err)
	}
	session, err := startSession(ssh.NewClient(secured, channels, requests), c.Script, stdout, stderr)
	if err != nil {
		return nil, api.Errorf(api.Unavailable,
			"the host took the login but not the command; an operator must check that its user may run commands")
	}
	return session, nil
}

func (c Command) checkHostKey(_ string, _ net.Addr, key ssh.PublicKey) error {
	if c.HostKeys.has(key) {
		return nil
	}
	return api.Errorf(api.PermissionDenied, "the host key, %s, is not the pinned one, so nothing was sent; "+
		"if the host has really changed, an operator must declare it again", ssh.FingerprintSHA256(key))
}

// end asks the host to end the command, and hangs up if it does not.
func (r *run) end(cause api.Reason) {
	if r.cause != "" {
		return
	}
	r.cause = cause
	if r.session == nil {
		r.hangUp()
		return
	}
	session := r.session
	go session.signal(syscall.SIGTERM)
	time.AfterFunc(guestapi.KillGrace, func() { session.signal(syscall.SIGKILL) })
	time.AfterFunc(guestapi.KillGrace+hangUpAfter, r.hangUp)
}

// explain puts our own part in a command's end before what the host says.
func (r *run) explain(ending outlog.Ending) outlog.Ending {
	if r.cause != "" {
		return outlog.Ending{Reason: r.cause}
	}
	if r.sent != 0 && ending.Signal == r.sent {
		ending.Reason = api.ReasonKilled
	}
	return ending
}
