package store

import (
	"sync"
	"time"
)

// grace is how long a write waits, so that the reply that caused it has the processors.
const grace = 2 * time.Millisecond

// A backlog holds writes that no reply needs to wait for, since a later server could make them from the logs.
type backlog struct {
	running sync.Mutex // held while writes run, so that CatchUp returns only after them

	waiting sync.Mutex
	writes  []func()
}

// Soon calls write in a moment. That must not call [backlog.CatchUp], nor a method that does.
func (b *backlog) Soon(write func()) {
	b.waiting.Lock()
	defer b.waiting.Unlock()
	b.writes = append(b.writes, write)
	if len(b.writes) == 1 {
		time.AfterFunc(grace, b.CatchUp)
	}
}

// CatchUp returns when the writes that were put off so far are done.
func (b *backlog) CatchUp() {
	b.running.Lock()
	defer b.running.Unlock()
	b.waiting.Lock()
	writes := b.writes
	b.writes = nil
	b.waiting.Unlock()
	for _, write := range writes {
		write()
	}
}
