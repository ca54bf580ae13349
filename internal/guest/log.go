package guest

import (
	"sync"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// readerTimeout is how long a command waits for its reader, whose server may have died since it started the command.
const readerTimeout = 30 * time.Second

// expectedReader stands for a reader of a log from before that has a connection.
var expectedReader *guestapi.Conn

// A commandLog is the log of one command, with those who wait for it to grow and those who read it.
type commandLog struct {
	mu     sync.Mutex
	file   serverFile
	writer *outlog.Writer
	growth occasion

	readers  map[*guestapi.Conn]int64 // the cursors that the log must not run away from; nil once it is released
	lead     int64                    // how far it may get ahead of them
	progress occasion                 // of a reader
}

// An occasion wakes all who wait for it. Its owner's lock guards it.
type occasion struct{ waiting chan struct{} }

// next returns a channel that is closed when the occasion next comes.
func (o *occasion) next() <-chan struct{} {
	if o.waiting == nil {
		o.waiting = make(chan struct{})
	}
	return o.waiting
}

func (o *occasion) come() {
	if o.waiting != nil {
		close(o.waiting)
		o.waiting = nil
	}
}

func newCommandLog() *commandLog { return &commandLog{readers: map[*guestapi.Conn]int64{}} }

// open gives the log its file, which it closes.
func (l *commandLog) open(file serverFile, limit int64, pid int) {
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
	l.growth.come()
}

// grown returns a channel that is closed when the log next grows.
func (l *commandLog) grown() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.growth.next()
}

func (l *commandLog) size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writer.Size()
}

// end stores the ending, and returns it as stored.
func (l *commandLog) end(ending outlog.Ending) outlog.Ending {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writer.End(ending)
}

func (l *commandLog) close() {
	l.release()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file.Close()
}

// release lets the log run away from its readers.
func (l *commandLog) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.readers = nil
	l.progress.come()
}

// awaitReaders returns when no reader is too far behind.
func (l *commandLog) awaitReaders() {
	for progress := l.laggard(); progress != nil; progress = l.laggard() {
		<-progress
	}
}

// laggard returns nil if no reader is too far behind, or else a channel that is closed when that may have changed.
func (l *commandLog) laggard() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, cursor := range l.readers {
		if l.writer.Size()-cursor > l.lead {
			return l.progress.next()
		}
	}
	return nil
}

// pace notes how far a reader has come.
func (l *commandLog) pace(reader *guestapi.Conn, cursor int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.readers != nil {
		l.readers[reader] = cursor
	}
	l.progress.come()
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
	l.progress.come()
}
