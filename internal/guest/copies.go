package guest

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// copiesFile is how programs tell that they have been copied. gVisor's /dev is part of a memory image.
const copiesFile = "/dev/sublet-copies"

// A copyCount says how often the sandbox has gone on from an image that others may go on from too.
type copyCount struct {
	file  *os.File
	count int
}

// newCopyCount returns nil unless the guest runs on gVisor. It leaves /dev read-only, since a file there would take
// memory that the end of no process frees.
func newCopyCount() (*copyCount, error) {
	if !onGVisor {
		return nil, nil //nolint:nilnil // no other sandbox is copied with its processes
	}
	bind := func() error { return unix.Mount(copiesFile, copiesFile, "", unix.MS_BIND, "") }
	protect := func(at string) error { return unix.Mount("", at, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "") }
	if err := errors.Join(os.WriteFile(copiesFile, nil, 0o444), bind()); err != nil {
		return nil, err
	}
	// That writable mount stays beneath, where only this descriptor reaches it.
	file, err := os.OpenFile(copiesFile, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	c := &copyCount{file: file}
	return c, errors.Join(bind(), protect(copiesFile), protect("/dev"), c.publish())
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
