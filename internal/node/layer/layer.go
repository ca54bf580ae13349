// Package layer keeps the folders that sandboxes start from: images and snapshots.
//
// A layer is a folder with one copy of its files for each range of ids that has
// needed it, named after that range. Root's images need only one, which it maps.
package layer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

// Path returns where a layer has its copy for a range.
func Path(folder string, owner ids.Range) string { return filepath.Join(folder, owner.String()) }

// Has reports whether a layer has a copy for a range.
func Has(folder string, owner ids.Range) bool {
	_, err := os.Lstat(Path(folder, owner))
	return err == nil
}

// Derive gives a layer a copy for another range. Files whose owner stays the same are shared, and admit
// is asked for the others. The copy is made below staging, which is on the same file system.
func Derive(ctx context.Context, folder string, to ids.Range, staging string, admit func(bytes int64) error) error {
	source, from, err := openAny(folder)
	if err != nil {
		return err
	}
	defer source.Close()
	partial, err := os.MkdirTemp(staging, "copy-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	copied := filepath.Join(partial, "files")
	if err := (Copier{From: from, To: to, Share: true, Admit: admit}).Copy(ctx, source, copied); err != nil {
		return err
	}
	return Commit(copied, Path(folder, to))
}

// openAny opens one of a layer's copies.
func openAny(folder string) (*os.File, ids.Range, error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if owner, ok := ids.ParseRange(entry.Name()); ok {
			copied, err := os.Open(Path(folder, owner))
			return copied, owner, err
		}
	}
	return nil, ids.Range{}, errors.Join(fmt.Errorf("the layer in %s has no files: %w", folder, fs.ErrNotExist), err)
}

// Commit renames a folder once its files are on disk, and returns when the new name is too.
func Commit(from, to string) error {
	parent, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer parent.Close()
	// One call for the file system is far quicker than one for each file.
	if err := unix.Syncfs(int(parent.Fd())); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return parent.Sync()
}
