package process

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// UnrecordedEnds is a folder that notes how sandboxes and jobs ended while the database took no
// writes. Without it, a server that starts after a crash would report a terminated sandbox as lost,
// and run a cancelled job. A note is a symbolic link, for which even a full disk has room.
type UnrecordedEnds string

func (u UnrecordedEnds) path(id string) string { return filepath.Join(string(u), id) }

// Add notes why and when something has ended.
func (u UnrecordedEnds) Add(id, reason string, at time.Time) {
	if err := os.Symlink(fmt.Sprint(reason, " ", at.UnixMicro()), u.path(id)); err != nil {
		slog.Error("cannot note an end that is not on record", "id", id, "error", err)
	}
}

// Read returns what was noted. The reason is empty if nothing was.
func (u UnrecordedEnds) Read(id string) (reason string, at time.Time) {
	note, _ := os.Readlink(u.path(id))
	var microseconds int64
	if _, err := fmt.Sscan(note, &reason, &microseconds); err != nil {
		return "", time.Time{}
	}
	return reason, time.UnixMicro(microseconds).UTC()
}

// Remove deletes the note of an end that is on record now.
func (u UnrecordedEnds) Remove(id string) {
	_ = os.Remove(u.path(id)) // there is rarely one, and one that stays is never read
}
