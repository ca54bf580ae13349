package client_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestCallsAndStreamsOutlastACrash(t *testing.T) {
	testenv.NeedPrograms(t, "bwrap")
	t.Parallel()
	s := newServer("crashing")
	t.Cleanup(s.destroy)
	is(t, s.start(), nil)
	c := must(client.New(s.url, s.token))(t)
	in := rent(t, c)

	const awaitGo = "until [ -e go ]; do sleep 0.02; done; "
	executed := make(chan string, 1)
	go func() {
		result, err := c.Exec(t.Context(), api.ExecRequest{InSandbox: in, Command: api.Command{Cmd: "echo ran >>runs; " + awaitGo + "cat runs"}})
		executed <- fmt.Sprint(result.Stdout, err)
	}()
	p := start(t, c, in, "until [ -e runs ]; do sleep 0.02; done; seq 30000; "+awaitGo+"seq 30001 60000")

	var got, want strings.Builder
	restarted := make(chan error, 1)
	outcome := must(c.FollowProcess(t.Context(), api.StreamProcessRequest{InProcess: p}, func(out api.Output) error {
		if got.Len() == 0 {
			s.kill()
			go func() { restarted <- s.start() }()
			must(c.MakeFolder(t.Context(), api.AtPath{InSandbox: in, Path: "go"}))(t)
		}
		for _, chunk := range out.Chunks {
			got.WriteString(chunk.Data)
		}
		return nil
	}))(t)
	for i := range 60000 {
		fmt.Fprintln(&want, i+1)
	}
	is(t, <-restarted, nil)
	equal(t, "the output", got.String(), want.String())
	equal(t, "the end", outcome.Reason, api.ReasonExited)
	equal(t, "the command that was under way", <-executed, "ran\n<nil>")
}

func TestAHoleInTheOutputIsAnError(t *testing.T) {
	c := connect(t)
	in := rent(t, c)
	ran := must(c.Exec(t.Context(), api.ExecRequest{InSandbox: in, Command: api.Command{Cmd: "yes | head -c 3000000"}, Bounded: api.Bounded{MaxBytes: 1}}))(t)
	p := api.InProcess{InSandbox: in, ProcessID: ran.ProcessID}
	outcome, err := c.CopyProcessOutput(t.Context(), p, nil, nil)
	is(t, err, client.ErrOutputDropped)
	equal(t, "the end", outcome.Reason, api.ReasonExited)

	raw := must(c.RawProcessOutput(t.Context(), api.RawProcessRequest{InProcess: p}))(t)
	defer raw.Close()
	is(t, errorOf(io.Copy(io.Discard, raw)), client.ErrOutputDropped)
}

func TestAReceiversErrorIsNeverRetried(t *testing.T) {
	c, calls := connect(t), 0
	_, err := c.FollowProcess(t.Context(), api.StreamProcessRequest{InProcess: start(t, c, rent(t, c), "echo up")}, func(api.Output) error {
		calls++
		return client.ErrUnreachable // as from a call of its own
	})
	is(t, err, client.ErrUnreachable)
	equal(t, "calls", calls, 1)
}
