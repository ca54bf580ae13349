package network

import (
	"cmp"
	"context"
	"net"
	"os"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/net/netutil"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/sshagent"
)

const (
	maxAgents = 64 // in a sandbox at once
	// maxAgentConnections bounds those of one agent. More wait.
	maxAgentConnections = 16
)

// An AgentOwner is the command, or the sandbox as a whole, for whose life an agent lasts.
type AgentOwner struct {
	// ProcessID is empty for a job or a sandbox.
	ProcessID string
	User      string
	Done      <-chan struct{}
}

type agent struct {
	Secret    string `json:"secret"`
	ProcessID string `json:"process_id"`
}

// startAgent returns the path of a new agent's socket.
func (l *Link) startAgent(ctx context.Context, secret string, owner AgentOwner) (string, error) {
	// A sandbox that has been restored has the agent of its env already.
	for path, inherited := range l.StandIns().Agents {
		if owner.ProcessID == "" && inherited == (agent{Secret: secret}) {
			return path, nil
		}
	}
	if len(l.StandIns().Agents) >= maxAgents {
		return "", api.Errorf(api.QuotaExceeded,
			"the sandbox has the %d SSH agents that it may have at once; end some of their commands", maxAgents)
	}
	path, socket, err := l.sandbox.Guest.ListenAs(ctx, cmp.Or(owner.User, guestapi.UserName))
	if err != nil {
		return "", err
	}
	defer socket.Close()
	a := agent{secret, owner.ProcessID}
	err = l.changeStandIns(func(list StandIns) { list.Agents[path] = a })
	if err == nil {
		err = l.serveAgent(path, a, socket, owner.Done)
	}
	if err != nil {
		l.dropAgent(path)
	}
	return path, err
}

// ResumeAgents serves the agents that an earlier server started, or that were inherited. Done gives the
// end of an owner by its process id, or nil if that is past.
func (l *Link) ResumeAgents(ctx context.Context, done func(processID string) <-chan struct{}) {
	for path, a := range l.StandIns().Agents {
		l.takeOver("cannot take over an SSH agent", func() error {
			if _, served := l.served.Load(path); served {
				return nil
			}
			end := done(a.ProcessID)
			if end == nil {
				l.dropAgent(path)
				return nil
			}
			sockets, err := l.sandbox.Guest.FetchSockets(ctx, path, 1)
			if err != nil {
				return err
			}
			defer sockets[0].Close()
			return l.serveAgent(path, a, sockets[0], end)
		})
	}
}

func (l *Link) serveAgent(path string, a agent, file *os.File, done <-chan struct{}) error {
	socket, err := egress.Socket[*net.UnixListener](net.FileListener(file))
	if err != nil {
		return err
	}
	listener := netutil.LimitListener(socket, maxAgentConnections)
	life, end := context.WithCancel(context.Background())
	l.served.Store(path, true)
	go func() {
		defer l.served.Delete(path)
		select {
		case <-done:
		case <-l.sandbox.Guest.Gone(): // its owner may live on in an image
		}
		end()
		listener.Close()
		l.dropAgent(path)
	}()
	go func() {
		for answers := l.agentFor(a, done); life.Err() == nil; {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(50 * time.Millisecond) // closed, or out of descriptors
				continue
			}
			go func() {
				defer context.AfterFunc(life, func() { conn.Close() })()
				answers.Serve(conn)
			}()
		}
	}()
	return nil
}

func (l *Link) agentFor(a agent, done <-chan struct{}) sshagent.Agent {
	return sshagent.Agent{
		Comment: api.AgentScheme + a.Secret,
		Key: func() (ssh.Signer, error) {
			select {
			case <-done: // a caller can learn of the end before the socket closes
				return nil, net.ErrClosed
			default:
				return l.controller.AgentKey(a.Secret)
			}
		},
		Approve: func(purpose string) error {
			return l.record(api.Event{
				Kind: api.KindSecretSign, Outcome: api.OutcomeOK, ProcessID: a.ProcessID,
				Secret: a.Secret, Arguments: map[string]string{"for": purpose},
			})
		},
	}
}

// dropAgent tidies up after an agent. Its errors mean that the sandbox has ended, and with it the need.
func (l *Link) dropAgent(path string) {
	if err := l.sandbox.Guest.Unlisten(context.Background(), path); err == nil {
		_ = l.changeStandIns(func(list StandIns) { delete(list.Agents, path) })
	}
}
