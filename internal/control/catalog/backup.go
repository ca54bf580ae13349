package catalog

import (
	"context"

	"github.com/sublet-sh/sublet/internal/store"
)

// Names in a snapshot's layer that a backup must know.
const (
	WorkTree   = workTree
	DraftTree  = draftTree
	DraftNotes = draftNotes
)

// Keep keeps layers from the sweep until release is called. One that the sweep has taken already stays gone.
func (c *Catalog) Keep(layers ...string) (release func()) {
	unpin := c.pin(layers...)
	return func() {
		unpin()
		c.wake()
	}
}

// Chain returns the records of a snapshot that is kept or in use, and of all beneath it. With no id there are none.
func (c *Catalog) Chain(ctx context.Context, id string) ([]store.Snapshot, error) {
	return c.chain(ctx, id)
}
