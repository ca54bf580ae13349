package guest

import (
	"os"
	"sync"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// A commandLog is the log of one command, with those who wait for it to grow and those who read it.
type commandLog struct {
	mu     sync.Mutex
	file   *os.File
	writer *outlog.Writer
	growth chan struct{} // closed at the next append; nil if nobody waits

	readers  map[*guestapi.Conn]int64 // the cursors that the log must not run away from; nil once it is closed
	lead     int64                    // how far it may get ahead of them
	caughtUp sync.Cond
}

func newCommandLog() *commandLog {
	l := &commandLog{readers: map[*guestapi.Conn]int64{}}
	l.caughtUp.L = &l.mu
	return l
}

// open gives the log its file, which it closes.
func (l *commandLog) open(file *os.File, limit int64, pid int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file = file
	l.writer = outlog.NewWriter(file, limit, pid)
	l.lead = limit / 4
}

func (l *commandLog) append(stream outlog.Stream, data []byte) {
	l.mu.Lock()
	l.writer.Append(stream, data)
	l.mu.Unlock()
	l.announce()
}

// announce wakes those who wait for the log to grow.
func (l *commandLog) announce() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.growth != nil {
		close(l.growth)
		l.growth = nil
	}
}

// grown returns a channel that is closed when the log next grows.
func (l *commandLog) grown() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.growth == nil {
		l.growth = make(chan struct{})
	}
	return l.growth
}

// end stores the ending, and returns it as stored.
func (l *commandLog) end(ending outlog.Ending) outlog.Ending {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writer.End(ending)
}

func (l *commandLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file.Close()
	l.readers = nil
	l.caughtUp.Signal()
}

// awaitReaders returns when no reader is too far behind.
func (l *commandLog) awaitReaders() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.tooFarAhead() {
		l.caughtUp.Wait()
	}
}

func (l *commandLog) tooFarAhead() bool {
	for _, cursor := range l.readers {
		if l.writer.Size()-cursor > l.lead {
			return true
		}
	}
	return false
}

// pace notes how far a reader has come.
func (l *commandLog) pace(reader *guestapi.Conn, cursor int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.readers != nil {
		l.readers[reader] = cursor
	}
	l.caughtUp.Signal()
}

// followCursors paces the log by the cursors that come on a connection, until that ends.
func (l *commandLog) followCursors(conn, reader *guestapi.Conn) error {
	for {
		var cursor int64
		if err := conn.Receive(&cursor); err != nil {
			return err
		}
		l.pace(reader, cursor)
	}
}

func (l *commandLog) stopPacing(reader *guestapi.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.readers, reader)
	l.caughtUp.Signal()
}
