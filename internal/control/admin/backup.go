package admin

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	backupFormat = 1
	manifestFile = "sublet-backup.json"
)

type backupManifest struct {
	Format    int       `json:"format"`
	CreatedAt time.Time `json:"created_at"`
}

// Backups copies the database and the workspaces of a running server to one archive. [Restore] unpacks it.
//
// A backup is a gzipped tar archive: a manifest, the database, and the folder
// workspaces. It holds secrets and masks only encrypted and tokens only hashed. The master
// key, commands' output, images, snapshots, live folders of the host and what drafts borrow are not in it.
type Backups struct {
	Trees      *trees.Store
	Store      *store.Store
	Workspaces *workspace.Service
}

// Write writes a backup. The database is as of one moment, and each file as of when it is read.
func (s *Backups) Write(ctx context.Context, w io.Writer) error {
	scratch, err := s.Trees.Prepare()
	if err != nil {
		return err
	}
	defer scratch.Discard()
	workspaces, err := s.snapshot(ctx, scratch.Path)
	if errors.Is(err, store.ErrNotAFile) {
		return api.Errorf(api.Unsupported, "a cluster has no one backup; "+
			"use pg_dump for its records, and copy each node's state folder for its workspaces")
	} else if err != nil {
		return err
	}
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	entries := tar.NewWriter(compressed)
	if err := entries.AddFS(os.DirFS(scratch.Path)); err != nil {
		return err
	}
	for _, record := range workspaces {
		if err := s.addWorkspace(entries, record); err != nil {
			return fmt.Errorf("the workspace %s of the project %s: %w", record.Name, record.Project, err)
		}
	}
	return errors.Join(entries.Close(), compressed.Close())
}

// snapshot fills a folder with the manifest and the database, and returns the workspaces that the latter has.
func (s *Backups) snapshot(ctx context.Context, folder string) ([]store.Workspace, error) {
	content, err := json.Marshal(backupManifest{Format: backupFormat, CreatedAt: store.Now()})
	database := filepath.Join(folder, state.Database)
	err = errors.Join(err, os.WriteFile(filepath.Join(folder, manifestFile), content, 0o600))
	if err := errors.Join(err, s.Store.CopyTo(ctx, database)); err != nil {
		return nil, err
	}
	copied, err := store.Open(ctx, database)
	if err != nil {
		return nil, err
	}
	workspaces, err := copied.AllWorkspaces(ctx)
	// By a restore, queued jobs have most likely run, and none may run twice.
	return workspaces, errors.Join(err,
		copied.AbandonQueues(), copied.ForgetLayers(), copied.KeepOnlyWorkspaceMasks(), copied.Close())
}

func (s *Backups) addWorkspace(entries *tar.Writer, record store.Workspace) error {
	if record.IsLive() {
		return nil
	}
	defer s.Workspaces.Hold(record.Project, record.Name)()
	// A root for each, so that no link leads from one workspace into another.
	name := path.Join(state.Workspaces, record.Project, record.Name)
	root, err := os.OpenRoot(s.Trees.Path(trees.Workspace(record.Project, record.Name)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // deleted just now
	} else if err != nil {
		return err
	}
	defer root.Close()
	if err := archive.AddLiveFolder(entries, root, name); err != nil || !record.Draft {
		return err
	}
	marks, err := draft.Marks(root.Name())
	if err != nil || marks == nil {
		return err
	}
	header := &tar.Header{Name: path.Join(name, draft.MarksFile), Mode: 0o600, Size: int64(len(marks))}
	if err := entries.WriteHeader(header); err != nil {
		return err
	}
	_, err = entries.Write(marks)
	return err
}
