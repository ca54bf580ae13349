package process

import (
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// A Runner runs a command that has no guest, and returns how it ended. Signal 0 asks it to end the command.
type Runner func(stdout, stderr io.Writer, signals <-chan syscall.Signal) outlog.Ending

// PrepareHosted is [Process.Prepare] for a command whose log this server writes. It is lost if the server stops.
func (p *Process) PrepareHosted(run Runner, secrets *mask.Set) (*Prepared, error) {
	file, err := p.createLog()
	if err != nil {
		return nil, err
	}
	start := func() error {
		p.signals = make(chan syscall.Signal)
		close(p.started)
		go func() {
			defer file.Close()
			log := &hostedLog{process: p, secrets: secrets, writer: outlog.NewWriter(file, p.logs.Cap, 0)}
			ending := run(hostedStream{log, outlog.Stdout}, hostedStream{log, outlog.Stderr}, p.signals)
			p.Finish(log.end(ending))
		}()
		return nil
	}
	return &Prepared{process: p, run: start, cancel: func() { file.Close() }}, nil
}

type hostedLog struct {
	process *Process
	secrets *mask.Set

	mu      sync.Mutex
	writer  *outlog.Writer
	filters [2]outlog.Filter
}

func (l *hostedLog) end(ending outlog.Ending) outlog.Ending {
	l.mu.Lock()
	defer l.mu.Unlock()
	for stream := range l.filters {
		l.writer.Append(outlog.Stream(stream), l.filters[stream].Flush(l.secrets))
	}
	ending.At = time.Now()
	return l.writer.End(ending)
}

type hostedStream struct {
	*hostedLog
	stream outlog.Stream
}

func (s hostedStream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writer.Append(s.stream, s.filters[s.stream].Pass(s.secrets, data))
	s.process.grew()
	return len(data), nil
}
