package trees

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

// CopyIn returns where a layer's folder has its files for a range of ids.
// A layer has one copy for each range that has needed it. Root's images need only one, since root can map it.
func CopyIn(folder string, owner ids.Range) string { return filepath.Join(folder, owner.String()) }

// Layers returns the names of all layers.
func (s *Store) Layers() ([]string, error) { return namesIn(s.Path(Layer(""))) }

// View returns a layer's files with the given ids, and makes that copy if it is new. Files whose owner stays
// the same are hard links, and admit is asked for the others. Callers share the work, so none can cancel it.
func (s *Store) View(layer Key, owner ids.Range, admit func(bytes int64) error) (string, error) {
	view := Key(CopyIn(string(layer), owner))
	_, err, _ := s.deriving.Do(string(view), func() (any, error) {
		if exists, err := s.Has(view); exists || err != nil {
			return nil, err
		}
		return nil, s.derive(layer, view, Copier{To: owner, Share: true, Admit: admit})
	})
	return s.Path(view), err
}

func (s *Store) derive(layer, view Key, copier Copier) error {
	files, owner, err := s.AnyCopy(layer)
	// A project can trade any number of ids, so those copies share what they can with its plain one.
	if plain := copier.To.Untraded(); err == nil && plain != copier.To {
		owner = plain
		files, err = s.View(layer, plain, copier.Admit)
	}
	if err != nil {
		return err
	}
	source, err := os.Open(files)
	if err != nil {
		return err
	}
	defer source.Close()
	staged, err := s.Prepare()
	if err != nil {
		return err
	}
	defer staged.Discard()
	const entry = "files"
	copier.From = owner
	if err := copier.Copy(context.Background(), source, filepath.Join(staged.Path, entry)); err != nil {
		return err
	}
	return staged.CommitEntry(entry, view)
}

// AnyCopy returns where a layer has its files for some range of ids, and that range.
func (s *Store) AnyCopy(layer Key) (string, ids.Range, error) {
	folder := s.Path(layer)
	names, err := namesIn(folder)
	if err != nil {
		return "", ids.Range{}, err
	}
	for _, name := range names {
		if owner, ok := ids.ParseRange(name); ok {
			return CopyIn(folder, owner), owner, nil
		}
	}
	return "", ids.Range{}, fmt.Errorf("the layer in %s has no files: %w", folder, fs.ErrNotExist)
}

// MoveIn makes a folder a layer's files for a range of ids, by a rename, unless the layer has those already.
// That survives a power cut, but what the folder holds does only after [Sync].
func (s *Store) MoveIn(folder string, layer Key, owner ids.Range) error {
	files := Key(CopyIn(string(layer), owner))
	if exists, err := s.Has(files); exists || err != nil {
		return err
	}
	if err := os.MkdirAll(s.Path(layer), 0o700); err != nil {
		return err
	}
	if err := os.Rename(folder, s.Path(files)); err != nil {
		return err
	}
	return errors.Join(syncPath(s.Path(layer)), syncPath(filepath.Dir(s.Path(layer))))
}
