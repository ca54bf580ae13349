package guest

import (
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

var (
	// allocating makes commands take turns, since the guest's work is outside their limit on processors.
	allocating sync.Mutex
	zeros      [256 << 10]byte
)

// allocate answers a plain fallocate by appending zeros, which limits measure like any other write.
// It never leaves the call to the kernel, which would take any amount of the host's disk at once.
func (i *interceptor) allocate(call systemCall) {
	err := i.extend(call)
	errno, isErrno := errors.AsType[unix.Errno](err)
	if err != nil && !isErrno {
		errno = unix.EOPNOTSUPP
	}
	i.reply(call, answer{negatedErrno: -int32(errno)})
}

func (i *interceptor) extend(call systemCall) error {
	offset, length := int64(call.arguments[2]), int64(call.arguments[3])
	size := offset + length
	switch {
	case offset < 0 || length <= 0:
		return unix.EINVAL
	case size < 0:
		return unix.EFBIG
	}
	return asCaller(call, func(folder string) error {
		file, err := reopenToAppend(folder + "/fd/" + strconv.Itoa(int(int32(call.arguments[0]))))
		if err != nil {
			return err
		}
		defer file.Close()
		for done := false; !done && err == nil; {
			if !i.waits(call) {
				return unix.EINTR
			}
			done, err = growToward(file, size, i.processes.freezer.wanted.Load())
		}
		return err
	})
}

// reopenToAppend opens the file behind a command's descriptor. Where only the command itself
// can write to that, the error is the one on which glibc does so.
func reopenToAppend(link string) (*os.File, error) {
	// A link's permissions are the descriptor's.
	var descriptor unix.Stat_t
	if err := unix.Lstat(link, &descriptor); errors.Is(err, unix.ENOENT) || err == nil && descriptor.Mode&0o200 == 0 {
		return nil, unix.EBADF
	}
	place, err := os.OpenFile(link, unix.O_PATH, 0)
	if err != nil {
		return nil, unix.EOPNOTSUPP
	}
	defer place.Close()
	switch info, err := place.Stat(); {
	case err != nil:
		return nil, err
	case info.Mode().Type() == os.ModeNamedPipe:
		return nil, unix.ESPIPE
	case !info.Mode().IsRegular() || isInProc(place):
		return nil, unix.ENODEV
	}
	file, err := os.OpenFile(descriptorPath(place), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, unix.EOPNOTSUPP
	}
	return file, nil
}

// growToward makes a file longer by one step. Appending cannot undo what a command writes meanwhile.
func growToward(file *os.File, size int64, freezing bool) (done bool, err error) {
	allocating.Lock()
	defer allocating.Unlock()
	var stat unix.Stat_t
	var system unix.Statfs_t
	if err := errors.Join(unix.Fstat(int(file.Fd()), &stat), unix.Fstatfs(int(file.Fd()), &system)); err != nil {
		return false, err
	}
	missing := size - stat.Size
	switch {
	case missing <= 0:
		return true, nil
	case system.Blocks > 0 && missing > int64(system.Bavail)*system.Bsize:
		return false, unix.ENOSPC
	// Memory that the guest filled might not count as the commands'. And a freeze waits for this call to end.
	case system.Type == unix.TMPFS_MAGIC || freezing:
		return true, file.Truncate(size)
	}
	_, err = file.Write(zeros[:min(missing, int64(len(zeros)))])
	return false, err
}
