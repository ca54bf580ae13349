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

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// The statuses of a command that did not exit by itself, as timeout(1) and shells have them.
const (
	statusTimeout = 124
	statusOurs    = 125
	statusSignal  = 128
)

const exitStatusHelp = `The exit status is the command's own, 128 plus the number of the signal that
ended it, 124 after a timeout, or 125 if Sublet itself failed.`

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
		return &exit{statusOurs, err}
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
		return &exit{statusOurs, cmp.Or(context.Cause(following), err)}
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

func exitFor(outcome api.Outcome) error {
	if outcome.LimitReached != "" {
		warn("the sandbox reached its limit %s%s", outcome.LimitReached, map[api.Limit]string{
			api.LimitWorkspace: `; delete files, or raise it with "sublet project limits --max-workspace-mb"`,
			api.LimitHostDisk:  "; the server's disk is almost full",
		}[outcome.LimitReached])
	}
	switch {
	case outcome.Reason == api.ReasonOutOfMemory:
		return &exit{statusSignal + int(syscall.SIGKILL), errors.New("the command ran out of memory; give its sandbox a larger --memory-mb")}
	case outcome.ExitCode != nil:
		return &exit{status: *outcome.ExitCode}
	case outcome.Signal != "":
		number, _ := strconv.Atoi(outcome.Signal) // a real-time signal has no name
		return &exit{status: statusSignal + number + int(unix.SignalNum("SIG"+outcome.Signal))}
	case outcome.Reason == api.ReasonTimeout:
		return &exit{statusTimeout, errors.New("the command timed out; raise --timeout")}
	case outcome.Reason == api.ReasonKilled:
		return &exit{statusSignal + int(syscall.SIGTERM), errors.New("the command was killed")}
	case outcome.Reason == api.ReasonSandboxEnded:
		return &exit{statusOurs, errSandboxEnded}
	default:
		return &exit{statusOurs, fmt.Errorf("the command did not finish: %s", outcome.Reason)}
	}
}

// A printer writes a command's exact output to our own stdout and stderr.
type printer struct {
	dropped bool
	blocked []string
}

func (p *printer) print(out api.Output) error {
	if p.blocked = out.BlockedHosts; out.DroppedBytes > 0 {
		p.dropped = true
		warn("%d bytes of output are missing here: the log was past its cap or its retention, or a restore left it out", out.DroppedBytes)
	}
	for _, chunk := range out.Chunks {
		data, err := base64.StdEncoding.DecodeString(chunk.Data)
		if err != nil {
			return err
		}
		stream := os.Stdout
		if chunk.Stream == api.Stderr {
			stream = os.Stderr
		}
		if _, err := stream.Write(data); err != nil {
			return err
		}
	}
	return nil
}

// printLogs prints what a command has printed so far, or with follow until it ends.
func printLogs(ctx context.Context, command remote, follow bool) error {
	var p printer
	if follow {
		_, err := command.follow(ctx, api.StreamQuery{Encoding: api.Base64}, p.print)
		return err
	}
	for out := (api.Output{More: true}); out.More; {
		var err error
		if out, err = command.output(ctx, api.OutputQuery{Cursor: out.Cursor, Encoding: api.Base64}); err == nil {
			err = p.print(out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
