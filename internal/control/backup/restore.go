package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// Options say for which server a backup is restored.
type Options struct {
	// Space has that server's ids, which this process must have too.
	Space ids.Space
	// KeepTokens leaves the tokens as they were, and so revives any that has been revoked since.
	KeepTokens bool
}

// Restored says what a backup held.
type Restored struct {
	CreatedAt  time.Time `json:"created_at"`
	Projects   int       `json:"projects"`
	Workspaces int       `json:"workspaces"`
	Secrets    int       `json:"secrets"`
	Sandboxes  int       `json:"sandboxes"`
	Snapshots  int       `json:"snapshots"`
	Images     int       `json:"images"`
	// NeedsKey says that it holds secrets, masks or an env, which only its master key opens.
	NeedsKey      bool `json:"needs_key"`
	TokensRevoked bool `json:"tokens_revoked"`
	// Differences name what this server cannot show as the backup has it.
	Differences []string `json:"differences,omitempty"`
}

// restoredEntries are those of the state folder. The database comes last, since it makes the folder a server's.
var restoredEntries = []string{state.Workspaces, state.Layers, state.Sandboxes, state.Logs, state.Database}

// Restore fills a state folder that has no database, and whose lock the caller holds. Nothing takes its place
// before the whole backup has been checked. It returns when all of it would survive a power cut.
func Restore(ctx context.Context, folder state.Folder, r io.Reader, options Options) (Restored, error) {
	if err := checkVacant(folder); err != nil {
		return Restored{}, err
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
	run := &restorer{Options: options, folder: staged.Path}
	if err := run.unpack(ctx, r); err != nil {
		return Restored{}, fmt.Errorf("the backup cannot be unpacked, and nothing was restored: %w", err)
	}
	if err := run.readyRecords(ctx); err != nil {
		return Restored{}, fmt.Errorf("the backup's database cannot be used, and nothing was restored: %w", err)
	}
	if err := commit(folder, staged); err != nil {
		return Restored{}, fmt.Errorf("the backup cannot be put in place, and nothing was restored: %w", err)
	}
	return run.result, nil
}

// checkVacant looks for SQLite's own files too, since it would apply an old journal to the new database.
func checkVacant(folder state.Folder) error {
	var taken []string
	journals := []string{state.Database + "-wal", state.Database + "-shm", state.Database + "-journal"}
	for _, name := range slices.Concat(restoredEntries, journals) {
		if inside, err := os.ReadDir(folder.Path(name)); unlessMissing(err) != nil || len(inside) > 0 {
			taken = append(taken, name)
		}
	}
	if taken == nil {
		return nil
	}
	return fmt.Errorf("%s has %s, and a restore replaces nothing; name a new folder with --state, or move those away",
		folder, strings.Join(taken, ", "))
}

// A restorer is one call of [Restore], which fills a temporary folder.
type restorer struct {
	Options
	folder string
	result Restored
	// moves are made once the whole archive has been read, since its hard links go by its own names.
	moves      []move
	workspaces []trees.Key
}

func (r *restorer) path(name string) string { return filepath.Join(r.folder, name) }

// readyRecords notes the restore in the trail, revokes the tokens, and counts what there is.
func (r *restorer) readyRecords(ctx context.Context) (err error) {
	if info, err := os.Lstat(r.path(state.Database)); err != nil || !info.Mode().IsRegular() {
		return errNoBackup
	}
	s, err := store.Open(ctx, r.path(state.Database))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	projects, projectsErr := s.AllProjects(ctx)
	workspaces, workspacesErr := s.AllWorkspaces(ctx)
	secrets, secretsErr := s.AllSecrets(ctx)
	snapshots, snapshotsErr := s.AllSnapshots(ctx)
	images, imagesErr := s.AllImages(ctx)
	hasSealed, sealedErr := s.HasSealed(ctx)
	if err := errors.Join(projectsErr, workspacesErr, secretsErr, snapshotsErr, imagesErr, sealedErr); err != nil {
		return err
	}
	r.result.Projects = len(projects)
	r.result.Workspaces = len(workspaces)
	r.result.Secrets = len(secrets)
	r.result.Snapshots = len(slices.DeleteFunc(snapshots, func(n store.Snapshot) bool { return n.Deleted }))
	r.result.Images = len(images)
	r.result.NeedsKey = len(secrets) > 0 || hasSealed
	r.result.TokensRevoked = !r.KeepTokens
	if err := r.dropDeleted(workspaces); err != nil {
		return err
	}
	event := api.Event{Kind: api.KindAdminServer, Outcome: api.OutcomeOK, Operation: "restore"}
	if r.KeepTokens {
		return s.Record(event)
	}
	event.Arguments = map[string]string{"tokens": "revoked"}
	return s.RevokeAllTokens(event)
}

// dropDeleted removes the workspaces that were deleted as they were read. A new one of the name would get their files.
func (r *restorer) dropDeleted(records []store.Workspace) error {
	onRecord := map[trees.Key]bool{}
	for _, record := range records {
		onRecord[trees.Workspace(record.Project, record.Name)] = true
	}
	for _, key := range r.workspaces {
		if !onRecord[key] {
			if err := os.RemoveAll(r.path(string(key))); err != nil {
				return err
			}
		}
	}
	return nil
}

// commit moves all the entries into the state folder, or none.
func commit(folder state.Folder, staged *trees.Staged) (err error) {
	var moved []string
	for _, name := range restoredEntries {
		if _, missing := os.Lstat(filepath.Join(staged.Path, name)); missing != nil {
			err = unlessMissing(missing)
		} else if err = unlessMissing(os.Remove(folder.Path(name))); err == nil { // it is an empty folder, if anything
			moved = append(moved, name)
			err = staged.CommitEntry(name, trees.Key(name))
		}
		if err != nil {
			for _, name := range slices.Backward(moved) {
				err = errors.Join(err, os.RemoveAll(folder.Path(name)))
			}
			return err
		}
	}
	return nil
}
