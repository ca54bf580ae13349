package process

import (
	"log/slog"
	"os"
	"path/filepath"
)

// UnrecordedEnds is a folder that notes how sandboxes and jobs ended while the database took no
// writes. Without it, a server that starts after a crash would report a terminated sandbox as lost,
// and run a cancelled job. A note is a symbolic link, for which even a full disk has room.
type UnrecordedEnds string

func (u UnrecordedEnds) path(id string) string { return filepath.Join(string(u), id) }

// Add notes why something has ended.
func (u UnrecordedEnds) Add(id, reason string) {
	if err := os.Symlink(reason, u.path(id)); err != nil {
		slog.Error("cannot note an end that is not on record", "id", id, "error", err)
	}
}

// Reason returns what was noted, or "".
func (u UnrecordedEnds) Reason(id string) string {
	reason, _ := os.Readlink(u.path(id))
	return reason
}

// Remove deletes the note of an end that is on record now.
func (u UnrecordedEnds) Remove(id string) {
	_ = os.Remove(u.path(id)) // there is rarely one, and one that stays is never read
}
