package guest

import (
	"archive/tar"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// A committer writes the entries of a batch. All names go through root, which no link can lead out of.
type committer struct {
	*batch
	tx   *transaction
	root *os.Root
	// released is how much of the spool's disk has been given back.
	released int64
	// locked is a name that the caller has locked already.
	locked string
	// finish sets the folders' times and permissions.
	finish []func()
}

// commit writes all entries, each in the place of any file or link of its name.
func (b *batch) commit(tx *transaction) error { return b.commitWithLock(tx, "") }

// commitWithLock is [batch.commit] for a caller that holds the lock of one entry's name.
func (b *batch) commitWithLock(tx *transaction, locked string) error {
	if err := tx.makeFolders(b.folder); err != nil {
		return err
	}
	root, err := openFolder(b.folder)
	if err != nil {
		return err
	}
	defer root.Close()
	c := &committer{batch: b, tx: tx, root: root, locked: locked}
	for i := range b.entries {
		if transactions.closed.Load() {
			return errEnding
		}
		if err := c.write(&b.entries[i]); err != nil {
			return aboutEntry(b.entries[i].name, err)
		}
	}
	// Cleanup runs backward. Folders come last, since removing a backup changes one's time and needs it writable.
	tx.cleanup = append(c.finish, tx.cleanup...)
	return nil
}

// aboutEntry replaces the path in an error, which may be a temporary one.
func aboutEntry(name string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	} else if failed, ok := errors.AsType[*os.LinkError](err); ok {
		err = failed.Err
	} else if _, ok := errors.AsType[unix.Errno](err); !ok {
		return err
	}
	return &fs.PathError{Op: "write", Path: name, Err: err}
}

func (c *committer) write(e *entry) error {
	if e.kind == tar.TypeDir {
		return c.writeFolder(e)
	}
	folder, err := c.openFolder(path.Dir(e.name))
	if err != nil {
		return err
	}
	at := place{folder, path.Base(e.name)}
	defer at.close()
	if e.name != c.locked {
		unlock, err := at.lock()
		if err != nil {
			return err
		}
		defer unlock()
	}
	return c.tx.put(at, func(at place) error { return c.create(at, e) })
}

// openFolder makes the folder and its parents if they are missing.
func (c *committer) openFolder(name string) (*os.File, error) {
	folder, err := c.root.OpenFile(name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if !errors.Is(err, fs.ErrNotExist) || name == "." {
		return folder, err
	}
	parent, err := c.openFolder(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := c.tx.makeFolder(place{parent, path.Base(name)}); err != nil {
		return nil, err
	}
	return c.root.OpenFile(name, unix.O_PATH|unix.O_DIRECTORY, 0)
}

// writeFolder ignores failures to set metadata, since a folder that was there already may be another user's.
func (c *committer) writeFolder(e *entry) error {
	folder, err := c.openFolder(e.name)
	if err != nil {
		return err
	}
	defer folder.Close()
	info, err := folder.Stat()
	if err != nil {
		return err
	}
	self := place{folder: folder}
	if mode := info.Mode(); mode&0o700 != 0o700 {
		undo, err := later(self, func(at place) { _ = os.Chmod(descriptorPath(at.folder), mode) })
		if err != nil {
			return err
		}
		c.tx.undo = append(c.tx.undo, undo)
		_ = os.Chmod(descriptorPath(folder), mode|0o700)
	}
	finish, err := later(self, func(at place) {
		_ = os.Chtimes(descriptorPath(at.folder), e.modified, e.modified)
		_ = os.Chmod(descriptorPath(at.folder), e.mode)
	})
	c.finish = append(c.finish, finish)
	return err
}

// create makes a file or link at a free place.
func (c *committer) create(at place, e *entry) error {
	switch {
	case e.kind == tar.TypeSymlink:
		return unix.Symlinkat(e.link, int(at.folder.Fd()), at.base)
	case e.kind == tar.TypeLink:
		return c.root.Link(strings.TrimLeft(e.link, "/"), path.Join(path.Dir(e.name), at.base))
	case e.own != nil:
		return e.own.saveAt(at, e.setMetadata)
	}
	if e.offset-c.released >= releaseBytes {
		c.spool.release(c.released, e.offset-c.released)
		c.released = e.offset
	}
	return c.spool.savePartAt(at, e.offset, e.size, e.setMetadata)
}

func (e *entry) setMetadata(file *os.File) error {
	if err := setAttributes(file, e.attributes); err != nil {
		return err
	}
	if err := file.Chmod(e.mode); err != nil {
		return err
	}
	return os.Chtimes(descriptorPath(file), e.modified, e.modified)
}
