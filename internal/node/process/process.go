// Package process is the server's handle on one command, a lease's or a job's:
// it starts it, learns how it ended, and reads its output.
//
// The guest runs the command and writes its log. The handle only listens, so a
// new server can make a new one with [Process.Resume].
package process

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/text"
)

// Logs is where commands' output is kept.
type Logs struct {
	Folder string
	Cap    int64 // bytes for each command
}

// A Process is a command that will run, runs, or has run. It is safe for concurrent use.
type Process struct {
	ID string
	// Blocked returns the destinations that its sandbox has been refused meanwhile.
	// Set it before the Process is shared.
	Blocked func() []string

	logs    Logs
	printed int64 // by its record, for when its log is gone
	onEnd   func(outlog.Ending)
	finish  sync.Once
	started chan struct{} // closed once guest or signals is set, if ever
	start   sync.Once
	guest   atomic.Pointer[guestclient.Client]
	pid     atomic.Int64
	signals chan syscall.Signal // for a command that this server hosts
	done    chan struct{}       // closed once ending is set
	ending  outlog.Ending

	mu       sync.Mutex
	growth   chan struct{} // closed when the log next grows; nil if nobody waits
	expected api.Reason
}

// New returns a command that has not started. When it ends, onEnd is called
// before anyone else can learn of it.
func (l Logs) New(id string, onEnd func(outlog.Ending)) *Process {
	return &Process{
		ID: id, Blocked: func() []string { return nil }, logs: l, onEnd: onEnd,
		started: make(chan struct{}), done: make(chan struct{}),
	}
}

// A Result is how a command ended, and what it had printed and been refused by then.
type Result struct {
	outlog.Ending
	Printed int64
	Blocked []string
}

// Ended returns a command that is over. Its guest, unless nil, may hold what it left running.
func (l Logs) Ended(id string, ending Result, guest *guestclient.Client) *Process {
	p := l.New(id, func(outlog.Ending) {})
	p.printed = ending.Printed
	p.Blocked = func() []string { return ending.Blocked }
	if guest != nil {
		p.runsIn(guest)
	}
	if ending.Reason == "" {
		p.finishFromLog() // its record has yet to follow
	}
	p.Finish(ending.Ending)
	return p
}

// Result completes an ending for a record.
func (p *Process) Result(ending outlog.Ending) Result {
	return Result{Ending: ending, Printed: p.Size(), Blocked: p.Blocked()}
}

func (p *Process) logPath() string { return filepath.Join(p.logs.Folder, p.ID) }

// createLog makes an empty log and allocates its first block.
// Even a full disk then has room for the header, which counts lost output.
func (p *Process) createLog() (*os.File, error) {
	file, err := os.OpenFile(p.logPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	// A file system that cannot allocate ahead leaves only the ending to tell of a loss.
	if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, 1); disk.IsFull(err) {
		return nil, errors.Join(err, file.Close(), os.Remove(p.logPath()))
	}
	return file, nil
}

func (p *Process) runsIn(guest *guestclient.Client) {
	p.guest.Store(guest)
	p.start.Do(func() { close(p.started) })
}

// Expect says how the command has ended if its guest dies without a word, or ends it along with the sandbox.
func (p *Process) Expect(reason api.Reason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expected = reason
}

var reasons = []api.Reason{
	api.ReasonExited, api.ReasonSignaled, api.ReasonTimeout, api.ReasonKilled, api.ReasonOutOfMemory,
	api.ReasonSandboxEnded, api.ReasonSetupFailed, api.ReasonLost,
}

// Finish records how the command ended. Only the first call counts.
func (p *Process) Finish(ending outlog.Ending) {
	p.finish.Do(func() {
		p.mu.Lock()
		if !slices.Contains(reasons, ending.Reason) || !slices.Contains(outlog.Limits, ending.Limit) {
			ending = outlog.Ending{Reason: cmp.Or(p.expected, api.ReasonLost)}
		} else if ending.Reason == api.ReasonSandboxEnded && p.expected == api.ReasonLost {
			ending = outlog.Ending{Reason: api.ReasonLost, At: ending.At}
		}
		p.mu.Unlock()
		if now := time.Now(); ending.At.Unix() <= 0 || ending.At.After(now) {
			ending.At = now
		}
		ending.At = ending.At.UTC().Truncate(time.Microsecond)
		p.onEnd(ending)
		p.ending = ending
		close(p.done)
	})
}

// PID returns the number of the command within its sandbox, or 0 if that is not known.
func (p *Process) PID() int { return int(p.pid.Load()) }

// Done returns a channel that is closed when the command has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Ending returns how the command ended, or the zero value while it has not.
func (p *Process) Ending() outlog.Ending {
	select {
	case <-p.done:
		return p.ending
	default:
		return outlog.Ending{}
	}
}

// Wait waits up to timeout for the command to end, and reports whether it has.
func (p *Process) Wait(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-p.done:
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	return p.Ending().Reason != ""
}

// grown returns a channel that is closed when the log next grows.
func (p *Process) grown() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.growth == nil {
		p.growth = make(chan struct{})
	}
	return p.growth
}

func (p *Process) grew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.growth != nil {
		close(p.growth)
		p.growth = nil
	}
}

// read returns a span of the log. Of one that was deleted or never made, all is dropped.
func (p *Process) read(cursor int64, limit int) (outlog.Span, error) {
	file, err := os.Open(p.logPath())
	if errors.Is(err, fs.ErrNotExist) {
		return outlog.Span{Start: p.printed, State: outlog.State{Size: p.printed}}, nil
	} else if err != nil {
		return outlog.Span{}, err
	}
	defer file.Close()
	return outlog.NewReader(file).Read(cursor, limit)
}

func (p *Process) state() (outlog.State, error) {
	span, err := p.read(0, 0)
	return span.State, err
}

// Size returns how many bytes the command has printed.
func (p *Process) Size() int64 {
	state, _ := p.state() // reading the output reports a damaged log
	return state.Size
}

// Label returns the part of a command that its record keeps.
func Label(command string) string { return text.Start(command, 4096) }

// Outcome returns an ending as callers see it.
func Outcome(ending outlog.Ending) api.Outcome {
	outcome := api.Outcome{Reason: ending.Reason, LimitReached: ending.Limit}
	if ending.Reason == api.ReasonExited {
		outcome.ExitCode = &ending.ExitCode
	}
	if ending.Signal != 0 {
		name := cmp.Or(unix.SignalName(ending.Signal), strconv.Itoa(int(ending.Signal)))
		outcome.Signal = strings.TrimPrefix(name, "SIG")
	}
	return outcome
}
