package catalog

import (
	"cmp"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/state"
)

func TestUnpackingsShareTheRoomForImages(t *testing.T) {
	c := &Catalog{State: state.Folder(t.TempDir()), Monitor: &capacity.Monitor{}, ImagesMB: 1}
	if err := c.Prepare(); err != nil {
		t.Fatal(err)
	}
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
