package e2b

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

type processReply struct {
	Event processEvent `json:"event"`
}

// A processEvent has exactly one field set.
type processEvent struct {
	Start *processStart `json:"start,omitempty"`
	// Data has one key, stdout, stderr or pty, and its bytes in base64.
	Data      map[string]string `json:"data,omitempty"`
	End       *processEnd       `json:"end,omitempty"`
	Keepalive *nothing          `json:"keepalive,omitempty"`
}

type processStart struct {
	PID int `json:"pid"`
}

type processEnd struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

// follow sends a process's start, its output from a cursor on, and its end.
func (v *visit) follow(ctx context.Context, p api.Process, cursor int64, send func(*processReply) error) error {
	if err := send(&processReply{processEvent{Start: &processStart{p.PID}}}); err != nil {
		return err
	}
	var outcome api.Outcome
	first := true
	call := v.streaming(stream{event: func(name string, data any) error {
		out, _ := data.(api.Output)
		defer func() { first, outcome = false, out.Outcome }()
		if name == "" && out.Running && !first {
			return cmp.Or(v.checkNotPaused(), send(&processReply{processEvent{Keepalive: &nothing{}}}))
		}
		for _, chunk := range out.Chunks {
			if p.PTY {
				chunk.Stream = "pty"
			}
			if err := send(&processReply{processEvent{Data: map[string]string{chunk.Stream: chunk.Data}}}); err != nil {
				return err
			}
		}
		return nil
	}})
	query := api.StreamQuery{Cursor: cursor, Encoding: api.Base64, Paced: api.Paced{Hold: true}}
	if _, err := op.Invoke[struct{}](ctx, call, "stream_process", api.StreamProcessRequest{InProcess: v.in(p), StreamQuery: query}); err != nil {
		return err
	}
	end, err := endOf(outcome)
	if err != nil {
		return err
	}
	return send(&processReply{processEvent{End: end}})
}

// endOf words an ending as Go's os package does, which is what envd sends.
func endOf(o api.Outcome) (*processEnd, error) {
	end := &processEnd{ExitCode: -1, Status: "signal: killed"}
	switch signal := unix.SignalNum("SIG" + o.Signal); {
	case o.Reason == api.ReasonTimeout:
		return nil, connect.NewError(connect.CodeDeadlineExceeded, context.DeadlineExceeded)
	case o.Reason == api.ReasonSandboxEnded || o.Reason == api.ReasonLost:
		return nil, connect.NewError(connect.CodeUnavailable, errNotRunning)
	case o.ExitCode != nil:
		end = &processEnd{ExitCode: *o.ExitCode, Exited: true, Status: "exit status " + strconv.Itoa(*o.ExitCode)}
	case signal != 0:
		end.Status = "signal: " + signal.String()
	}
	if end.ExitCode != 0 {
		end.Error = end.Status
		if o.LimitReached != "" {
			end.Error += fmt.Sprintf(" (the sandbox reached its limit %s)", o.LimitReached)
		}
	}
	return end, nil
}

// checkNotPaused ends a stream that would otherwise stay silent for as long as the sandbox is paused.
func (v *visit) checkNotPaused() error {
	if record, _ := v.Sandboxes.Live(v.SandboxID); record.State == api.StatePaused {
		return api.Errorf(api.Conflict, "the sandbox is paused")
	}
	return nil
}
