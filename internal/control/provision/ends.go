package provision

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/sublet-sh/sublet/internal/store"
)

// Ends stores how leases and jobs have ended. An end cannot be taken back, so a write that fails is retried.
//
// Meanwhile the end is noted in a folder, as a symbolic link, for which even a full disk has room. Without the
// note, a server that starts after a crash would report a terminated sandbox as lost, and run a cancelled job.
type Ends struct {
	Store  *store.Store
	Folder string
}

// An End is why and when a lease or a job has ended.
type End struct {
	ID, Reason string
	At         time.Time
}

// Record calls write until it succeeds, and then recorded. It returns after the first try.
func (e Ends) Record(end End, write func() error, recorded func()) {
	err := e.Store.Retry(func() error {
		if err := write(); err != nil {
			e.Note(end)
			return err
		}
		recorded()
		e.Forget(end.ID)
		return nil
	})
	if err != nil {
		slog.Error("cannot record the end of a sandbox or a job yet", "id", end.ID, "error", err)
	}
}

// Note keeps an end that is not on record for a later server. It is safe to repeat.
func (e Ends) Note(end End) {
	err := os.Symlink(fmt.Sprint(end.Reason, " ", end.At.UnixMicro()), e.path(end.ID))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		slog.Error("cannot note an end that is not on record", "id", end.ID, "error", err)
	}
}

// Noted returns the end that an earlier server could not record, if there is one.
func (e Ends) Noted(id string) (end End, found bool) {
	note, _ := os.Readlink(e.path(id))
	var microseconds int64
	if _, err := fmt.Sscan(note, &end.Reason, &microseconds); err != nil {
		return End{}, false
	}
	end.ID = id
	end.At = time.UnixMicro(microseconds).UTC()
	return end, true
}

// Forget deletes the note of an end that is on record now.
func (e Ends) Forget(id string) {
	_ = os.Remove(e.path(id)) // there is rarely one, and one that stays is never read
}

func (e Ends) path(id string) string { return filepath.Join(e.Folder, id) }
