package bridge

import (
	"io"
	"sync"
)

var frameBuffers = sync.Pool{New: func() any { return new([maxFrame]byte) }}

// A link is what both ends have: the socket, and the streams on it.
type link struct {
	socket io.ReadWriter
	// unclaimed is told of files that came for a stream, and that nobody has taken.
	unclaimed func(epoch uint64, files []handle)

	mu      sync.Mutex
	epoch   uint64
	streams map[uint64]*Stream
	// lastID rises in steps of two. The host's ids are odd, and the guest's even.
	lastID uint64
}

func (l *link) send(f frame) error {
	buffer, _ := frameBuffers.Get().(*[maxFrame]byte)
	defer frameBuffers.Put(buffer)
	_, err := l.socket.Write(f.encode(buffer[:0]))
	return err
}

// receive calls handle with each frame, whose data is only borrowed, until either fails.
func (l *link) receive(handle func(frame) error) error {
	for buffer := make([]byte, maxFrame); ; {
		n, err := l.socket.Read(buffer)
		if err != nil {
			return err
		}
		f, err := decode(buffer[:n])
		if err == nil {
			err = handle(f)
		}
		if err != nil {
			return err
		}
	}
}

// newID returns an id for a stream or a call, and the epoch in which it counts.
func (l *link) newID() (id, epoch uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID += 2
	return l.lastID, l.epoch
}

func (l *link) addStream(id, epoch uint64) *Stream {
	s := &Stream{link: l, id: id, epoch: epoch, credit: window}
	s.changed.L = &s.mu
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.ended = epoch != l.epoch; !s.ended {
		l.streams[id] = s
	}
	return s
}

// open begins a stream.
func (l *link) open(files ...handle) (*Stream, error) {
	s := l.addStream(l.newID())
	return s, s.send(frame{kind: kindOpen, files: files})
}

func (l *link) removeStream(s *Stream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.streams[s.id] == s {
		delete(l.streams, s.id)
	}
}

// deliver hands a frame to its stream, unless that has been closed.
func (l *link) deliver(f frame) (err error) {
	l.mu.Lock()
	s := l.streams[f.id]
	l.mu.Unlock()
	taken := false
	if s != nil {
		taken, err = s.take(f)
	}
	if !taken {
		l.unclaimed(f.epoch, f.files)
	}
	return err
}

// beginEpoch ends every stream.
func (l *link) beginEpoch(epoch uint64) {
	l.mu.Lock()
	ended := l.streams
	l.epoch, l.streams = epoch, map[uint64]*Stream{}
	l.mu.Unlock()
	for _, s := range ended {
		_, _ = s.take(frame{kind: kindClose}) // which cannot fail
	}
}
