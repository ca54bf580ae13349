package guest

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

// input is the guest's end of a command's standard input.
type input struct {
	pipe *os.File // nil unless the command was started with its stdin open

	mu     sync.Mutex // keeps the bytes of one write together
	closed bool
}

// newInput adds the child's standard input to child.
func newInput(r *wire.Start, child *descriptors) (*input, error) {
	switch {
	case r.OpenStdin:
		fd, err := child.addPipe(readEnd)
		if err != nil {
			return nil, err
		}
		return &input{pipe: os.NewFile(uintptr(fd), "stdin")}, nil
	case len(r.Input) > 0:
		return &input{}, child.addContent(r.Input)
	default:
		return &input{}, child.addNull()
	}
}

// write writes as much of data as the command takes soon. It closes the pipe
// afterwards if asked to, but only if all was taken.
func (in *input) write(data []byte, thenClose bool) (int, error) {
	if in.pipe == nil {
		return 0, api.Errorf(api.Conflict, "stdin is closed: to write to a command, start it with stdin: true")
	}
	deadline := time.Now().Add(wire.StdinPatience)
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		if len(data) == 0 {
			return 0, nil
		}
		return 0, api.Errorf(api.Conflict, "stdin was closed by an earlier call; start a new process")
	}
	_ = in.pipe.SetWriteDeadline(deadline) // if the pipe is closed, the write says so
	n, err := in.pipe.Write(data)
	switch {
	case err == nil && thenClose:
		in.closed = true
		in.close()
	case err != nil && n == 0 && !errors.Is(err, os.ErrDeadlineExceeded):
		return 0, api.Errorf(api.Conflict, "the process has closed its stdin or has ended")
	}
	return n, nil
}

func (in *input) close() {
	if in.pipe != nil {
		in.pipe.Close()
	}
}
