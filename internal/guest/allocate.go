package guest

import (
	"errors"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The guest takes disk for commands in steps, and no faster than a program writes. So limits can measure it.
	allocationStep      = 1 << 20
	allocationPerSecond = 1 << 30

	statBlockBytes = 512
)

// An allocator carries out the plain fallocate of commands.
type allocator struct {
	// mu makes calls take turns, so that they share one pace. Those that wait for it hold no thread.
	mu sync.Mutex
	// paidUntil is when the pace allows for all the disk that has been taken.
	paidUntil time.Time
}

// allocate never leaves the call to the kernel, which would take any amount of the host's disk at once.
func (i *interceptor) allocate(call systemCall) {
	err := i.reserve(call)
	errno, isErrno := errors.AsType[unix.Errno](err)
	if err != nil && !isErrno {
		errno = unix.EOPNOTSUPP
	}
	i.reply(call, answer{negatedErrno: -int32(errno)})
}

func (i *interceptor) reserve(call systemCall) error {
	offset, length := int64(call.arguments[2]), int64(call.arguments[3])
	end := offset + length
	switch {
	case offset < 0 || length <= 0:
		return unix.EINVAL
	case end < 0:
		return unix.EFBIG
	}
	file, err := i.allocator.open(call)
	if err != nil {
		return err
	}
	defer file.Close()
	for err == nil && offset < end {
		if !i.waits(call) {
			return unix.EINTR
		}
		if i.processes.freezer.wanted.Load() {
			offset = end - 1 // a freeze waits for this call, so the file gets only its length
		}
		offset, err = i.allocator.step(file, offset, end)
	}
	return err
}

// open opens the file that a call names. Where only the caller itself
// can write to that, the error is the one on which glibc does so.
func (a *allocator) open(call systemCall) (*os.File, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var place, file *os.File
	var owned bool
	err := asCaller(call, func(folder string, uid uint32) (err error) {
		if place, err = findWritten(folder + "/fd/" + strconv.Itoa(int(int32(call.arguments[0])))); err != nil {
			return err
		}
		var stat unix.Stat_t
		owned = unix.Fstat(int(place.Fd()), &stat) == nil && stat.Uid == uid
		file, _ = os.OpenFile(descriptorPath(place), os.O_WRONLY, 0)
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer place.Close()
	// A program can write to a file that it has created read-only. Its owner could change that mode anyway.
	if file == nil && owned {
		file, _ = os.OpenFile(descriptorPath(place), os.O_WRONLY, 0)
	}
	if file == nil {
		return nil, unix.EOPNOTSUPP
	}
	return file, nil
}

// findWritten returns, opened with O_PATH, the regular file that a command writes to through a descriptor.
func findWritten(link string) (*os.File, error) {
	// A link's permissions are the descriptor's.
	var descriptor unix.Stat_t
	if err := unix.Lstat(link, &descriptor); errors.Is(err, unix.ENOENT) || err == nil && descriptor.Mode&0o200 == 0 {
		return nil, unix.EBADF
	}
	place, err := os.OpenFile(link, unix.O_PATH, 0)
	if err != nil {
		return nil, unix.EOPNOTSUPP
	}
	info, err := place.Stat()
	switch {
	case err != nil:
	case info.Mode().Type() == os.ModeNamedPipe:
		err = unix.ESPIPE
	case !info.Mode().IsRegular() || isInProc(place):
		err = unix.ENODEV
	default:
		return place, nil
	}
	place.Close()
	return nil, err
}

// step allocates the start of a range, and returns where the rest begins.
func (a *allocator) step(file *os.File, offset, end int64) (rest int64, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	fd := int(file.Fd())
	var before, after unix.Stat_t
	var system unix.Statfs_t
	if err := errors.Join(unix.Fstat(fd, &before), unix.Fstatfs(fd, &system)); err != nil {
		return 0, err
	}
	leastMissing := max(end-max(offset, before.Size), end-offset-before.Blocks*statBlockBytes)
	if system.Blocks > 0 && leastMissing > int64(system.Bavail)*system.Bsize {
		return 0, unix.ENOSPC
	}
	// Memory that the guest took might not count as the commands'.
	if system.Type == unix.TMPFS_MAGIC || system.Type == unix.HUGETLBFS_MAGIC {
		if end > before.Size {
			err = file.Truncate(end)
		}
		return end, err
	}
	taken := min(end-offset, allocationStep)
	rest = offset + taken
	if err = unix.Fallocate(fd, 0, offset, taken); errors.Is(err, unix.EINTR) {
		rest, err = offset, nil
	}
	if unix.Fstat(fd, &after) == nil {
		taken = min(taken, (after.Blocks-before.Blocks)*statBlockBytes)
	}
	a.pay(taken)
	return rest, err
}

// pay waits until the pace allows for some more bytes. The caller holds mu.
func (a *allocator) pay(bytes int64) {
	if now := time.Now(); a.paidUntil.Before(now) {
		a.paidUntil = now
	}
	a.paidUntil = a.paidUntil.Add(time.Duration(max(bytes, 0)) * time.Second / allocationPerSecond)
	// No sleep is shorter than this, so small calls run up a debt first.
	if debt := time.Until(a.paidUntil); debt >= time.Millisecond {
		time.Sleep(debt)
	}
}
