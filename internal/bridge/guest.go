package bridge

import (
	"io"
	"maps"
	"slices"
	"sync"
	"syscall"
)

// A Guest is the end of the bridge inside the sandbox. It is safe for concurrent use.
type Guest struct {
	link
	// These are guarded by the link's lock.
	calls map[uint64]chan int64
	named map[string]*File

	// gate is held shared by each write to a file, and alone from [Guest.HoldWrites] on.
	gate sync.RWMutex
}

// NewGuest returns the end on a socket. Call [Guest.Serve] next.
func NewGuest(socket io.ReadWriter) *Guest {
	g := &Guest{calls: map[uint64]chan int64{}, named: map[string]*File{}}
	g.socket = socket
	g.unclaimed = func(epoch uint64, files []handle) {
		if len(files) > 0 {
			go g.release(epoch, files...) // Serve must not wait for the socket, or both ends could wait for each other
		}
	}
	return g
}

// Serve calls accept, which must not block, with each of the server's connections. When a new host speaks, it calls
// restored, and only then ends the earlier streams. It returns if the socket fails.
func (g *Guest) Serve(accept func(*Stream), restored func()) error {
	greeted := false
	return g.receive(func(f frame) error {
		switch f.kind {
		case kindHello:
			if greeted {
				restored()
			}
			greeted = true
			g.beginEpoch(f.epoch)
			g.failCalls()
		case kindOpen:
			accept(g.addStream(f.id, f.epoch))
		case kindResult:
			g.answer(f.id, f.number)
		default:
			return g.deliver(f)
		}
		return nil
	})
}

// call asks the host of an epoch, and waits for its answer.
func (g *Guest) call(f frame) (int64, error) {
	answered := make(chan int64, 1)
	f.id, _ = g.newID()
	g.mu.Lock()
	stale := f.epoch != g.epoch
	if !stale {
		g.calls[f.id] = answered
	}
	g.mu.Unlock()
	if stale {
		return 0, syscall.ESTALE
	}
	if err := g.send(f); err != nil {
		g.answer(f.id, -int64(syscall.EPIPE))
	}
	result := <-answered
	if result < 0 {
		return 0, syscall.Errno(-result)
	}
	return result, nil
}

func (g *Guest) answer(id uint64, result int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if answered := g.calls[id]; answered != nil {
		delete(g.calls, id)
		answered <- result
	}
}

func (g *Guest) failCalls() {
	g.mu.Lock()
	ids := slices.Collect(maps.Keys(g.calls))
	g.mu.Unlock()
	for _, id := range ids {
		g.answer(id, -int64(syscall.ESTALE))
	}
}

func (g *Guest) release(epoch uint64, files ...handle) {
	for batch := range slices.Chunk(files, maxFiles) {
		_ = g.send(frame{kind: kindRelease, epoch: epoch, files: batch}) // a host that is gone keeps nothing
	}
}

// TakeFiles returns the files that have come on a stream so far, for the caller to close.
func (g *Guest) TakeFiles(s *Stream) (files []*File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, passed := range s.passed {
		files = append(files, &File{guest: g, place: place{passed, s.epoch}})
	}
	s.passed = nil
	return files
}

// Pass writes to a stream, and has the host pass the descriptors of files with that.
func (g *Guest) Pass(s *Stream, message []byte, files []*File) error {
	handles := make([]handle, len(files))
	for i, file := range files {
		at := file.where()
		if at.epoch != s.epoch {
			return syscall.ESTALE
		}
		handles[i] = at.handle
	}
	_, err := s.write(message, handles)
	return err
}

// Listen has the host make a listening socket, which only [File.Dial] can reach.
func (g *Guest) Listen() (*File, error) {
	_, epoch := g.newID()
	made, err := g.call(frame{kind: kindListen, epoch: epoch})
	if err != nil {
		return nil, err
	}
	return &File{guest: g, place: place{handle(made), epoch}}, nil
}

// HoldWrites returns when the host has made every write to a file so far. Later ones wait until release is called.
func (g *Guest) HoldWrites() (release func()) {
	g.gate.Lock()
	return g.gate.Unlock
}

// Names returns those of the open files that have one.
func (g *Guest) Names() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Sorted(maps.Keys(g.named))
}

// Rebind makes the file that has a name lead where another does, and gives it a new name. The other is used up.
func (g *Guest) Rebind(name, newName string, to *File) {
	g.mu.Lock()
	file := g.named[name]
	if file != nil {
		delete(g.named, name)
		g.named[newName] = file
		file.name = newName
		file.place, to.place = to.place, file.place
	}
	g.mu.Unlock()
	_ = to.Close()
}
