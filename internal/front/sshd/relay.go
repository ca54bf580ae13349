package sshd

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/url"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/store"
)

// relayTimeout bounds the connection to another node, with its handshake.
const relayTimeout = 10 * time.Second

// Relay has the sandbox's node serve the connection. A client names its sandbox only after the key exchange, so the
// bytes cannot be passed on as they are. This node logs in to the other with the same ticket, and copies each channel.
func (d *directClient) Relay(to *cluster.Peer) error {
	if d.fromNode {
		return store.ErrRaced
	}
	ctx, done := context.WithCancel(context.Background())
	defer done()
	node, err := d.logInTo(to)
	if err != nil {
		slog.Warn("cannot pass an SSH connection on", "node", to.Name, "url", to.URL, "error", err)
		return api.Errorf(api.Unavailable, "the sandbox's node, %s, cannot be reached; try again", to.Name)
	}
	defer node.Close()
	go keepAlive(node)
	// The last words of a channel, such as its exit status, must reach the client before the connection's end.
	var copying sync.RWMutex
	go func() {
		_ = node.Wait() // it says only why
		giveUp := time.AfterFunc(relayTimeout, func() { d.Close() })
		defer giveUp.Stop()
		copying.Lock()
		defer copying.Unlock()
		d.Close()
	}()
	d.server.eachChannel(ctx, d.holder, d.client, func(channel ssh.NewChannel) error {
		copying.RLock()
		defer copying.RUnlock()
		relayChannel(channel, node)
		return nil
	})
	return nil
}

func (d *directClient) logInTo(peer *cluster.Peer) (*ssh.Client, error) {
	target, err := url.Parse(peer.URL)
	if err != nil {
		return nil, err
	}
	conn, err := net.DialTimeout("tcp", target.Host, relayTimeout)
	if err != nil {
		return nil, err
	}
	timeout := time.AfterFunc(relayTimeout, func() { conn.Close() })
	defer timeout.Stop()
	keys := d.server.SSHAccess.Keys
	established, channels, requests, err := ssh.NewClientConn(conn, target.Host, &ssh.ClientConfig{
		User:            keys.Sign(d.ticket, keys.Node.PublicKey()),
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(keys.Node)},
		HostKeyCallback: ssh.FixedHostKey(keys.Host.PublicKey()),
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(established, channels, requests), nil
}

// relayChannel copies a client's channel to a new one on the node, until both are closed.
func relayChannel(offered ssh.NewChannel, node ssh.Conn) {
	far, farRequests, err := node.OpenChannel(offered.ChannelType(), offered.ExtraData())
	if refusal, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		_ = offered.Reject(refusal.Reason, refusal.Message) // the client may have left
		return
	} else if err != nil {
		reject(offered, api.Errorf(api.Unavailable, "the connection to the sandbox's node broke; connect again"))
		return
	}
	near, nearRequests, err := offered.Accept()
	if err != nil {
		far.Close()
		return
	}
	var answering sync.Mutex
	var directions sync.WaitGroup
	directions.Go(func() {
		sent := copyStreams(far, near)
		passRequests(far, nearRequests, &answering)
		// A command that does not read its input would keep that from ever being sent.
		select {
		case <-sent:
		case <-time.After(time.Second):
		}
		far.Close()
	})
	received := copyStreams(near, far)
	passRequests(near, farRequests, new(sync.Mutex))
	<-received
	answering.Lock() // a short command can end before the client has been told that it started
	near.Close()
	answering.Unlock()
	directions.Wait()
}

// copyStreams copies data and stderr in the background, and then sends EOF and closes the channel that it returns.
func copyStreams(to, from ssh.Channel) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		var stderr sync.WaitGroup
		stderr.Go(func() { _, _ = io.Copy(to.Stderr(), from.Stderr()) })
		_, _ = io.Copy(to, from) // an error means that a side has closed, which its requests show too
		stderr.Wait()
		_ = to.CloseWrite()
	}()
	return done
}

// passRequests returns when the requests' channel is closed. It holds answering until each has its reply.
func passRequests(to ssh.Channel, requests <-chan *ssh.Request, answering *sync.Mutex) {
	for request := range requests {
		answering.Lock()
		granted, _ := to.SendRequest(request.Type, request.WantReply, request.Payload) // an error is a refusal
		_ = request.Reply(granted, nil)
		answering.Unlock()
	}
}
