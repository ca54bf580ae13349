package lease

import (
	"log/slog"
	"os"
	"path/filepath"
)

// UnrecordedEnds is a folder that notes which sandboxes were terminated while the database took
// no writes, so that a server which starts after a crash does not report them as lost.
// A note is an empty file, for which even a full disk has room.
type UnrecordedEnds string

func (u UnrecordedEnds) path(id string) string { return filepath.Join(string(u), id) }

func (u UnrecordedEnds) add(id string) {
	if err := os.WriteFile(u.path(id), nil, 0o600); err != nil {
		slog.Error("cannot note the end of a sandbox", "sandbox", id, "error", err)
	}
}

func (u UnrecordedEnds) has(id string) bool {
	_, err := os.Lstat(u.path(id))
	return err == nil
}

func (u UnrecordedEnds) remove(id string) {
	_ = os.Remove(u.path(id)) // there is rarely one, and one that stays is never looked at
}
