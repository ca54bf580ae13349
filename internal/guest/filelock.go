package guest

import (
	"errors"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

// The guests of all sandboxes that share a folder take turns to change a name in it. Their locks
// are fcntl locks on single bytes of that folder. The kernel frees those when a guest dies, they
// leave no file behind, and they do not conflict with what commands use: flock, and locks on files.
const (
	firstLockByte = 1 << 40
	lockTimeout   = 10 * time.Second
	maxLockPause  = 20 * time.Millisecond
)

var errLocked = api.Errorf(api.Conflict,
	"path has been locked for %v by a command or by other writes, and is unchanged; try again", lockTimeout)

// lock keeps other calls, in any sandbox, from changing this name until unlock is called.
func (p place) lock() (unlock func(), err error) {
	fd, err := unix.Openat(int(p.folder.Fd()), ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrPermission) {
		return func() {}, nil // a folder that cannot be read cannot be locked; an edit still checks for changes
	} else if err != nil {
		return nil, err
	}
	offset := p.lockByte()
	unlock = func() {
		_ = lockByte(fd, offset, unix.F_UNLCK) // closing is not enough, since a fork may have copied fd
		unix.Close(fd)
	}
	if err := retryLock(func() (bool, error) { return tryFolderLock(fd, offset) }); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (p place) lockByte() int64 { return firstLockByte + int64(crc32.ChecksumIEEE([]byte(p.base))) }

// lockBoth locks two places, in an order that all guests agree on.
func lockBoth(a, b place) (unlock func(), err error) {
	first, errFirst := a.folder.Stat()
	second, errSecond := b.folder.Stat()
	if err := errors.Join(errFirst, errSecond); err != nil {
		return nil, err
	}
	if a.lockByte() == b.lockByte() && os.SameFile(first, second) {
		return a.lock()
	}
	if a.lockByte() > b.lockByte() || a.lockByte() == b.lockByte() && statOf(first).Ino > statOf(second).Ino {
		a, b = b, a
	}
	unlockA, err := a.lock()
	if err != nil {
		return nil, err
	}
	unlockB, err := b.lock()
	if err != nil {
		unlockA()
		return nil, err
	}
	return func() {
		unlockB()
		unlockA()
	}, nil
}

// tryFolderLock makes an exclusive lock out of a shared one, the only kind that a folder can have:
// whoever takes it and then finds no other holder has won.
func tryFolderLock(fd int, offset int64) (bool, error) {
	if err := lockByte(fd, offset, unix.F_RDLCK); err != nil {
		return false, err
	}
	other := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	if err := unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &other); err != nil {
		return false, err
	}
	if other.Type == unix.F_UNLCK {
		return true, nil
	}
	return false, lockByte(fd, offset, unix.F_UNLCK)
}

// lockContent is for a file with hard links, which other calls can reach by other names. It must be open for writing.
func lockContent(file *os.File) (unlock func(), err error) {
	fd := int(file.Fd())
	err = retryLock(func() (bool, error) {
		err := lockByte(fd, firstLockByte, unix.F_WRLCK)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			return false, nil
		}
		return err == nil, err
	})
	return func() { _ = lockByte(fd, firstLockByte, unix.F_UNLCK) }, err
}

func lockByte(fd int, offset int64, kind int16) error {
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
}

// retryLock polls, since the kernel cannot wait for a lock with a timeout. Random pauses break ties.
func retryLock(try func() (bool, error)) error {
	deadline := time.Now().Add(lockTimeout)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, maxLockPause) {
		locked, err := try()
		switch {
		case locked || err != nil:
			return err
		case transactions.closed.Load():
			return errEnding
		case time.Now().After(deadline):
			return errLocked
		}
		time.Sleep(rand.N(pause))
	}
}
