package layer

import (
	"cmp"
	"errors"
	"os"
	"testing"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestDerivingAsksForRoomAndLeavesNothingPartial(t *testing.T) {
	testenv.NeedRoot(t)
	folder, staging := t.TempDir(), t.TempDir()
	other, _ := ids.ParseRange("ids_100000_0")
	original := Path(folder, ids.Plain)
	if err := cmp.Or(os.Mkdir(original, 0o755), os.WriteFile(original+"/file", make([]byte, 1<<20), 0o644), os.Link(original+"/file", original+"/twin")); err != nil {
		t.Fatal(err)
	}
	errFull := errors.New("full")
	err := Derive(t.Context(), folder, other, staging, func(int64) error { return errFull })
	if entries, _ := os.ReadDir(folder); !errors.Is(err, errFull) || len(entries) != 1 || !disk.Empty(staging) {
		t.Errorf("with no room: %v, and the layer has %v", err, entries)
	}
	var asked int64
	err = Derive(t.Context(), folder, other, staging, func(bytes int64) error { asked += bytes; return nil })
	if err != nil || !Has(folder, other) || asked>>20 != 1 {
		t.Errorf("with room: %v, after asking for %d bytes", err, asked)
	}
}
