package trees

import (
	"cmp"
	"context"
	"os"
	"path"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

// Merge writes one layer that stands for the stack's top so many, at a path that does not exist yet.
// It writes nothing if none of them has the tree. The files of the topmost are linked, so discard that one afterwards.
//
// The others' are copied. With links, a snapshot would not know what disk is its own, and a sandbox
// would see files with several names, which gzip and others refuse.
func (s Stack) Merge(ctx context.Context, count int, target string) error {
	merged := Stack{Shape: s.Shape, Layers: s.Layers[:count]}
	from, err := merged.find(0, "/")
	if err != nil || len(from.parts) == 0 {
		return err
	}
	defer from.close()
	top, err := makeTop(target)
	if err != nil {
		return err
	}
	defer top.Close()
	m := merger{rest: Stack{Shape: s.Shape, Layers: s.Layers[count:]}, copying: s.copierTo(top)}
	return m.fill(ctx, from, top, ".", "/", 0)
}

type merger struct {
	rest Stack
	*copying
}

// fill copies a folder which, with no mark, would join the one at the path unmarked.
func (m merger) fill(ctx context.Context, from *view, to *os.File, at, unmarked string, depth int) error {
	names, err := from.names()
	if depth == disk.MaxDepth {
		err = disk.ErrTooDeep
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	var deleted []string
	for _, name := range names {
		found, err := from.lookUp(name)
		e := found.entryIn(to, path.Join(at, name))
		switch {
		case err != nil:
		case isWhiteout(&found.stat):
			deleted = append(deleted, name)
		case isFolder(&found.stat):
			err = m.folder(ctx, from, e, depth)
		default:
			err = m.leaf(e, found.layer == 0 || holds(m.rest.Immutable, e.path))
		}
		if err != nil {
			return err
		}
	}
	if err := m.hide(to, from.beneath, deleted); err != nil {
		return err
	}
	var mark Mark
	if from.beneath != unmarked {
		mark = Mark{Opaque: from.beneath == "", Redirect: from.beneath}
	}
	return cmp.Or(m.rest.Overlay.setMark(to, mark), m.finishFolder(from.parts[0].File, to))
}

func (m merger) folder(ctx context.Context, parent *view, e *entry, depth int) error {
	from, err := parent.open(e.name)
	if err != nil {
		return err
	}
	defer from.close()
	to, err := e.makeFolder()
	if err != nil {
		return err
	}
	defer to.Close()
	return m.fill(ctx, from, to, e.path, below(parent.beneath, e.name), depth+1)
}

// hide keeps the whiteouts that still hide something. In a folder that joins no other, one would show as a file.
func (m merger) hide(to *os.File, at string, deleted []string) error {
	if deleted == nil {
		return nil
	}
	beneath, err := m.rest.find(0, at)
	if err != nil {
		return err
	}
	defer beneath.close()
	for _, name := range deleted {
		found, err := beneath.lookUp(name)
		if err == nil && found.exists() {
			err = makeWhiteout(to, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
