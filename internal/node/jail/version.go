package jail

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Compatible reports whether this server can talk to the guest. If not, every call is [ErrStalled] and it can only be ended.
func (j *Jail) Compatible() bool {
	return j.version >= guestapi.OldestVersion && guestapi.Version >= j.version
}

// noteVersion lets a later server learn the version without asking a guest that may be slow or speak another.
func (j *Jail) noteVersion() error { return os.Symlink(strconv.Itoa(j.version), j.Path(versionLink)) }

func (j *Jail) recallVersion() {
	j.version = 1 // whose servers left no note
	if note, err := os.Readlink(j.Path(versionLink)); err == nil {
		j.version, _ = strconv.Atoi(note)
	}
}

// Incompatible returns the live jails of a state folder that this server cannot take over.
// It writes nothing, and sends their guests nothing.
func Incompatible(state string) ([]*Jail, error) {
	l := &Launcher{folder: filepath.Join(state, "sandboxes")}
	entries, err := os.ReadDir(l.folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if l.folderFile, err = os.Open(l.folder); err != nil {
		return nil, err
	}
	defer l.folderFile.Close()
	var found []*Jail
	for _, entry := range entries {
		j := l.jail(entry.Name())
		j.recallVersion()
		if !j.Compatible() && !errors.Is(j.findGuest(), ErrGone) {
			j.recallLimits()
			j.closeIdle()
			found = append(found, j)
		}
	}
	return found, nil
}

// Kill ends every process of the sandbox, and leaves its files.
func (j *Jail) Kill() error { return j.kill() }
