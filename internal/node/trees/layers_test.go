package trees

import (
	"cmp"
	"errors"
	"os"
	"testing"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestDerivingAsksForRoomAndLeavesNothingPartial(t *testing.T) {
	testenv.NeedRoot(t)
	store, err := Open(state.Folder(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	layer := Layer("image")
	folder := store.Path(layer)
	other, _ := ids.ParseRange("ids_100000_0")
	original := CopyIn(folder, ids.Plain)
	if err := cmp.Or(os.MkdirAll(original, 0o755), os.WriteFile(original+"/file", make([]byte, 1<<20), 0o644), os.Link(original+"/file", original+"/twin")); err != nil {
		t.Fatal(err)
	}
	errFull := errors.New("full")
	_, err = store.View(layer, other, func(int64) error { return errFull })
	if entries, _ := os.ReadDir(folder); !errors.Is(err, errFull) || len(entries) != 1 || !disk.Empty(store.InTrash("")) {
		t.Errorf("with no room: %v, and the layer has %v", err, entries)
	}
	var asked int64
	view, err := store.View(layer, other, func(bytes int64) error { asked += bytes; return nil })
	if err != nil || disk.Empty(view) || asked>>20 != 1 {
		t.Errorf("with room: %v, after asking for %d bytes", err, asked)
	}
	asked = 0
	if _, err := store.View(layer, other.Trading(1000, 1001), func(bytes int64) error { asked += bytes; return nil }); err != nil || asked>>20 != 0 {
		t.Errorf("with traded ids: %v, after asking for %d bytes", err, asked)
	}
}
