package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/state"
)

// Incompatible returns, by name, the live sandboxes of a state folder whose guests this server cannot talk to.
// It writes nothing, and sends those guests nothing.
func Incompatible(folder state.Folder, r runtime.Runtime) (map[string]runtime.Instance, error) {
	entries, err := os.ReadDir(folder.Path(state.Sandboxes))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found := map[string]runtime.Instance{}
	for _, entry := range entries {
		path := filepath.Join(folder.Path(state.Sandboxes), entry.Name())
		saved, _ := readState(path) // without it, the version is not known
		if guestclient.Supports(saved.Protocol) {
			continue
		}
		conn, err := guestclient.Connect(path)
		if err == nil {
			conn.Close()
		}
		if !errors.Is(err, guestclient.ErrGone) {
			found[entry.Name()] = r.Load(path, saved.Runtime)
		}
	}
	return found, nil
}
