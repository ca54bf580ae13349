package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// progress is a reader that says on stderr how far it has come: on one line of
// a terminal, and now and then in a log.
type progress struct {
	io.Reader
	doing    string
	terminal bool
	began    time.Time

	mu       sync.Mutex
	done     int64
	total    int64 // 0 if unknown
	reported time.Time
}

func newProgress(doing string) *progress {
	now := time.Now()
	return &progress{doing: doing, terminal: term.IsTerminal(int(os.Stderr.Fd())), began: now, reported: now}
}

func showProgress(r io.Reader, total int64) *progress {
	p := newProgress("Copying")
	p.Reader, p.total = r, total
	return p
}

const clearLine = "\r\x1b[K"

func (p *progress) Read(b []byte) (int, error) {
	n, err := p.Reader.Read(b)
	p.reach(p.done+int64(n), p.total)
	return n, err
}

func (p *progress) reach(done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done, p.total = done, total
	switch since := time.Since(p.reported); {
	case p.terminal && since > 100*time.Millisecond:
		fmt.Fprint(os.Stderr, clearLine, p.line())
	case since > 2*time.Second:
		fmt.Fprintln(os.Stderr, p.line())
	default:
		return
	}
	p.reported = time.Now()
}

func (p *progress) line() string {
	line := p.doing + ": " + humanize.IBytes(uint64(p.done))
	if p.total > 0 {
		line += fmt.Sprintf(" of %s (%d%%)", humanize.IBytes(uint64(p.total)), min(100, 100*p.done/p.total))
	}
	return line + ", " + humanize.IBytes(uint64(float64(p.done)/time.Since(p.began).Seconds())) + "/s"
}

func (p *progress) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal && p.reported != p.began {
		fmt.Fprint(os.Stderr, clearLine)
	}
}
