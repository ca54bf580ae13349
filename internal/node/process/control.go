package process

import (
	"context"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/text"
)

// signalWait is how long a reply waits to show the effect of a single signal.
const signalWait = 250 * time.Millisecond

// ParseSignal reads a signal's name, with or without SIG, or its number. "" is 0.
func ParseSignal(name string) (syscall.Signal, error) {
	if number, err := strconv.Atoi(name); err == nil && number >= 1 && number <= 64 {
		return syscall.Signal(number), nil
	}
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if signal == 0 && name != "" {
		return 0, api.Errorf(api.InvalidArgument,
			"signal is not the name of a signal; use one such as TERM, INT, HUP or KILL")
	}
	return signal, nil
}

// awaitStart waits until the command has started, and reports whether it ever did.
func (p *Process) awaitStart(ctx context.Context) bool {
	select {
	case <-p.started:
	case <-p.done:
	case <-ctx.Done():
	}
	return p.hasStarted()
}

func (p *Process) hasStarted() bool {
	select {
	case <-p.started:
		return true
	default:
		return false
	}
}

// Kill sends a signal to the command's tree. With signal 0 it ends the tree and
// returns when that is gone.
func (p *Process) Kill(ctx context.Context, signal syscall.Signal) error {
	if !p.awaitStart(ctx) {
		return ctx.Err()
	}
	if err := p.deliver(ctx, signal); err != nil {
		return err
	}
	if signal != 0 && signal != syscall.SIGKILL {
		p.Wait(ctx, signalWait)
	} else if !p.Wait(ctx, guestapi.KillGrace) {
		return guestclient.ErrStalled
	}
	return nil
}

func (p *Process) deliver(ctx context.Context, signal syscall.Signal) error {
	if p.guest.Load() == nil {
		select {
		case p.signals <- signal:
		case <-p.done:
		}
		if signal == 0 || signal == syscall.SIGKILL {
			p.Wait(ctx, guestapi.KillGrace) // as a guest would before it answers
		}
		return nil
	}
	if p.Ending().Reason == api.ReasonLost { // with an earlier guest, and in this one its marks may be another's
		return nil
	}
	state, _ := p.state() // without it, only leftovers escape
	err := p.guest.Load().Kill(ctx, guestapi.Kill{ID: p.ID, PID: state.PID, Signal: signal})
	if api.CodeOf(err) != api.SandboxEnded {
		return err
	}
	return nil
}

// Write writes to the command's standard input, and returns what it has printed since.
func (p *Process) Write(ctx context.Context, in api.Input) (written api.Written, err error) {
	data, err := text.Decode("data", in.Data, in.Encoding)
	if err != nil {
		return written, err
	}
	if in.Cursor == nil {
		in.Cursor = new(p.Size())
	}
	reading, err := newReading(p, api.OutputQuery{Cursor: *in.Cursor, Await: in.Await, Bounded: in.Bounded})
	if err != nil {
		return written, err
	}
	stdin := guestapi.Stdin{Data: data, Offset: in.InputOffset, Close: in.Close}
	if written.WrittenBytes, err = p.Send(ctx, stdin); err != nil {
		return written, err
	}
	written.Output, err = reading.run(ctx)
	if written.WrittenBytes < len(data) {
		written.Note = "The process took only written_bytes of data, and stdin was left open. " +
			"Send the rest once it has read more."
	}
	return written, err
}

// Send writes to the command's standard input, and returns how many bytes it has taken.
func (p *Process) Send(ctx context.Context, in guestapi.Stdin) (int, error) {
	queued, cancel := context.WithTimeout(ctx, guestapi.StdinTimeout)
	defer cancel()
	switch started := p.awaitStart(queued); {
	case p.Ending().Reason != "":
		return 0, api.Errorf(api.Conflict,
			"the process has ended, so its stdin is closed; read its output, or start it again")
	case !started:
		return 0, &api.Error{
			Code:       api.Unavailable,
			Message:    "the job is still queued; write to it once it runs",
			RetryAfter: 1,
		}
	case p.guest.Load() == nil:
		return 0, api.Errorf(api.Conflict, "a job on an SSH host has no stdin; put its input in the command")
	}
	in.ID = p.ID
	return p.guest.Load().WriteStdin(ctx, in)
}

// Resize changes the size of the terminal of a command in a sandbox.
func (p *Process) Resize(ctx context.Context, size api.TerminalSize) error {
	if !p.awaitStart(ctx) || p.guest.Load() == nil {
		return api.Errorf(api.Conflict, "the process does not run, so it has no terminal")
	}
	return p.guest.Load().Resize(ctx, guestapi.Resize{ID: p.ID, TerminalSize: size})
}
