package catalog

import (
	"cmp"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"
)

func TestUnpackingsShareTheRoomForImages(t *testing.T) {
	files, err := trees.Open(state.Folder(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	c := &Catalog{Trees: files, Monitor: &capacity.Monitor{}, ImagesMB: 1}
	first, firstErr := c.newMeter(nil)
	second, secondErr := c.newMeter(nil)
	if err := cmp.Or(firstErr, secondErr, first.Reserve(600<<10)); err != nil {
		t.Fatal(err)
	}
	if err := second.Reserve(600 << 10); api.CodeOf(err) != api.QuotaExceeded {
		t.Errorf("beside the first: %v", err)
	}
	first.release()
	if err := second.Reserve(600 << 10); err != nil {
		t.Errorf("once the first has failed: %v", err)
	}
}
