package bridge

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// These bound what the guest can make the host hold.
const maxListeners, maxDialled = 128, 1024

// lastWords is how long the server has to read what a guest said before it exited.
const lastWords = time.Second

// A Host is the end of the bridge outside the sandbox. It trusts nothing that the guest sends.
type Host struct {
	link
	// These are guarded by the link's lock.
	files      map[handle]*os.File
	listeners  map[handle]net.Addr
	lastHandle handle

	dialled  chan struct{}
	carrying sync.WaitGroup
}

// NewHost greets the guest on a socket, in a new epoch. Call [Host.Serve] next.
func NewHost(socket io.ReadWriter) (*Host, error) {
	h := &Host{files: map[handle]*os.File{}, listeners: map[handle]net.Addr{}, dialled: make(chan struct{}, maxDialled)}
	h.socket, h.lastID = socket, 1
	h.unclaimed = func(uint64, []handle) {} // the guest passes only files that it goes on holding
	var random [8]byte
	rand.Read(random[:])
	h.beginEpoch(binary.LittleEndian.Uint64(random[:]) | 1)
	return h, h.send(frame{kind: kindHello, epoch: h.epoch})
}

// Serve does what the guest asks. It returns when the guest is gone, or has broken the rules.
func (h *Host) Serve() error {
	epoch := h.epoch
	err := h.receive(func(f frame) error {
		if f.epoch != epoch { // a restored guest has yet to read the greeting
			return nil
		}
		return h.handle(f)
	})
	h.beginEpoch(0)
	flushed := make(chan struct{})
	go func() {
		h.carrying.Wait()
		close(flushed)
	}()
	select {
	case <-flushed:
	case <-time.After(lastWords):
	}
	return err
}

func (h *Host) handle(f frame) error {
	switch f.kind {
	case kindOpen:
		return h.dial(f)
	case kindRelease:
		for _, released := range f.files {
			h.release(released)
		}
		return nil
	case kindWriteAt, kindModTime, kindListen:
		result, err := h.perform(f)
		if err != nil {
			errno, known := errors.AsType[syscall.Errno](err)
			if !known {
				errno = syscall.EIO
			}
			result = -int64(errno)
		}
		return h.send(frame{kind: kindResult, epoch: f.epoch, id: f.id, number: result})
	default:
		return h.deliver(f)
	}
}

func (h *Host) perform(f frame) (int64, error) {
	if f.kind == kindListen {
		return h.listen()
	}
	files, err := h.find(f.files)
	if err != nil || len(files) != 1 {
		return 0, syscall.EBADF
	}
	if f.kind == kindWriteAt {
		n, err := files[0].WriteAt(f.data, f.number)
		return int64(n), err
	}
	info, err := files[0].Stat()
	if err != nil {
		return 0, err
	}
	return max(info.ModTime().UnixNano(), 0), nil
}

func (h *Host) keep(file *os.File) handle {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastHandle++
	h.files[h.lastHandle] = file
	return h.lastHandle
}

func (h *Host) find(handles []handle) (files []*os.File, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, wanted := range handles {
		if h.files[wanted] == nil {
			return nil, syscall.EBADF
		}
		files = append(files, h.files[wanted])
	}
	return files, nil
}

func (h *Host) release(released handle) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.files[released].Close() // which may be nil
	delete(h.files, released)
	delete(h.listeners, released)
}

// listen makes a socket with an abstract name, which is private to the host end's network namespace.
func (h *Host) listen() (int64, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: "@" + rand.Text()})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return 0, err
	}
	made := h.keep(file)
	h.mu.Lock()
	h.listeners[made] = listener.Addr()
	tooMany := len(h.listeners) > maxListeners
	h.mu.Unlock()
	if tooMany {
		h.release(made)
		return 0, syscall.EMFILE
	}
	return int64(made), nil
}

// dial joins a stream of the guest's to one of its listeners.
func (h *Host) dial(f frame) error {
	if len(f.files) != 1 || f.id%2 != 0 {
		return errMalformed
	}
	s := h.addStream(f.id, f.epoch)
	h.mu.Lock()
	address, _ := h.listeners[f.files[0]].(*net.UnixAddr)
	h.mu.Unlock()
	select {
	case h.dialled <- struct{}{}:
	default:
		return s.Close()
	}
	go func() {
		defer func() { <-h.dialled }()
		defer s.Close()
		if conn, err := net.DialUnix("unix", nil, address); err == nil { // which refuses nil
			h.join(conn, s)
		}
	}()
	return nil
}
