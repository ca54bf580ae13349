package draft

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/internal/state"
)

// Run deletes the applies that are too old to undo, and the layers that no draft has used for a day, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for {
		s.sweep()
		select {
		case <-time.After(time.Hour):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) sweep() {
	for _, applies := range entriesIn(s.State.Path(state.Applies)) {
		for _, home := range entriesIn(applies) {
			info, err := os.Stat(filepath.Join(home, finishedJournal))
			if err == nil && time.Since(info.ModTime()) > undoLifetime {
				s.discard(home)
			}
		}
	}
	s.layersMu.Lock()
	defer s.layersMu.Unlock()
	s.removeUnusedLayers("", unusedLayerLifetime)
}

// removeUnusedLayers takes the layers whose names have a prefix, and that no draft has used for some time.
// The caller holds layersMu.
func (s *Store) removeUnusedLayers(prefix string, unusedFor time.Duration) {
	layers, _ := os.ReadDir(s.layerPath("")) // there may be none
	for _, layer := range layers {
		var pin syscall.Stat_t
		_ = syscall.Stat(filepath.Join(s.layerPath(layer.Name()), pinFile), &pin) // without one, it is of no use
		if pin.Nlink > 1 || time.Since(time.Unix(pin.Ctim.Unix())) < unusedFor ||
			!strings.HasPrefix(layer.Name(), prefix) {
			continue
		}
		s.discard(s.layerPath(layer.Name()))
	}
}

// discard deletes a folder of the state folder in the background. What a crash leaves, the next start deletes.
func (s *Store) discard(name string) {
	trash, err := os.MkdirTemp(s.State.Path(state.Trash), "removed-")
	if err != nil {
		trash = name
	}
	_ = os.Rename(name, filepath.Join(trash, "folder"))
	go os.RemoveAll(trash) //nolint:errcheck // as above
}
