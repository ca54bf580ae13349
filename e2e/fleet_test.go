package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A fleet is the servers of one database.
type fleet struct {
	database testenv.Database
	key      string
	first    *node
}

// A node is a server with a line to the database that can be cut.
type node struct {
	*server
	name string
	*cable
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	return &fleet{database: testenv.NewDatabase(t), key: base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))}
}

// noRoom makes a node send all new work to others.
var noRoom = []string{"--min-free-disk", "900TiB"}

// add starts a node. Its client has the token of the first.
func (f *fleet) add(t *testing.T, name string, flags ...string) *node {
	t.Helper()
	n := f.enlist(t, newServer(t, ownMode(), flags...), name)
	if n.start(t); f.first == nil {
		f.first = n
	}
	n.Token = f.first.Token
	return n
}

// enlist makes a server that does not run one of the fleet.
func (f *fleet) enlist(t *testing.T, s *server, name string) *node {
	n := &node{s, name, newCable(t, f.database.Socket)}
	s.prepare = func(command *exec.Cmd) {
		command.Env = append(command.Env, "SUBLET_NODE_NAME="+name, "SUBLET_MASTER_KEY="+f.key, "SUBLET_SPARES=1",
			fmt.Sprintf("SUBLET_DATABASE_URL=postgres://sublet:a-dummy-password@%s/%s?sslmode=disable", n.listener.Addr(), f.database.Name))
	}
	// The cable must outlast the server, which ends its sandboxes by way of the database.
	t.Cleanup(func() {
		n.mend()
		s.destroy()
	})
	return n
}

// as returns a node as the holder of another node's token sees it.
func (n *node) as(holder *server) *server {
	seen, c := *n.server, *n.Client
	c.Token, seen.Client, seen.project = holder.Token, &c, holder.project
	return &seen
}

// awaitState returns when this node's list has another in a state.
func (n *node) awaitState(t *testing.T, other *node, want api.NodeState) {
	t.Helper()
	eventually(t, other.name+" is "+string(want), func() bool {
		list, _ := n.admin(t).ListNodes(t.Context())
		return slices.ContainsFunc(list.Data, func(listed api.Node) bool { return listed.Name == other.name && listed.State == want })
	})
}

// via returns the same sandbox by way of another node.
func (b box) via(n *node) box {
	b.server = n.as(b.server)
	return b
}

// A cable leads from a port on loopback to a socket.
type cable struct {
	listener net.Listener

	mu     sync.Mutex
	socket string
	isCut  bool
	conns  []net.Conn
	// lastWord, unless empty, marks the transaction at whose commit the cable is cut.
	lastWord string
}

func newCable(t *testing.T, socket string) *cable {
	c := &cable{listener: must(net.Listen("tcp", "127.0.0.1:0"))(t), socket: socket}
	t.Cleanup(func() { c.listener.Close() })
	go func() {
		for near, err := c.listener.Accept(); err == nil; near, err = c.listener.Accept() {
			go c.carry(near)
		}
	}()
	return c
}

func (c *cable) carry(near net.Conn) {
	defer near.Close()
	c.mu.Lock()
	socket := c.socket
	c.mu.Unlock()
	far, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	defer far.Close()
	c.mu.Lock()
	if c.conns = append(c.conns, near); c.isCut {
		near.Close()
	}
	c.mu.Unlock()
	go func() { _, _ = io.Copy(near, far) }()
	var sent []byte
	for buffer := make([]byte, 64<<10); ; {
		n, err := near.Read(buffer)
		if err != nil {
			return
		}
		c.mu.Lock()
		word := c.lastWord
		c.mu.Unlock()
		if word != "" {
			sent = append(sent, buffer[:n]...)
		}
		if bytes.Contains(sent, []byte(word)) && word != "" && bytes.Contains(buffer[:n], []byte("COMMIT")) {
			c.cut()
		}
		_, _ = far.Write(buffer[:n]) // if the database has hung up, its client learns by the other direction
	}
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.isCut, c.conns, c.lastWord = true, nil, ""
}

// cutAtCommit lets the commit of the transaction that has a word through, and not its answer.
func (c *cable) cutAtCommit(word string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastWord = word
}

// leadTo sends new connections to another socket, and leaves those that are open.
func (c *cable) leadTo(socket string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.socket = socket
}

// connections counts those since the last cut.
func (c *cable) connections() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.conns)
}

func (c *cable) mend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCut = false
}
