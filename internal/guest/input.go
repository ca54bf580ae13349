package guest

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// input is the guest's end of a command's standard input.
type input struct {
	pipe *os.File // nil unless the command was started with its stdin open
	// terminal says that pipe is the master of a pseudo-terminal.
	terminal bool

	mu     sync.Mutex // keeps the bytes of one write together
	taken  int64
	closed bool
}

// newInput adds the child's standard input to child.
func newInput(r *guestapi.Start, child *descriptors) (*input, error) {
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

// write writes as much of the data as the command takes soon. It closes the pipe
// afterwards if asked to, but only if all was taken.
func (in *input) write(r *guestapi.Stdin) (int, error) {
	if in.pipe == nil {
		return 0, api.Errorf(api.Conflict, "stdin is closed: to write to a command, start it with stdin: true")
	}
	deadline := time.Now().Add(guestapi.StdinTimeout)
	in.mu.Lock()
	defer in.mu.Unlock()
	repeated := 0
	if r.Offset != nil {
		if *r.Offset > in.taken {
			return 0, api.Errorf(api.InvalidArgument,
				"input_offset is past the %d bytes that the process has taken; send from there", in.taken)
		}
		repeated = int(min(in.taken-*r.Offset, int64(len(r.Data))))
	}
	data := r.Data[repeated:]
	if in.closed {
		if len(data) == 0 {
			return repeated, nil
		}
		return 0, api.Errorf(api.Conflict, "stdin was closed by an earlier call; start a new process")
	}
	_ = in.pipe.SetWriteDeadline(deadline) // if the pipe is closed, the write says so
	n, err := in.pipe.Write(data)
	in.taken += int64(n)
	switch {
	case err == nil && r.Close && in.terminal:
		_, _ = in.pipe.WriteString(endOfTransmission) // as a person would; a full terminal drops keys
	case err == nil && r.Close:
		in.closed = true
		in.close()
	case err != nil && n == 0 && !errors.Is(err, os.ErrDeadlineExceeded):
		return 0, api.Errorf(api.Conflict, "the process has closed its stdin or has ended")
	}
	return repeated + n, nil
}

func (in *input) close() {
	if in.pipe != nil {
		in.pipe.Close()
	}
}
