package guest

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/outlog"
)

const (
	pumpBytes = 64 << 10
	// maxPipeBytes is the most that an unprivileged process can make a pipe hold.
	maxPipeBytes = 1 << 20
)

var pumpBuffers = sync.Pool{New: func() any { return new([pumpBytes]byte) }}

// A pump moves a command's stdout and stderr, masked, into its log. It has an
// epoll instance of its own, whose ready list keeps the two in order of arrival.
//
// It goes on after the command has ended, for as long as a child holds a pipe,
// so that the child meets no SIGPIPE and its output is kept.
type pump struct {
	epoll    *os.File
	epollFD  int
	secrets  *atomic.Pointer[mask.Set]
	activity *activity
	// terminal says that stdout is a terminal, whose reads are short and whose readiness is reported late.
	terminal bool
	stopped  chan struct{} // closed when both pipes have ended

	// target is the command's log, or for an interpreter that of the cell which it runs. Only a holder of mu sets it.
	target atomic.Pointer[commandLog]

	mu      sync.Mutex
	pipes   [2]int // by stream; -1 once closed
	filters [2]outlog.Filter
	own     *commandLog
	ended   bool
}

// newPump returns a pump that reads, and closes, the descriptors that its sources make: stdout's, then
// stderr's if there is one.
func newPump(secrets *atomic.Pointer[mask.Set], sources ...func() (int, error)) (*pump, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	p := &pump{
		epoll:   os.NewFile(uintptr(fd), "epoll"),
		epollFD: fd,
		secrets: secrets,
		pipes:   [2]int{-1, -1},
		stopped: make(chan struct{}),
	}
	for stream, source := range sources {
		if err == nil {
			p.pipes[stream], err = source()
		}
		if err == nil {
			event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(stream)}
			err = unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, p.pipes[stream], &event)
		}
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// start begins to write to a log, and closes it when nothing more can come.
func (p *pump) start(log *commandLog, activity *activity) {
	p.activity = activity
	p.own = log
	p.target.Store(log)
	go func() {
		if raw, err := p.epoll.SyscallConn(); err == nil {
			_ = raw.Read(func(uintptr) bool { return p.moveReady() })
		}
		close(p.stopped)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.close()
		p.closeLogIfComplete()
	}()
}

// moveReady moves output until there is none, and reports whether both pipes have ended.
func (p *pump) moveReady() (finished bool) {
	for busy := true; busy; {
		p.target.Load().awaitReaders()
		p.mu.Lock()
		busy = p.move(pumpBytes)
		finished = p.drained()
		p.mu.Unlock()
	}
	return finished
}

// cursor moves what has been printed so far, and returns where that ends in the log. What stdout's filter holds counts,
// or else a result could cut into a line whose end looks like the start of a secret. What stderr's holds may stay there
// while stdout goes on, and would shift every later result.
func (p *pump) cursor() int64 {
	p.target.Load().awaitReaders()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.move(maxPipeBytes)
	return p.target.Load().size() + int64(p.filters[outlog.Stdout].Held())
}

// divert sends later output to another log. What has been printed so far still goes to the present one.
func (p *pump) divert(to *commandLog) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.move(maxPipeBytes)
	p.flush(outlog.Stdout)
	p.flush(outlog.Stderr)
	p.target.Store(to)
}

func (p *pump) drained() bool { return p.pipes == [2]int{-1, -1} }

// move takes up to limit bytes from each pipe that has any, and reports whether one had.
func (p *pump) move(limit int) bool {
	if p.drained() {
		return false
	}
	var events [2]unix.EpollEvent
	n, err := unix.EpollWait(p.epollFD, events[:], 0)
	if err != nil {
		return errors.Is(err, unix.EINTR)
	}
	for _, event := range events[:n] {
		p.moveStream(outlog.Stream(event.Fd), limit)
	}
	return n > 0
}

func (p *pump) moveStream(stream outlog.Stream, limit int) {
	buffer, _ := pumpBuffers.Get().(*[pumpBytes]byte)
	defer pumpBuffers.Put(buffer)
	for limit > 0 {
		n, err := unix.Read(p.pipes[stream], buffer[:])
		// A terminal's end-of-file is EIO.
		if err != nil && !errors.Is(err, unix.EIO) {
			return
		}
		if n <= 0 {
			p.flush(stream)
			p.closePipe(stream)
			return
		}
		// Loaded after the read, the set has every secret that the writer can have been given.
		p.append(stream, p.filters[stream].Pass(p.secrets.Load(), buffer[:n]))
		limit -= n
		if n < pumpBytes && !p.terminal {
			return
		}
	}
}

func (p *pump) flush(stream outlog.Stream) {
	p.append(stream, p.filters[stream].Flush(p.secrets.Load()))
}

func (p *pump) append(stream outlog.Stream, data []byte) {
	if len(data) == 0 {
		return
	}
	p.target.Load().append(stream, data)
	p.activity.note()
}

// awaitDrained waits up to timeout for the last writer to close the pipes. Usually it has already.
func (p *pump) awaitDrained(timeout time.Duration, unwanted <-chan struct{}) {
	p.mu.Lock()
	p.move(maxPipeBytes)
	p.move(pumpBytes) // a short read does not go on to the end-of-file
	drained := p.drained()
	p.mu.Unlock()
	if !drained {
		select {
		case <-p.stopped:
		case <-unwanted:
		case <-time.After(timeout):
		}
	}
}

// end stores what the command left in the pipes, then its ending, which it returns as stored.
func (p *pump) end(ending outlog.Ending) outlog.Ending {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.move(maxPipeBytes)
	if p.terminal && !p.drained() {
		p.moveStream(outlog.Stdout, maxPipeBytes)
	}
	p.flush(outlog.Stdout)
	p.flush(outlog.Stderr)
	ending = p.own.end(ending)
	p.ended = true
	if p.drained() {
		p.close() // wakes the goroutine, whose last event we may have taken
	}
	p.closeLogIfComplete()
	return ending
}

func (p *pump) closeLogIfComplete() {
	if p.ended && p.drained() {
		p.own.close()
	}
}

func (p *pump) closeStdout() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closePipe(outlog.Stdout)
}

func (p *pump) closePipe(stream outlog.Stream) {
	if fd := p.pipes[stream]; fd >= 0 {
		// A child between fork and exec holds a copy, which would keep it in the set.
		_ = unix.EpollCtl(p.epollFD, unix.EPOLL_CTL_DEL, fd, nil)
		unix.Close(fd)
		p.pipes[stream] = -1
	}
}

func (p *pump) close() {
	p.closePipe(outlog.Stdout)
	p.closePipe(outlog.Stderr)
	go p.epoll.Close() // it waits for a read in progress, which may wait for mu
}
