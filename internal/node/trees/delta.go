package trees

import (
	"cmp"
	"context"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// A Delta is what has changed in a tree between two scans. Written as a layer on top of those
// that have the tree as of the first, it gives the tree as of the second.
type Delta struct {
	// Bytes is the disk that the layer will take.
	Bytes int64

	shape Shape
	top   *change
	// copied has the inodes of the files with several names, of which the layer has all or none.
	copied map[uint64]bool
	// renames says that it has a folder which an overlay has renamed.
	renames bool
}

// A change is an entry of the layer.
type change struct {
	name string
	// now is nil for a deletion.
	now *Index
	// These are for a folder. One that joins has only what has changed in it.
	joins   bool
	mark    Mark
	changes []*change
}

// Whole returns a delta that has all of a tree. Unless that is an upper layer, it replaces what lies beneath.
func (s Shape) Whole(now *Index) *Delta {
	d := newDelta(s, nil, now)
	d.top.mark.Opaque = !s.Upper
	return d
}

// Since returns the delta between two scans, or nil if no layer can say it. That is so once an overlay has renamed
// a folder, since its redirect would lead into the earlier layer, and not to what lies beneath that.
func (s Shape) Since(old, now *Index) *Delta {
	if d := newDelta(s, old, now); !d.renames {
		return d
	}
	return nil
}

func newDelta(s Shape, old, now *Index) *Delta {
	d := &Delta{shape: s, copied: map[uint64]bool{}}
	d.top = d.compare(old, now)
	if len(d.copied) > 0 && old != nil {
		d.top = d.compare(old, now) // for the other names of those files
	}
	d.top = cmp.Or(d.top, &change{now: now, joins: true})
	d.Bytes = d.top.bytes(map[uint64]bool{})
	return d
}

// compare returns nil if nothing has changed. There may be no old entry.
func (d *Delta) compare(old, now *Index) *change {
	c := &change{name: now.Name, now: now}
	if !now.Folder {
		if now.isUnchangedSince(old) && !d.copied[now.Inode] {
			return nil
		} else if now.HasLinks {
			d.copied[now.Inode] = true
		}
		return c
	}
	wasFolder := old != nil && old.Folder
	if c.joins = wasFolder && old.Mark == now.Mark; !c.joins {
		c.mark = now.Mark
		c.mark.Opaque = c.mark.Opaque || wasFolder
		d.renames = d.renames || c.mark.Redirect != ""
		old = nil
	}
	for _, inner := range now.Entries {
		if changed := d.compare(old.find(inner.Name), inner); changed != nil {
			c.changes = append(c.changes, changed)
		}
	}
	if !c.joins {
		return c
	}
	for _, inner := range old.Entries {
		if now.find(inner.Name) == nil {
			c.changes = append(c.changes, &change{name: inner.Name})
		}
	}
	if c.changes == nil && now.isUnchangedSince(old) {
		return nil
	}
	return c
}

func (c *change) bytes(counted map[uint64]bool) (total int64) {
	const blockBytes = 4096
	switch {
	case c.now == nil || c.now.HasLinks && counted[c.now.Inode]:
	case c.joins:
		total = blockBytes
	case c.now.HasLinks:
		counted[c.now.Inode] = true
		fallthrough
	default:
		total = c.now.Bytes
	}
	for _, inner := range c.changes {
		total += inner.bytes(counted)
	}
	return total
}

// Write makes the layer at a path that does not exist yet, from the tree that was scanned.
func (d *Delta) Write(ctx context.Context, source *os.File, target string) error {
	top, err := makeTop(target)
	if err != nil {
		return err
	}
	defer top.Close()
	w := deltaWriter{Shape: d.shape, copying: d.shape.copierTo(top)}
	w.isLive = true
	return w.fill(ctx, d.top, source, top, ".")
}

type deltaWriter struct {
	Shape
	*copying
}

func (w deltaWriter) fill(ctx context.Context, folder *change, from, to *os.File, at string) error {
	for _, c := range folder.changes {
		e := &entry{from: int(from.Fd()), to: int(to.Fd()), name: c.name, path: path.Join(at, c.name)}
		err := ctx.Err()
		if err == nil && c.now != nil {
			err = w.write(ctx, c, e)
		}
		if hasMoved(err) { // another sandbox has the workspace too
			c.now.Distrust(time.Unix(0, 0))
		} else if err != nil {
			return err
		}
		if (c.now == nil || err != nil) && folder.joins {
			if err := makeWhiteout(to, c.name); err != nil {
				return err
			}
		}
	}
	return cmp.Or(w.Overlay.setMark(to, folder.mark), w.finishFolder(from, to))
}

func (w deltaWriter) write(ctx context.Context, c *change, e *entry) error {
	if err := unix.Fstatat(e.from, e.name, &e.stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	switch {
	case isFolder(&e.stat) != c.now.Folder || isWhiteout(&e.stat) && !w.Upper:
		return errReplaced
	case !c.now.Folder:
		return w.leaf(e, holds(w.Immutable, e.path))
	}
	from, to, err := e.openFolders()
	if err != nil {
		return err
	}
	defer from.Close()
	defer to.Close()
	return w.fill(ctx, c, from, to, e.path)
}
