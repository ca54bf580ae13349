package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

const relayedMiB = 1024

// relay sets a connection from a sandbox to this process against one from outside, in each direction.
func (b *bench) relay(ctx context.Context) error {
	s, err := b.server()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	source, sourceErr := listen(ctx, sendAll)
	sink, sinkErr := listen(ctx, func(conn net.Conn) {
		// The bare Writer keeps Discard from choosing its own, small buffer.
		n, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, io.LimitReader(conn, relayedMiB<<20), make([]byte, 1<<20))
		fmt.Fprint(conn, n, " bytes")
	})
	policy := api.Network{AllowHosts: []string{egress.HostAlias, "127.0.0.1:" + source, "127.0.0.1:" + sink}}
	_, err = s.admin.SetNetwork(ctx, api.SetNetworkRequest{InProject: project, Network: policy})
	if err = errors.Join(sourceErr, sinkErr, err); err != nil {
		return err
	}
	sandbox, err := s.CreateSandbox(ctx, api.CreateSandboxRequest{TimeoutS: 3600, Reach: api.Reach{Network: new(true)}})
	if err != nil {
		return err
	}
	var rows []comparison
	for _, direction := range [][2]string{
		{"in", receiveAll(source)},
		{"out", fmt.Sprintf("exec 3<>/dev/tcp/$HOST/%s; dd bs=1M count=%d status=none </dev/zero >&3; cat <&3", sink, relayedMiB)},
	} {
		relayed := s.relayed("1 GiB "+direction[0]+", through the relay", sandbox, direction[1])
		direct := &measure{name: "the same on loopback", run: func(ctx context.Context) error {
			output, err := exec.CommandContext(ctx, "bash", "-c", "LC_ALL=C HOST=127.0.0.1; "+direction[1]).Output()
			return errors.Join(err, arrivedWhole(string(output)))
		}}
		rows = append(rows, comparison{relayed, direct, 2})
	}
	return b.compare(ctx, 20, rows...)
}

func sendAll(conn net.Conn) {
	for block, sent := make([]byte, 1<<20), 0; sent < relayedMiB; sent++ {
		_, _ = conn.Write(block) // the client counts
	}
}

func receiveAll(port string) string { return "dd bs=1M of=/dev/null </dev/tcp/$HOST/" + port + " 2>&1" }

// relayed measures a script that connects to $HOST, and prints how many bytes have arrived.
func (s *server) relayed(name string, sandbox api.Sandbox, script string) *measure {
	return &measure{name: name, run: func(ctx context.Context) error {
		command := api.Command{Cmd: script, Env: map[string]string{"HOST": egress.HostAlias}}
		result, err := s.Exec(ctx, api.ExecRequest{InSandbox: api.InSandbox{SandboxID: sandbox.SandboxID}, Command: command, TimeoutS: 600})
		return errors.Join(err, arrivedWhole(result.Stdout))
	}}
}

func arrivedWhole(report string) error {
	if !strings.Contains(report, fmt.Sprint(relayedMiB<<20, " ")) {
		return fmt.Errorf("not all bytes arrived: %q", report)
	}
	return nil
}

// listen serves one connection after another until ctx ends, and returns its port.
func listen(ctx context.Context, serve func(net.Conn)) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serve(conn)
			conn.Close()
		}
	}()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}
