package trees

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Restore gives a folder the stack's tree, and returns when that would survive a power cut. The folder has the tree
// of the stack present, which may have no layers, and nothing else may be changing it. Only what differs is written.
// It is safe to repeat after any failure. admit is asked before each file is written.
// It returns the entries that the stack lacks, and that have stayed because they accrue.
func (s Stack) Restore(
	ctx context.Context, present Stack, folder string, admit func(bytes int64) error,
) (spared []string, err error) {
	top, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	both, err := pairOf(present, s)
	if err != nil {
		return nil, err
	}
	defer both.close()
	if len(both.now.parts) == 0 {
		return nil, fmt.Errorf("no layer has the tree: %w", os.ErrNotExist)
	}
	r := &restorer{Shape: s.Shape, copying: s.copierTo(top)}
	r.Admit = admit
	if err := r.fill(ctx, both, top); err != nil {
		return nil, err
	}
	return r.spared, r.written.sync(folder)
}

type restorer struct {
	Shape
	*copying
	written syncList
	spared  []string
}

func (r *restorer) fill(ctx context.Context, p pair, to *os.File) error {
	if p.isShared() {
		return nil
	}
	err := p.each(ctx, func(name string, old, now item) error {
		at := path.Join(p.path, name)
		switch {
		case !now.exists() && holds(r.Accrues, at):
			r.spared = append(r.spared, at)
			return nil
		case !now.exists():
			return removeIn(to, name)
		case isFolder(&now.stat):
			return r.folder(ctx, p, to, now.entryIn(to, at))
		}
		if isSame, err := isCopyOf(old, now); isSame || err != nil {
			return err
		}
		if err := removeIn(to, name); err != nil {
			return err
		}
		r.written.add(at, now.stat.Mode&unix.S_IFMT == unix.S_IFREG)
		return r.leaf(now.entryIn(to, at), holds(r.Immutable, at))
	})
	if err != nil {
		return err
	}
	r.written.add(p.path, true)
	return cmp.Or(clearAttributes(int(to.Fd())), r.finishFolder(p.now.parts[0].File, to))
}

func (r *restorer) folder(ctx context.Context, parent pair, in *os.File, e *entry) error {
	inner, err := parent.open(e.name)
	if err != nil {
		return err
	}
	defer inner.close()
	to, err := openFolderIn(in, e.name)
	if hasMoved(err) {
		if err = removeIn(in, e.name); err == nil {
			to, err = e.makeFolder()
		}
	}
	if err != nil {
		return err
	}
	defer to.Close()
	return r.fill(ctx, inner, to)
}

// isCopyOf reports whether two files differ in nothing but their inodes, as after a merge of layers.
// One with several names never does, so that all of those are written together.
func isCopyOf(oldItem, nowItem item) (bool, error) {
	old, now := versionOf(oldItem), versionOf(nowItem)
	a, b := &oldItem.stat, &nowItem.stat
	if old == nil || now == nil || a.Nlink > 1 || b.Nlink > 1 ||
		a.Mode != b.Mode || a.Uid != b.Uid || a.Gid != b.Gid || a.Size != b.Size || a.Mtim != b.Mtim {
		return false, nil
	}
	return now.hasContentOf(old, true)
}

// removeIn follows no link.
func removeIn(folder *os.File, name string) error {
	err := unix.Unlinkat(int(folder.Fd()), name, 0)
	if errors.Is(err, unix.EISDIR) {
		return os.RemoveAll(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name))
	} else if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}
