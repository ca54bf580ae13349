package guest

import (
	"os"

	"golang.org/x/sys/unix"
)

// descriptors are a child's descriptors, from 0 on, which the guest closes after the fork.
type descriptors []uintptr

func (d *descriptors) close() {
	for _, fd := range *d {
		unix.Close(int(fd))
	}
}

func (d *descriptors) addNull() error {
	fd, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		*d = append(*d, uintptr(fd))
	}
	return err
}

// addContent adds a file in memory that holds content.
func (d *descriptors) addContent(content []byte) error {
	fd, err := unix.MemfdCreate("sublet", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	*d = append(*d, uintptr(fd))
	for done := 0; done < len(content); {
		n, err := unix.Pwrite(fd, content[done:], int64(done))
		if err != nil {
			return err
		}
		done += n
	}
	return nil
}

// The ends of a pipe.
const (
	readEnd  = 0
	writeEnd = 1
)

// addPipe adds one end of a new pipe, and returns the other, which does not block.
func (d *descriptors) addPipe(childEnd int) (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, err
	}
	*d = append(*d, uintptr(ends[childEnd]))
	ours := ends[1-childEnd]
	err := unix.SetNonblock(ours, true)
	if err == nil && !onGVisor {
		// The pipe is ours, yet the child must be able to reopen it as /dev/stdout.
		err = unix.Fchmod(ours, 0o666)
	}
	if err != nil {
		unix.Close(ours)
		return -1, err
	}
	return ours, nil
}

// givePipesTo lets a command reopen its pipes on gVisor, which cannot change their mode.
func (d *descriptors) givePipesTo(owner account) {
	if !onGVisor {
		return
	}
	for _, fd := range *d {
		var stat unix.Stat_t
		if unix.Fstat(int(fd), &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO {
			_ = unix.Fchown(int(fd), owner.uid, owner.gid) // it can still write to them
		}
	}
}
