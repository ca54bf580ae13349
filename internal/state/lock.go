package state

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// The locks are POSIX record locks: they end with their process, no child
// inherits one, and anyone can ask who holds one without taking it.
const (
	serverLock  = "server.lock"
	starterLock = "starter.lock"
	agentsLock  = "agents.lock"
)

// ErrBusy means that another process holds a lock.
var ErrBusy = errors.New("another server is using the state folder")

// Lock claims the folder for this server until it exits.
func (f Folder) Lock() (io.Closer, error) {
	// A server that was just stopped or killed needs a moment to go.
	lock, err := f.lock(serverLock, 2*time.Second)
	if errors.Is(err, ErrBusy) {
		pid, _, _ := f.holder()
		err = fmt.Errorf(`%w (%s, pid %d); stop it with "sublet stop", or name another folder with --state`,
			ErrBusy, f, pid)
	}
	return lock, err
}

// LockStart keeps other commands from starting a server until it is closed.
func (f Folder) LockStart() (io.Closer, error) { return f.lock(starterLock, time.Minute) }

// LockAgents keeps other commands from taking a draft for an agent, or its sandbox away, until it is closed.
// The holder may be copying a large folder.
func (f Folder) LockAgents() (io.Closer, error) {
	lock, err := f.lock(agentsLock, 10*time.Minute)
	if errors.Is(err, ErrBusy) {
		err = errors.New(`another "sublet agent" has been starting for 10 minutes; end it, and try again`)
	}
	return lock, err
}

// AwaitStop returns when no server holds the folder.
func (f Folder) AwaitStop() error {
	lock, err := f.lock(serverLock, time.Minute)
	if err != nil {
		return err
	}
	return lock.Close()
}

func (f Folder) lock(name string, timeout time.Duration) (io.Closer, error) {
	file, err := os.OpenFile(f.Path(name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	locked := make(chan error, 1)
	fd := file.Fd()
	go func() { locked <- syscall.FcntlFlock(fd, syscall.F_SETLKW, &syscall.Flock_t{Type: syscall.F_WRLCK}) }()
	select {
	case err = <-locked:
	case <-time.After(timeout):
		err = ErrBusy
	}
	if err != nil {
		file.Close() // which also voids a wait that is still in progress
		return nil, err
	}
	return file, nil
}

// holder returns the process that holds the server's lock. That process must
// not call it: closing any descriptor of the file would release the lock.
func (f Folder) holder() (pid int, held bool, err error) {
	file, err := os.Open(f.Path(serverLock))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	err = syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock)
	return int(lock.Pid), err == nil && lock.Type != syscall.F_UNLCK, err
}
