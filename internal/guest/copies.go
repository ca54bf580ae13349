package guest

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
)

// copiesFile is how programs tell that they have been copied. gVisor's /dev is part of a memory image.
const copiesFile = "/dev/sublet-copies"

// A copyCount says how often the sandbox has gone on from an image that others may go on from too.
type copyCount struct {
	file  *os.File
	count int
}

func newCopyCount() (*copyCount, error) {
	file, err := os.OpenFile(copiesFile, os.O_WRONLY|os.O_CREATE, 0o444)
	if err != nil {
		return nil, err
	}
	c := &copyCount{file: file}
	return c, c.publish()
}

func (c *copyCount) publish() error {
	_, err := c.file.WriteAt(fmt.Appendln(nil, c.count), 0)
	return err
}

// noteCopy is called in a copy before its processes go on.
func (g *guest) noteCopy() error {
	g.processes.mu.Lock()
	g.bridged.copies.count++
	err := g.bridged.copies.publish()
	running := slices.Collect(maps.Values(g.processes.running))
	g.processes.mu.Unlock()
	for _, p := range running {
		if p.interpreter != nil && !p.gone.Load() {
			p.tellDriver(syscall.SIGURG, "copied")
		}
	}
	return err
}
