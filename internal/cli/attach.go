package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// An ending is what the CLI knows of how an attached command ended.
type ending struct {
	// Outcome is zero if the command did not start, or its end was not seen.
	api.Outcome
	// signaled says that the CLI got a signal and passed it on.
	signaled bool
	// typedInterrupt says that the user typed Ctrl-C on the command's terminal, and did not go on working there.
	typedInterrupt bool
}

// attach starts a command and makes it behave as if it ran here: it passes on
// stdin and signals, prints the output, and returns the exit status as an [exit].
func attach(ctx context.Context, withStdin bool, start func() (remote, error)) error {
	_, err := attachWith(ctx, start, func(ctx context.Context, command remote) (ending, error) {
		return showStreams(ctx, command, withStdin)
	})
	return err
}

// attachWith starts a command, and passes on signals while show follows it to its end.
// Its error is the exit status as an [exit], or else why there is none.
func attachWith(
	ctx context.Context, start func() (remote, error), show func(context.Context, remote) (ending, error),
) (ending, error) {
	// From before the start, so that an early Ctrl-C leaves nothing running. With
	// PIPE caught, a closed stdout is an error that we can act on.
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	command, err := start()
	if err != nil {
		return ending{}, err
	}
	following, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var signaled atomic.Bool
	go func() { giveUp(forwardSignals(ctx, command, signals, &signaled)) }()

	end, err := show(following, command)
	end.signaled = signaled.Load()
	if err == nil {
		return end, exitFor(end.Outcome)
	}
	if end.Reason == "" {
		_ = command.kill(ctx, api.Kill{}) // nobody is left to see its output
	}
	if errors.Is(err, syscall.EPIPE) {
		return end, &exit{status: statusSignal + int(syscall.SIGPIPE)}
	}
	return end, cmp.Or(context.Cause(following), err)
}

// showStreams passes on stdin, and prints a command's stdout and stderr until it ends.
func showStreams(ctx context.Context, command remote, withStdin bool) (ending, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if withStdin {
		go func() {
			if err := forwardInput(ctx, command); err != nil {
				giveUp(fmt.Errorf("passing on stdin: %w", err))
			}
		}()
	}
	out := printer{encoding: api.Base64}
	outcome, err := command.follow(ctx, api.StreamQuery{Encoding: api.Base64, Paced: api.Paced{Hold: true}}, out.print)
	if err != nil {
		return ending{}, cmp.Or(context.Cause(ctx), err)
	}
	warnBlocked(out.blocked)
	if out.dropped {
		err = &exit{status: statusOurs}
	}
	return ending{Outcome: outcome}, err
}

// hasStdin reports whether there can be anything to pass on.
func hasStdin() bool {
	stdin, _ := os.Stdin.Stat()
	null, _ := os.Stat(os.DevNull)
	return !os.SameFile(stdin, null)
}

func forwardSignals(ctx context.Context, command remote, signals <-chan os.Signal, signaled *atomic.Bool) error {
	for {
		number, _ := (<-signals).(syscall.Signal)
		signaled.Store(true)
		if err := command.kill(ctx, api.Kill{Signal: strconv.Itoa(int(number))}); err != nil {
			return fmt.Errorf("passing on a signal: %w", err)
		}
	}
}

// forwardInput copies stdin to the command until either has had enough.
func forwardInput(ctx context.Context, command remote) error {
	buffer, offset := make([]byte, 1<<20), int64(0)
	for ended := false; !ended; {
		n, err := os.Stdin.Read(buffer)
		if ended = err != nil; ended && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EBADF) {
			return err
		}
		for data, sent := buffer[:n], false; !sent; {
			written, err := command.write(ctx, api.Input{
				Data: base64.StdEncoding.EncodeToString(data), Encoding: api.Base64, InputOffset: &offset, Close: ended, Bounded: api.Bounded{MaxBytes: 1},
			})
			switch code := api.CodeOf(err); {
			case code == api.Conflict || code == api.SandboxEnded:
				return nil // it wants no more
			case code == api.Unavailable: // it is queued, and the server has waited
			case errors.Is(err, client.ErrUnreachable):
				time.Sleep(100 * time.Millisecond) // until the server is back, or the stream of output gives up
			case err != nil:
				return err
			default:
				data, offset = data[written.WrittenBytes:], offset+int64(written.WrittenBytes)
				sent = len(data) == 0
			}
		}
	}
	return nil
}
