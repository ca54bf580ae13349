package catalog

import (
	"sync"

	"github.com/sublet-sh/sublet/api"
)

// room counts the bytes of the machine's images: those that it has, and those being unpacked.
type room struct {
	mu             sync.Mutex
	stored, coming int64
}

// A meter keeps one unpacking within the room for images, and above the floor of free disk.
type meter struct {
	catalog  *Catalog
	received func(int)
	taken    int64
}

// newMeter returns a meter, to be released when its image is in place or has failed.
func (c *Catalog) newMeter(received func(int)) (*meter, error) {
	c.room.mu.Lock()
	defer c.room.mu.Unlock()
	return &meter{catalog: c, received: received}, c.countStored()
}

// countStored needs the room's lock.
func (c *Catalog) countStored() error {
	layers, err := c.Trees.Layers()
	if err != nil {
		return err
	}
	c.room.stored = 0
	for _, name := range layers {
		if notes, _ := c.notesOf(name); notes.Project == "" { // a snapshot has none
			c.room.stored += notes.Bytes
		}
	}
	return nil
}

func (m *meter) Received(n int) { m.received(n) }

func (m *meter) Reserve(bytes int64) error {
	c := m.catalog
	c.room.mu.Lock()
	defer c.room.mu.Unlock()
	if c.room.stored+c.room.coming+bytes > int64(c.ImagesMB)<<20 {
		return api.Errorf(api.QuotaExceeded, `the machine's images would take more than their %d MiB (--images-mb); `+
			`an operator can make room with "sublet image rm"`, c.ImagesMB)
	}
	c.room.coming += bytes
	m.taken += bytes
	return c.Monitor.AdmitBytes(bytes)
}

func (m *meter) release() {
	c := m.catalog
	c.room.mu.Lock()
	defer c.room.mu.Unlock()
	c.room.coming -= m.taken
	if c.countStored() != nil {
		c.room.stored += m.taken // until the next count
	}
}
