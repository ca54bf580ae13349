package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

// keepLayers keeps the copy's snapshots, and its imported and built images, from the sweep.
func (w *writer) keepLayers(ctx context.Context) error {
	snapshots, snapshotsErr := w.copied.AllSnapshots(ctx)
	images, err := w.copied.AllImages(ctx)
	built, builtErr := w.copied.AllBuiltImages(ctx)
	if err := errors.Join(snapshotsErr, builtErr, err); err != nil {
		return err
	}
	for _, record := range built {
		w.keep(w.Catalog.LayersOf(record.Layer)...)
	}
	for _, record := range snapshots {
		w.snapshots[record.ID] = record
	}
	for _, record := range snapshots {
		if !record.Deleted {
			w.keep(w.layersOf(record.Origin())...)
		}
		if record.Memory && !record.Deleted {
			w.keep(catalog.MemoryLayer(record.ID))
		}
	}
	for _, record := range images {
		if record.Imported {
			w.keep(w.Catalog.LayersOf(record.Layer)...)
		}
	}
	return nil
}

// keepOrigin does so for what a sandbox lies on now. After a rollback, that may be newer than the copy.
func (w *writer) keepOrigin(ctx context.Context, origin store.Origin) error {
	chain, err := w.Catalog.Chain(ctx, origin.Snapshot)
	if err != nil {
		return err
	}
	for _, record := range chain {
		if _, known := w.snapshots[record.ID]; known {
			continue
		}
		w.snapshots[record.ID] = record
		err := errors.Join(w.copied.AddDeletedSnapshot(record), w.updateSealed(ctx, record.Project, record.ID))
		if err != nil {
			return err
		}
	}
	w.keep(w.layersOf(origin)...)
	return nil
}

func (w *writer) layersOf(origin store.Origin) (layers []string) {
	layers = w.Catalog.LayersOf(origin.Layer)
	for id := origin.Snapshot; id != ""; id = w.snapshots[id].Beneath.Snapshot {
		layers = append(layers, id)
	}
	return layers
}

func (w *writer) keep(layers ...string) {
	w.releases = append(w.releases, w.Catalog.Keep(layers...))
	for _, name := range layers {
		w.layers[name] = true
	}
}

func (w *writer) releaseLayers() {
	for _, release := range w.releases {
		release()
	}
}

// addLayers comes after the sandboxes, whose rollbacks have put their snapshots' layers in place by then.
func (w *writer) addLayers(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(w.layers)) {
		found, err := w.addLayer(ctx, name)
		if err != nil {
			return fmt.Errorf("the image or snapshot %s: %w", name, err)
		}
		if w.layers[name] = found; !found {
			slog.WarnContext(ctx, "a backup lacks an image or a snapshot whose files are gone", "layer", name)
		}
	}
	return w.forgetLayersLeftOut(ctx)
}

func (w *writer) forgetLayersLeftOut(ctx context.Context) error {
	isLeftOut := func(layer string) bool { return !w.layers[layer] }
	lacks := func(top string) bool { return slices.ContainsFunc(w.Catalog.LayersOf(top), isLeftOut) }
	images, imagesErr := w.copied.AllImages(ctx)
	built, builtErr := w.copied.AllBuiltImages(ctx)
	cached, err := w.copied.AllBuiltLayers(ctx)
	err = errors.Join(imagesErr, builtErr, err)
	for _, record := range images {
		if lacks(record.Layer) {
			err = errors.Join(err, w.copied.ForgetImage(record.Name))
		}
	}
	for _, record := range built {
		if lacks(record.Layer) {
			err = errors.Join(err, w.copied.ForgetBuiltImage(record))
		}
	}
	for _, record := range cached {
		if isLeftOut(record.Name) {
			err = errors.Join(err, w.copied.DeleteBuiltLayer(record.Name))
		}
	}
	for id, record := range w.snapshots {
		if slices.ContainsFunc(w.layersOf(record.Origin()), isLeftOut) {
			err = errors.Join(err, w.copied.DeleteSnapshot(id))
		}
	}
	return err
}

// addLayer reports false for one that was deleted before it could be kept.
func (w *writer) addLayer(ctx context.Context, layer string) (found bool, err error) {
	name := string(trees.Layer(layer))
	folder := w.Trees.Path(trees.Layer(layer))
	entries, err := os.ReadDir(folder)
	if err == nil && catalog.IsMemoryLayer(layer) {
		return true, w.addMemory(ctx, w.archive, layer)
	}
	owner, found := fullestCopy(entries)
	if err != nil || !found {
		return false, unlessMissing(err)
	}
	record, isSnapshot := w.snapshots[layer]
	n := note{Kind: imageKind, Title: "the image " + w.imageName(ctx, layer)}
	if notes := w.Catalog.NotesOf(store.Origin{Layer: layer}); notes.Project != "" {
		n = w.noteOf(imageKind, "built layer", layer, notes.Project)
		if notes.OnHost {
			n.Kind, n.OnHost = scratchKind, true
		}
	} else if isSnapshot {
		n = w.noteOf(scratchKind, "snapshot", layer, record.Project)
		n.OnHost = record.Beneath.Layer == ""
	}
	layout := n.layoutIn(w.Space, owner)
	if err := w.addFolder(ctx, path.Join(name, layerFiles), n, trees.CopyIn(folder, owner), layout); err != nil {
		return false, err
	}
	for _, entry := range entries {
		inArchive, onDisk := path.Join(name, entry.Name()), filepath.Join(folder, entry.Name())
		if entry.Type().IsRegular() {
			err = addFile(ctx, w.archive, inArchive, onDisk)
		} else if entry.Name() == catalog.DraftTree {
			n.Kind = draftKind
			err = w.addFolder(ctx, inArchive, n, onDisk, w.claimedLayout(n, onDisk))
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// addMemory adds a memory image as it is, and so encrypted.
func (w *writer) addMemory(ctx context.Context, to *trees.Packer, layer string) error {
	key := trees.Layer(layer)
	entries, err := os.ReadDir(w.Trees.Path(key))
	for _, entry := range entries {
		if err == nil {
			err = addFile(ctx, to, path.Join(string(key), entry.Name()), filepath.Join(w.Trees.Path(key), entry.Name()))
		}
	}
	return err
}

// imageName returns the layer's own name for an image that has lost all others.
func (w *writer) imageName(ctx context.Context, layer string) string {
	images, _ := w.copied.AllImages(ctx) // the name is only for messages
	for _, record := range images {
		if slices.Contains(w.Catalog.LayersOf(record.Layer), layer) {
			return record.Name
		}
	}
	return layer
}

// fullestCopy picks, among a layer's copies, one whose ids tell the most owners apart.
func fullestCopy(entries []fs.DirEntry) (best ids.Range, found bool) {
	highest := func(r ids.Range) int { return r.Host(ids.Nobody) - r.Host(0) }
	for _, entry := range entries {
		if owner, ok := ids.ParseRange(entry.Name()); ok && (!found || highest(owner) > highest(best)) {
			best, found = owner, true
		}
	}
	return best, found
}

func (w *writer) addFolder(ctx context.Context, name string, n note, folder string, layout trees.Layout) error {
	top, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer top.Close()
	return addTree(ctx, w.archive, name, n, top, layout)
}
