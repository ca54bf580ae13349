// Package trees stores the file trees that outlive sandboxes: layers, and the folders of workspaces.
//
// A tree appears and disappears all at once. [Store.Prepare] gives an empty folder to fill, and [Staged.Commit] gives
// that its key. [Store.Remove] takes the key away before the files go. Both work in the trash, which the next start
// empties, so a crash leaves no half of a tree and leaks no disk.
//
// For example, a snapshot is: Prepare, write the [Delta] of the sandbox's files there, and Commit as a [Layer].
package trees

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sync/singleflight"

	"github.com/sublet-sh/sublet/internal/state"
)

// A Key names a tree. It is the tree's path within the state folder.
type Key string

// Layer returns the key of an unpacked image or a snapshot, which never changes once it is committed.
func Layer(name string) Key { return Key(filepath.Join(state.Layers, name)) }

// Workspace returns the key of a workspace's folder.
func Workspace(project, name string) Key { return Key(filepath.Join(state.Workspaces, project, name)) }

// AllWorkspaces returns the key of the tree that holds all of a project's workspaces.
func AllWorkspaces(project string) Key { return Workspace(project, "") }

// A Store keeps the trees of one state folder. It is safe for concurrent use.
type Store struct {
	state state.Folder
	// deriving lets callers share the work of copying a layer for a range of ids.
	deriving singleflight.Group
}

// Open returns the store of a state folder.
func Open(folder state.Folder) (*Store, error) {
	return &Store{state: folder}, os.MkdirAll(folder.Path(state.Trash), 0o700)
}

// Path returns where a tree is.
func (s *Store) Path(key Key) string { return s.state.Path(string(key)) }

// Has reports whether there is a tree with the key.
func (s *Store) Has(key Key) (bool, error) {
	_, err := os.Lstat(s.Path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// A Staged is a tree that is being filled, and has no key yet. Call [Staged.Discard] afterwards, committed or not.
type Staged struct {
	// Path is its top folder.
	Path  string
	store *Store
}

// Prepare returns an empty tree.
func (s *Store) Prepare() (*Staged, error) {
	path, err := os.MkdirTemp(s.InTrash(""), "staged-")
	if err != nil {
		return nil, err
	}
	return &Staged{Path: path, store: s}, nil
}

// Commit gives the tree a key, and returns when that and its files would survive a power cut.
func (t *Staged) Commit(key Key) error { return t.CommitEntry(".", key) }

// CommitEntry is [Staged.Commit] for one entry of the top folder.
func (t *Staged) CommitEntry(name string, key Key) error {
	from := filepath.Join(t.Path, name)
	to := t.store.Path(key)
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if err := Sync(from); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}

// CommitUnsynced is [Staged.Commit] without the wait. Refer to the tree durably only after [Store.SyncTree].
func (t *Staged) CommitUnsynced(key Key) error {
	to := t.store.Path(key)
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return os.Rename(t.Path, to)
}

// SyncTree returns when a tree and its key would survive a power cut.
func (s *Store) SyncTree(key Key) error {
	return errors.Join(Sync(s.Path(key)), syncPath(filepath.Dir(s.Path(key))))
}

// Discard deletes what has not been committed.
func (t *Staged) Discard() {
	_ = os.RemoveAll(t.Path) // or else the next start does
}

// Remove takes a tree's key away, if there is one, and deletes its files in the background.
func (s *Store) Remove(key Key) error { return s.remove(s.Path(key)) }

func (s *Store) remove(path string) error {
	name := "removed-" + rand.Text()
	if err := moveIfPresent(path, s.InTrash(name)); err != nil {
		return err
	}
	s.Purge(name)
	return nil
}

// RemoveFolder is [Store.Remove] for any folder in the state folder. It returns when that would survive a power cut.
func (s *Store) RemoveFolder(path string) error {
	if err := s.remove(path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

// MoveToTrash is the half of [Store.Remove] that [Store.Restore] can undo. [Store.Purge] is the other.
func (s *Store) MoveToTrash(key Key, name string) error {
	return moveIfPresent(s.Path(key), s.InTrash(name))
}

// Restore gives an entry of the trash its key back.
func (s *Store) Restore(name string, key Key) error {
	return moveIfPresent(s.InTrash(name), s.Path(key))
}

// Purge deletes an entry of the trash in the background.
func (s *Store) Purge(name string) {
	go func() {
		if err := os.RemoveAll(s.InTrash(name)); err != nil {
			slog.Error("cannot delete files in the trash", "error", err)
		}
	}()
}

// Trash returns the names in the trash. A starting server restores or purges each.
func (s *Store) Trash() ([]string, error) { return namesIn(s.InTrash("")) }

// InTrash returns the path of an entry of the trash, which need not exist.
func (s *Store) InTrash(name string) string { return filepath.Join(s.state.Path(state.Trash), name) }

func moveIfPresent(from, to string) error {
	if err := os.Rename(from, to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func namesIn(folder string) (names []string, err error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
