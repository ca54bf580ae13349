package store

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"
)

var clock struct {
	sync.Mutex
	last int64
}

// NewID returns a unique id that sorts after every earlier one, which lets lists
// page by id. An id is not a secret.
func NewID(prefix string) string {
	clock.Lock()
	clock.last = max(clock.last+1, time.Now().UnixMicro())
	now := clock.last
	clock.Unlock()
	var random [4]byte
	rand.Read(random[:])
	return fmt.Sprintf("%s_%014x%x", prefix, now, random)
}
