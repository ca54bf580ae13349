package catalog

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

// While a sandbox runs on a layer that has no name left, sweeps come at pauses that double between these.
const minPause, maxPause = 50 * time.Millisecond, time.Minute

// Run deletes the layers that nothing needs, until ctx ends.
func (c *Catalog) Run(ctx context.Context) {
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		again := time.After(time.Hour) // by when some of the build cache may have expired
		if c.sweep(ctx) {
			again = time.After(pause)
		}
		select {
		case <-c.woken:
			pause = minPause / 2
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// wake asks for a sweep.
func (c *Catalog) wake() {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

// ProjectDeleted has the files of a project's images and snapshots deleted, now that their records are.
func (c *Catalog) ProjectDeleted() { c.wake() }

// pin keeps layers, and those beneath them, until release is called.
func (c *Catalog) pin(layers ...string) (release func()) {
	count := func(more int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, name := range layers {
			c.pins[name] += more
			if c.pins[name] == 0 {
				delete(c.pins, name)
			}
		}
	}
	count(+1)
	return func() { count(-1) }
}

// Keep keeps layers from the sweep until release is called. One that the sweep has taken already stays gone.
func (c *Catalog) Keep(layers ...string) (release func()) {
	unpin := c.pin(layers...)
	return func() {
		unpin()
		c.wake()
	}
}

// sweep deletes what nothing needs, and reports whether it has had to leave something for later.
func (c *Catalog) sweep(ctx context.Context) (again bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	again, err := c.sweepLocked(ctx)
	if err != nil && ctx.Err() == nil {
		slog.Error("cannot delete the images and snapshots that nothing needs", "error", err)
	}
	return again || err != nil
}

func (c *Catalog) sweepLocked(ctx context.Context) (again bool, err error) {
	images, imagesErr := c.Store.AllImages(ctx)
	snapshots, snapshotsErr := c.Store.AllSnapshots(ctx)
	built, builtErr := c.Store.AllBuiltImages(ctx)
	cached, cachedErr := c.Store.AllBuiltLayers(ctx)
	layers, layersErr := c.Trees.Layers()
	if err := errors.Join(imagesErr, snapshotsErr, builtErr, cachedErr, layersErr); err != nil {
		return true, err
	}
	named := map[string]bool{"": true}
	for _, record := range images {
		named[record.Layer] = true
	}
	for _, record := range built {
		named[record.Layer] = true
	}
	for _, record := range snapshots {
		named[record.ID] = !record.Deleted
		named[MemoryLayer(record.ID)] = !record.Deleted
	}
	// Spares would keep a layer for minutes.
	maps.DeleteFunc(c.opened, func(key opening, opened *image.Image) bool {
		stale := !named[key.Snapshot] || key.Snapshot == "" && !named[key.Layer]
		if stale {
			c.Sandboxes.DropSpares(opened)
		}
		return stale
	})
	named = c.withCache(c.withChains(withAllBeneath(named, snapshots)), cached)
	live, err := c.Store.LiveSandboxes(ctx)
	if err != nil {
		return true, err
	}
	for _, record := range live {
		named[MemoryLayer(record.ID)] = record.Hibernated
	}
	var unnamed []string
	for _, name := range layers {
		if !named[name] {
			unnamed = append(unnamed, name)
		}
	}
	if unnamed == nil {
		return false, nil
	}
	inUse, err := c.Sandboxes.InUse()
	if err != nil {
		return true, err
	}
	busy := inUse.Layers
	for _, record := range live { // those on disk too
		busy[record.Layer], busy[record.Snapshot], busy[record.RollingFrom] = true, true, true
	}
	for name := range c.pins {
		busy[name] = true
	}
	busy = c.withChains(withAllBeneath(busy, snapshots))
	for _, name := range unnamed {
		if busy[name] {
			again = true
		} else {
			err = errors.Join(err, c.deleteLayer(name))
		}
	}
	return again, err
}

// withAllBeneath adds to a set of layers those that they lie on.
func withAllBeneath(layers map[string]bool, snapshots []store.Snapshot) map[string]bool {
	beneath := map[string]store.Origin{}
	for _, record := range snapshots {
		beneath[record.ID] = record.Beneath
	}
	// An id says nothing of which lies on which, since calls race and clocks are set back.
	for _, record := range snapshots {
		for id := record.ID; id != "" && layers[id]; {
			next := beneath[id]
			isKnown := layers[next.Snapshot]
			layers[next.Snapshot], layers[next.Layer] = true, true
			if id = next.Snapshot; isKnown {
				break // it has had its turn, or will
			}
		}
	}
	return layers
}

// withChains adds to a set of layers those that the images' among them lie on.
func (c *Catalog) withChains(layers map[string]bool) map[string]bool {
	for top, isIn := range maps.Clone(layers) {
		if isIn && !strings.HasPrefix(top, store.SnapshotPrefix) && !IsMemoryLayer(top) {
			for _, name := range c.LayersOf(top) {
				layers[name] = true
			}
		}
	}
	return layers
}

// withCache adds to a set of layers the build cache that has not expired. That keeps none of the machine's images.
func (c *Catalog) withCache(layers map[string]bool, cached []store.BuiltLayer) map[string]bool {
	isLost := func(name string) bool { return !layers[name] && !strings.HasPrefix(name, builtPrefix) }
	for _, record := range cached {
		if record.CacheKey == "" || time.Since(record.UsedAt) > cacheLifetime {
			continue
		}
		if chain := c.LayersOf(record.Name); !slices.ContainsFunc(chain, isLost) {
			for _, name := range chain {
				layers[name] = true
			}
		}
	}
	return layers
}

func (c *Catalog) deleteLayer(name string) error {
	// The record goes first, since only a folder leads a sweep to it.
	forget := c.Store.DeleteBuiltLayer
	if strings.HasPrefix(name, store.SnapshotPrefix) {
		forget = c.Store.DeleteSnapshot
	} else if IsMemoryLayer(name) {
		forget = c.forgetDescription
	}
	if err := forget(name); err != nil {
		return err
	}
	defer c.notes.Delete(name)
	return c.Trees.Remove(trees.Layer(name))
}
