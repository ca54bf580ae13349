package trees

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

// A pair is one folder of two stacks. Either may have no parts.
type pair struct {
	old, now *view
	path     string
	depth    int
}

func pairOf(old, now Stack) (p pair, err error) {
	p.path = "."
	if p.old, err = old.find(0, cmp.Or(old.Folder, "/")); err != nil {
		return p, err
	}
	if p.now, err = now.find(0, cmp.Or(now.Folder, "/")); err != nil {
		p.old.close()
	}
	return p, err
}

func (p pair) close() {
	p.old.close()
	p.now.close()
}

func (p pair) open(name string) (inner pair, err error) {
	inner = pair{path: path.Join(p.path, name), depth: p.depth + 1}
	if inner.depth == disk.MaxDepth {
		return inner, disk.ErrTooDeep
	}
	if inner.old, err = p.old.open(name); err != nil {
		return inner, err
	}
	if inner.now, err = p.now.open(name); err != nil {
		inner.old.close()
	}
	return inner, err
}

// isShared reports whether both sides are the very same folders. So a comparison reads only what lies in other layers.
func (p pair) isShared() bool {
	return slices.EqualFunc(p.old.parts, p.now.parts, func(a, b part) bool {
		var first, second unix.Stat_t
		return errors.Join(unix.Fstat(int(a.Fd()), &first), unix.Fstat(int(b.Fd()), &second)) == nil &&
			isSameInode(&first, &second)
	})
}

func isSameInode(a, b *unix.Stat_t) bool { return a.Ino == b.Ino && a.Dev == b.Dev }

// each calls visit, in the order of their names, with the entries that may differ. Either may not exist.
func (p pair) each(ctx context.Context, visit func(name string, old, now item) error) error {
	if p.isShared() {
		return nil
	}
	oldNames, oldErr := p.old.names()
	names, err := p.now.names()
	if err := cmp.Or(oldErr, err); err != nil {
		return err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(names, oldNames...)))) {
		old, oldErr := p.old.lookUp(name)
		now, err := p.now.lookUp(name)
		if err := cmp.Or(oldErr, err, ctx.Err()); err != nil {
			return err
		}
		isSameFile := old.exists() && now.exists() && !isFolder(&now.stat) && isSameInode(&old.stat, &now.stat)
		if isSameFile || !old.exists() && !now.exists() {
			continue
		}
		if err := visit(name, old, now); err != nil {
			return err
		}
	}
	return nil
}

// A Version is a file or a link of a stack. It can be read only during the call that it is passed to.
type Version struct{ item item }

func versionOf(i item) *Version {
	if kind := i.stat.Mode & unix.S_IFMT; !i.exists() || kind != unix.S_IFREG && kind != unix.S_IFLNK {
		return nil
	}
	return &Version{i}
}

// Mode returns its permissions, and whether it is a link.
func (v *Version) Mode() fs.FileMode {
	if v.item.stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		return fs.ModeSymlink
	}
	return fs.FileMode(v.item.stat.Mode).Perm()
}

// Size returns the length of its content.
func (v *Version) Size() int64 { return v.item.stat.Size }

// Read returns the content of a file, or where a link leads.
func (v *Version) Read() ([]byte, error) {
	if v.Mode() == fs.ModeSymlink {
		return readLink(int(v.item.Fd()), v.item.name)
	}
	file, err := v.open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (v *Version) open() (*os.File, error) {
	return openAt(int(v.item.Fd()), v.item.name, unix.O_RDONLY)
}

// hasContentOf compares two versions of one kind and size.
func (v *Version) hasContentOf(other *Version, withAttributes bool) (bool, error) {
	if v.Mode() == fs.ModeSymlink {
		first, firstErr := v.Read()
		second, err := other.Read()
		return bytes.Equal(first, second), cmp.Or(firstErr, err)
	}
	first, err := v.open()
	if err != nil {
		return false, err
	}
	defer first.Close()
	second, err := other.open()
	if err != nil {
		return false, err
	}
	defer second.Close()
	if withAttributes {
		own, ownErr := attributesOf(int(first.Fd()), isData)
		others, err := attributesOf(int(second.Fd()), isData)
		if err := cmp.Or(ownErr, err); err != nil || !maps.Equal(own, others) {
			return false, err
		}
	}
	return haveSameData(first, second, v.Size())
}

// haveSameData reads no part that is a hole in both, since a file of no size on disk can be terabytes long.
func haveSameData(first, second *os.File, size int64) (bool, error) {
	nextData := func(file *os.File, from int64) int64 {
		at, err := file.Seek(from, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return size
		}
		return max(at, from)
	}
	chunk := min(size, 256<<10)
	a, b := make([]byte, chunk), make([]byte, chunk)
	for offset := int64(0); ; offset += chunk {
		if offset = min(nextData(first, offset), nextData(second, offset)); offset >= size {
			return true, nil
		}
		n := min(chunk, size-offset)
		_, firstErr := first.ReadAt(a[:n], offset)
		_, err := second.ReadAt(b[:n], offset)
		if err := cmp.Or(firstErr, err); err != nil || !bytes.Equal(a[:n], b[:n]) {
			return false, err
		}
	}
}

// A Visitor is told how two stacks differ. Its paths are relative to their top.
type Visitor interface {
	// Enter is called before the entries of a folder, with a way to get its files as they are now.
	// It returns the visitor for those entries, or nil to pass over them.
	Enter(folder string, file func(name string) *Version) Visitor
	// Changed is called for a file or a link whose content or mode differs. A side that has none is nil.
	Changed(name string, old, now *Version) error
}

// Compare visits what has changed from another stack to this one.
func (s Stack) Compare(ctx context.Context, old Stack, visitor Visitor) error {
	top, err := pairOf(old, s)
	if err != nil {
		return err
	}
	return top.compare(ctx, visitor)
}

// compare closes the pair.
func (p pair) compare(ctx context.Context, visitor Visitor) error {
	defer p.close()
	visitor = visitor.Enter(p.path, func(name string) *Version {
		found, _ := p.now.lookUp(name) // the comparison meets the error too
		return versionOf(found)
	})
	if visitor == nil {
		return nil
	}
	return p.each(ctx, func(name string, oldItem, nowItem item) (err error) {
		old, now := versionOf(oldItem), versionOf(nowItem)
		isSame := old == nil && now == nil
		if old != nil && now != nil && old.Mode() == now.Mode() && old.Size() == now.Size() {
			isSame, err = now.hasContentOf(old, false)
		}
		if err == nil && !isSame {
			err = visitor.Changed(path.Join(p.path, name), old, now)
		}
		if err != nil || !isFolder(&oldItem.stat) && !isFolder(&nowItem.stat) {
			return err
		}
		inner, err := p.open(name)
		if err != nil {
			return err
		}
		return inner.compare(ctx, visitor)
	})
}
