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
type copyCount int

// publish leaves /dev read-only. A file there would take memory that the end of no process frees.
func (c copyCount) publish() error {
	remount := func(flags uintptr) error { return unix.Mount("", "/dev", "", unix.MS_BIND|unix.MS_REMOUNT|flags, "") }
	if err := remount(0); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(copiesFile, fmt.Appendln(nil, int(c)), 0o444), remount(unix.MS_RDONLY))
}

// noteCopy is called in a copy before its processes go on.
func (g *guest) noteCopy() error {
	g.processes.mu.Lock()
	g.bridged.copies++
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
