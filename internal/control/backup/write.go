package backup

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Service makes the backups of a running server. It is safe for concurrent use.
type Service struct {
	State      state.Folder
	Space      ids.Space
	Store      *store.Store
	Trees      *trees.Store
	Monitor    *capacity.Monitor
	Catalog    *catalog.Catalog
	Workspaces *workspace.Service
	Sandboxes  *lease.Service
}

// A writer is one call of [Service.Write].
type writer struct {
	*Service
	archive *trees.Packer
	// folder is for temporary files, and copied is the copy of the database there.
	folder string
	copied *store.Store

	// These are what the copy has: its projects' slots, its sandboxes that last, and its snapshots by id.
	slots     map[string]int
	lasting   []lasting
	snapshots map[string]store.Snapshot
	// layers has those that the archive needs, and releases what lets the sweep have them again.
	layers   map[string]bool
	releases []func()
}

// Write writes a backup, with all that was stored before the call and is not deleted during it.
// However slowly out takes it, no other call waits for that.
func (s *Service) Write(ctx context.Context, out io.Writer) error {
	temporary, err := s.Trees.Prepare()
	if err != nil {
		return err
	}
	defer temporary.Discard()
	compressed, _ := gzip.NewWriterLevel(out, gzip.BestSpeed)
	w := &writer{
		Service: s, archive: trees.NewPacker(compressed), folder: temporary.Path,
		slots: map[string]int{}, snapshots: map[string]store.Snapshot{}, layers: map[string]bool{},
	}
	defer w.releaseLayers()
	err = w.write(ctx)
	switch {
	case errors.Is(err, store.ErrNotAFile):
		return api.Errorf(api.Unsupported, "a cluster has no one backup; "+
			"use pg_dump for its records, and copy each node's state folder for its files")
	case errors.Is(err, store.ErrKeyChanged):
		return api.Errorf(api.Conflict, "the master key was replaced during the backup; make another")
	case err != nil:
		// The reply has begun, and so cannot say why.
		slog.ErrorContext(ctx, "a backup has failed", "error", err)
		return err
	}
	return errors.Join(w.archive.Close(), compressed.Close())
}

func (w *writer) write(ctx context.Context) (err error) {
	database := filepath.Join(w.folder, state.Database)
	began := manifest{Format: format, CreatedAt: store.Now()}
	if err := w.Store.CopyTo(ctx, database); err != nil {
		return err
	}
	if w.copied, err = store.Open(ctx, database); err != nil {
		return err
	}
	if err := errors.Join(w.addFiles(ctx, began), w.copied.Close()); err != nil {
		return err
	}
	return addFile(ctx, w.archive, state.Database, database)
}

func (w *writer) addFiles(ctx context.Context, began manifest) error {
	for _, step := range []func(context.Context) error{
		w.keepLayers,
		w.findSlots,
		w.findLasting,
		func(ctx context.Context) error { return w.addManifest(ctx, began) },
		// Logs come first, so that a command which has ended by its log has left its files too.
		w.addLogs,
		w.addWorkspaces,
		w.addSandboxes,
		w.addLayers,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	// By a restore, queued jobs have most likely run, and none may run twice.
	return errors.Join(w.copied.AbandonQueues(), w.copied.ForgetSealedOfOthers())
}

func (w *writer) findSlots(ctx context.Context) error {
	projects, err := w.copied.AllProjects(ctx)
	for _, project := range projects {
		w.slots[project.ID] = project.Slot
	}
	return err
}

func (w *writer) addManifest(ctx context.Context, m manifest) error {
	content, err := json.Marshal(m)
	if err != nil {
		return err
	}
	file := filepath.Join(w.folder, manifestFile)
	if err := os.WriteFile(file, content, 0o600); err != nil {
		return err
	}
	return addFile(ctx, w.archive, manifestFile, file)
}

func (w *writer) noteOf(k kind, what, name, project string) note {
	return note{
		Kind: k, Title: fmt.Sprintf("the %s %s of the project %s", what, name, project),
		Slot: w.slots[project], Rootless: w.Space.Rootless(),
	}
}

// updateSealed gives the copy an owner's env and masks as they are now. A mask is stored
// before its value can reach a file, so call it after reading the owner's files.
func (w *writer) updateSealed(ctx context.Context, project, owner string) error {
	batch, err := w.Store.SealedOf(ctx, project, owner)
	if err != nil {
		return err
	}
	return w.copied.PutSealed(batch)
}

func addFile(ctx context.Context, to *trees.Packer, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return to.AddFile(ctx, name, file)
}

func addTree(ctx context.Context, to *trees.Packer, name string, n note, top *os.File, layout trees.Layout) error {
	encoded, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return to.AddTree(ctx, name, string(encoded), top, layout)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
