package capacity

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

const (
	// reserveFile holds disk for the day that it fills. The calls that make room, such as
	// a command that deletes files, must be recorded first, and so need a little themselves.
	reserveFile     = "reserve"
	maxReserveBytes = 16 << 20
)

// keepReserve takes the reserve while the disk is above its floor, and gives it up when the disk is full.
func (m *Monitor) keepReserve(space disk.Space) {
	path := filepath.Join(m.Folder, reserveFile)
	size := min(m.Disk/16, maxReserveBytes)
	switch {
	case space.Full():
		m.hasReserve = false
		dropReserve(m.Folder)
	case !m.hasReserve && size > 0 && space.Free > m.Disk+size:
		m.hasReserve = true // if it cannot be had now, the next look would do no better
		if err := allocate(path, size); err != nil {
			slog.Warn("cannot reserve room for the records of a full disk", "error", err)
		}
	}
}

func dropReserve(folder string) {
	if os.Remove(filepath.Join(folder, reserveFile)) == nil {
		slog.Warn("the disk is full, so the server gives up its reserve")
	}
}

// MakeRoomToStart gives up a state folder's reserve if its disk is full, and fails if it still is.
func MakeRoomToStart(folder string) error {
	isFull := func() bool {
		space, err := disk.SpaceAt(folder)
		return err == nil && space.Full()
	}
	if isFull() {
		dropReserve(folder)
	}
	if isFull() {
		return fmt.Errorf("the disk of %s is full; free some of it, and start again. "+
			"Nothing is damaged, and live sandboxes run on", folder)
	}
	return nil
}

func allocate(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Fallocate(int(file.Fd()), 0, 0, size)
}
