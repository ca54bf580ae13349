package process

import (
	"cmp"
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const (
	// defaultWaitMS is below the minute after which many clients give up.
	defaultWaitMS = 50_000
	portInterval  = 50 * time.Millisecond
)

// waitsForEvent reports whether a query waits for something other than output.
func waitsForEvent(query api.OutputQuery) bool { return query.WaitForExit || query.WaitForPort != 0 }

func checkWait(query api.OutputQuery) error {
	if query.WaitForExit && query.WaitForPort != 0 || waitsForEvent(query) && query.WaitFor != "" {
		return api.Errorf(api.InvalidArgument, "give only one of wait_for, wait_for_exit and wait_for_port")
	}
	return nil
}

// awaitEvent returns when the command has ended or the port answers, as the query asks, or when the time is up.
func (r *reading) awaitEvent(ctx context.Context) (err error) {
	timeout := time.Duration(cmp.Or(r.query.WaitMS, defaultWaitMS)) * time.Millisecond
	if r.query.WaitForExit {
		r.process.Wait(ctx, timeout)
	} else {
		r.listening, err = r.process.awaitPort(ctx, uint16(r.query.WaitForPort), timeout)
	}
	return cmp.Or(ctx.Err(), err)
}

// awaitPort reports whether a port of the command's sandbox takes a connection within timeout. It gives up
// when the command fails, but not when it succeeds, since it may have left a daemon.
func (p *Process) awaitPort(ctx context.Context, port uint16, timeout time.Duration) (bool, error) {
	for deadline := time.Now().Add(timeout); ; {
		ending := p.Ending()
		if p.hasStarted() && p.guest.Load() == nil {
			return false, api.Errorf(api.InvalidArgument, "a job on an SSH host has no ports; leave wait_for_port out")
		} else if p.hasStarted() {
			conn, err := p.guest.Load().Dial(ctx, port)
			switch code := api.CodeOf(err); {
			case err == nil:
				conn.Close()
				return true, nil
			case code == api.SandboxEnded:
				return false, nil
			case code != api.Unavailable:
				return false, err
			}
		}
		leftNothing := ending.Reason != api.ReasonExited || ending.ExitCode != 0 || !p.hasStarted()
		if ending.Reason != "" && leftNothing || time.Now().After(deadline) {
			return false, nil
		}
		select {
		case <-time.After(portInterval):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// tellEvent adds to a reply what has come of the wait.
func (r *reading) tellEvent(out *api.Output) {
	if r.query.WaitForPort != 0 {
		out.Listening = &r.listening
	}
	switch {
	case out.Note != "":
	case r.query.WaitForExit && out.Running:
		out.Note = "It has not ended yet. To wait on, call again with this cursor."
	case r.query.WaitForPort != 0 && !r.listening && out.Running:
		out.Note = "Nothing takes connections on that port of localhost yet. To wait on, call again with this cursor."
	case out.More && !out.Running:
		out.Note = "There is more output. Read on from cursor, or pass tail_bytes for its end."
	}
}
