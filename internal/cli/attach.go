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
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// attach starts a command and makes it behave as if it ran here: it passes on
// stdin and signals, prints the output, and returns the exit status as an [exit].
func attach(ctx context.Context, withStdin bool, start func() (remote, error)) error {
	// From before the start, so that an early Ctrl-C leaves nothing running. With
	// PIPE caught, a closed stdout is an error that we can act on.
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	command, err := start()
	if err != nil {
		return err
	}
	following, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func() { giveUp(forwardSignals(ctx, command, signals)) }()
	if withStdin {
		go func() {
			if err := forwardInput(ctx, command); err != nil {
				giveUp(fmt.Errorf("passing on stdin: %w", err))
			}
		}()
	}

	var out printer
	outcome, err := command.follow(following, api.StreamQuery{Encoding: api.Base64, Paced: api.Paced{Hold: true}}, out.print)
	if err != nil {
		_ = command.kill(ctx, api.Kill{}) // nobody is left to see its output
		if errors.Is(err, syscall.EPIPE) {
			return &exit{status: statusSignal + int(syscall.SIGPIPE)}
		}
		return cmp.Or(context.Cause(following), err)
	}
	if warnBlocked(out.blocked); out.dropped {
		return &exit{status: statusOurs}
	}
	return exitFor(outcome)
}

// hasStdin reports whether there can be anything to pass on.
func hasStdin() bool {
	stdin, _ := os.Stdin.Stat()
	null, _ := os.Stat(os.DevNull)
	return !os.SameFile(stdin, null)
}

func forwardSignals(ctx context.Context, command remote, signals <-chan os.Signal) error {
	for {
		number, _ := (<-signals).(syscall.Signal)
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
