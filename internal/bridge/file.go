package bridge

import (
	"errors"
	"syscall"
	"time"
)

// A File is a descriptor that the host keeps for the guest. It is safe for concurrent use.
type File struct {
	guest *Guest
	// These are guarded by the guest's lock.
	place
	name string
}

// A place is zero once its file is closed.
type place struct {
	handle handle
	epoch  uint64
}

func (f *File) where() place {
	f.guest.mu.Lock()
	defer f.guest.mu.Unlock()
	return f.place
}

// SetName gives the file a name, by which [Guest.Rebind] finds it after a restore.
func (f *File) SetName(name string) {
	f.guest.mu.Lock()
	defer f.guest.mu.Unlock()
	f.name = name
	f.guest.named[name] = f
}

// Stale reports whether the file was that of an earlier host.
func (f *File) Stale() bool {
	f.guest.mu.Lock()
	defer f.guest.mu.Unlock()
	return f.epoch != f.guest.epoch
}

func (f *File) call(request frame) (int64, error) {
	at := f.where()
	request.epoch, request.files = at.epoch, []handle{at.handle}
	return f.guest.call(request)
}

// WriteAt implements [io.WriterAt]. A stale file takes everything, and keeps nothing.
func (f *File) WriteAt(p []byte, offset int64) (n int, err error) {
	f.guest.gate.RLock()
	defer f.guest.gate.RUnlock()
	for n < len(p) {
		data := p[n:min(n+maxData, len(p))]
		_, err := f.call(frame{kind: kindWriteAt, number: offset + int64(n), data: data})
		if err != nil && !errors.Is(err, syscall.ESTALE) {
			return n, err
		}
		n += len(data)
	}
	return n, nil
}

// ModTime returns the file's modification time.
func (f *File) ModTime() (time.Time, error) {
	nanoseconds, err := f.call(frame{kind: kindModTime})
	return time.Unix(0, nanoseconds), err
}

// Dial connects to a socket from [Guest.Listen].
func (f *File) Dial() (*Stream, error) {
	if f.Stale() {
		return nil, syscall.ESTALE
	}
	return f.guest.open(f.where().handle)
}

// Close has the host close the descriptor.
func (f *File) Close() error {
	g := f.guest
	g.mu.Lock()
	at := f.place
	f.place = place{}
	if g.named[f.name] == f {
		delete(g.named, f.name)
	}
	g.mu.Unlock()
	if at.handle != 0 {
		g.release(at.epoch, at.handle)
	}
	return nil
}
