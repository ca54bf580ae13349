package admin

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// Restored says what a backup held.
type Restored struct {
	CreatedAt  time.Time `json:"created_at"`
	Projects   int       `json:"projects"`
	Workspaces int       `json:"workspaces"`
	Secrets    int       `json:"secrets"`
	// NeedsKey says that it holds secrets, or the masks of workspaces, which only its master key opens.
	NeedsKey bool `json:"needs_key"`
}

// Restore fills a state folder that has no database, and whose lock the caller
// holds. Nothing takes its place before the whole backup has been checked.
func Restore(ctx context.Context, folder state.Folder, r io.Reader) (Restored, error) {
	for _, name := range []string{state.Database, state.Workspaces} {
		if _, err := os.Lstat(folder.Path(name)); !errors.Is(err, fs.ErrNotExist) {
			return Restored{}, fmt.Errorf("%s exists, and a restore replaces nothing; "+
				"name a new folder with --state, or move this one away", folder.Path(name))
		}
	}
	files, err := trees.Open(folder)
	if err != nil {
		return Restored{}, err
	}
	staged, err := files.Prepare()
	if err != nil {
		return Restored{}, err
	}
	defer staged.Discard()
	if err := os.Mkdir(filepath.Join(staged.Path, state.Workspaces), 0o700); err != nil {
		return Restored{}, err
	}
	if err := unpackBackup(r, staged.Path); err != nil {
		return Restored{}, fmt.Errorf("the backup cannot be unpacked, and nothing was restored: %w", err)
	}
	restored, err := checkBackup(ctx, staged.Path)
	if err != nil {
		return Restored{}, err
	}
	// The database comes last, since it is what makes the folder a server's.
	for _, name := range []string{state.Workspaces, state.Database} {
		if err := staged.CommitEntry(name, trees.Key(name)); err != nil {
			return Restored{}, err
		}
	}
	return restored, nil
}

func unpackBackup(r io.Reader, staging string) error {
	decompressed, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(staging)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := archive.Unpack(decompressed, root); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, decompressed) // its checksum is at the very end
	return err
}

// checkBackup checks what was unpacked, notes the restore in its trail, and counts what it holds.
func checkBackup(ctx context.Context, staging string) (Restored, error) {
	var m backupManifest
	content, err := os.ReadFile(filepath.Join(staging, manifestFile))
	database := filepath.Join(staging, state.Database)
	info, statErr := os.Lstat(database)
	if errors.Join(err, statErr, json.Unmarshal(content, &m)) != nil || !info.Mode().IsRegular() {
		return Restored{}, errors.New(`this archive is not from "sublet backup", and nothing was restored`)
	}
	if m.Format > backupFormat {
		return Restored{}, fmt.Errorf("a newer Sublet wrote this backup (format %d, where this one knows %d); upgrade",
			m.Format, backupFormat)
	}
	s, err := store.Open(ctx, database)
	if err != nil {
		return Restored{}, err
	}
	projects, projectsErr := s.AllProjects(ctx)
	workspaces, workspacesErr := s.AllWorkspaces(ctx)
	secrets, secretsErr := s.AllSecrets(ctx)
	hasSealed, sealedErr := s.HasSealed(ctx)
	err = errors.Join(projectsErr, workspacesErr, secretsErr, sealedErr,
		s.Record(api.Event{Kind: api.KindAdminServer, Outcome: api.OutcomeOK, Operation: "restore"}), s.Close())
	return Restored{
		CreatedAt: m.CreatedAt, Projects: len(projects), Workspaces: len(workspaces), Secrets: len(secrets),
		NeedsKey: len(secrets) > 0 || hasSealed,
	}, err
}
