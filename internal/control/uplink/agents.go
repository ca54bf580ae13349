package uplink

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/net/netutil"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/node/network/sshagent"
)

const (
	maxAgents = 64 // in a sandbox at once
	// maxAgentConnections bounds those of one agent. More wait.
	maxAgentConnections = 16
)

// A Borrower is the command, or the sandbox as a whole, for whose life an agent lasts.
type Borrower struct {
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
func (l *Link) startAgent(ctx context.Context, secret string, to Borrower) (string, error) {
	if len(l.ledger().Agents) >= maxAgents {
		return "", api.Errorf(api.QuotaExceeded, "the sandbox has the %d SSH agents that it may have at once; end some of their commands", maxAgents)
	}
	reply, err := l.jail.CallForFiles(ctx, guestapi.Request{Listen: cmp.Or(to.User, guestapi.UserName)}, 1)
	if err != nil {
		return "", err
	}
	defer guestapi.CloseAll(reply.Files)
	if len(reply.Names) != 1 {
		return "", errors.New("the guest did not name the agent's socket")
	}
	path, a := reply.Names[0], agent{secret, to.ProcessID}
	if err = l.amend(func(lent ledger) { lent.Agents[path] = a }); err == nil {
		err = l.serveAgent(path, a, reply, to.Done)
	}
	if err != nil {
		l.dropAgent(path)
	}
	return path, err
}

// ResumeAgents serves the agents that an earlier server started. Done gives the
// end of a borrower by its process id, or nil if that is past.
func (l *Link) ResumeAgents(ctx context.Context, done func(processID string) <-chan struct{}) {
	for path, a := range l.ledger().Agents {
		l.takeOver("cannot take over an SSH agent", func() error {
			end := done(a.ProcessID)
			if end == nil {
				l.dropAgent(path)
				return nil
			}
			reply, err := l.jail.CallForFiles(ctx, guestapi.Request{Fetch: path}, 1)
			if err != nil {
				return err
			}
			defer guestapi.CloseAll(reply.Files)
			return l.serveAgent(path, a, reply, end)
		})
	}
}

func (l *Link) serveAgent(path string, a agent, passed guestapi.Reply, done <-chan struct{}) error {
	socket, err := jail.Socket[*net.UnixListener](net.FileListener(passed.Files[0]))
	if err != nil {
		return err
	}
	listener := netutil.LimitListener(socket, maxAgentConnections)
	life, end := context.WithCancel(context.Background())
	go func() {
		<-done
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
				return l.service.Gate.AgentKey(context.Background(), l.subject.ProjectID, a.Secret)
			}
		},
		Approve: func(purpose string) error {
			return l.record(api.Event{
				Kind: api.KindSecretSign, Outcome: api.OutcomeOK, ProcessID: a.ProcessID, Secret: a.Secret, Arguments: map[string]string{"for": purpose},
			})
		},
	}
}

// dropAgent tidies up after an agent. Its errors mean that the sandbox has ended, and with it the need.
func (l *Link) dropAgent(path string) {
	if _, err := l.jail.Call(context.Background(), guestapi.Request{Unlisten: path}); err == nil {
		_ = l.amend(func(lent ledger) { delete(lent.Agents, path) })
	}
}
