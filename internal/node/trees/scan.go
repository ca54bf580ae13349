package trees

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

// MaxEntries bounds the files and folders of one scan, which is held in memory.
const MaxEntries = 2_000_000

// ErrTooMany means that a tree has more than [MaxEntries].
var ErrTooMany = fmt.Errorf("there are more than %d files and folders", MaxEntries)

// An Index is what a scan has seen of an entry and all below it: enough to tell later whether that has changed.
// Its fields are exported for encoding.
type Index struct {
	Name string
	// No program can set a file's inode or its time of change. Changed is 0 if the entry must count as changed.
	Inode   uint64
	Changed int64
	Bytes   int64
	// HasLinks is set for a file with several names.
	Folder, HasLinks bool
	Mark             Mark
	// Entries are sorted by name.
	Entries []*Index
}

func (x *Index) find(name string) *Index {
	if x == nil {
		return nil
	}
	at, found := slices.BinarySearchFunc(x.Entries, name, func(e *Index, name string) int {
		return strings.Compare(e.Name, name)
	})
	if !found {
		return nil
	}
	return x.Entries[at]
}

func (x *Index) isUnchangedSince(old *Index) bool {
	return old != nil && x.Changed != 0 && x.Changed == old.Changed && x.Inode == old.Inode
}

// Forget has an entry count as new at the next scan.
func (x *Index) Forget(name string) {
	first, rest, isBelow := strings.Cut(name, "/")
	if !isBelow {
		x.Entries = slices.DeleteFunc(x.Entries, func(entry *Index) bool { return entry.Name == name })
	} else if inner := x.find(first); inner != nil {
		inner.Forget(rest)
	}
}

// Distrust has all that has changed since a time count as changed at the next scan too.
func (x *Index) Distrust(since time.Time) {
	if x.Changed >= since.UnixNano() {
		x.Changed = 0
	}
	for _, inner := range x.Entries {
		inner.Distrust(since)
	}
}

// TotalBytes returns the disk that a copy of it all would take.
func (x *Index) TotalBytes() int64 { return newDelta(Shape{}, nil, x).Bytes }

// Scan lists a tree, which hostile code may be changing. Any change after its return shows in the next scan.
func (s Shape) Scan(ctx context.Context, top *os.File) (*Index, error) {
	folder, err := openAt(int(top.Fd()), ".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(folder.Fd()), &stat); err != nil {
		return nil, err
	}
	run := &scanning{Shape: s}
	index := run.indexOf(".", ".", &stat)
	if err := run.fill(ctx, index, folder, ".", 0); err != nil {
		return nil, err
	}
	if now := time.Now(); run.newest > now.UnixNano() { // the clock has been set back
		index.Distrust(now.Add(-time.Second))
	} else {
		awaitTickAfter(run.newest)
	}
	return index, nil
}

type scanning struct {
	Shape
	count  int
	newest int64
}

func (s *scanning) indexOf(name, at string, stat *unix.Stat_t) *Index {
	x := &Index{Name: name, Inode: stat.Ino, Changed: stat.Ctim.Nano(), Folder: isFolder(stat)}
	if isWhiteout(stat) { // an overlay links them all to one inode
		return &Index{Name: name, Changed: 1}
	}
	if !x.Folder && holds(s.Immutable, at) {
		x.Changed = cmp.Or(stat.Mtim.Nano(), 1) // since each new link moves the other time
		return x
	}
	x.Bytes = disk.BytesOf(stat)
	x.HasLinks = !x.Folder && stat.Nlink > 1
	s.newest = max(s.newest, x.Changed)
	return x
}

func (s *scanning) fill(ctx context.Context, x *Index, folder *os.File, at string, depth int) error {
	if depth == disk.MaxDepth {
		return disk.ErrTooDeep
	}
	for {
		names, err := folder.Readdirnames(1024)
		if errors.Is(err, io.EOF) || errors.Is(err, unix.ENOENT) {
			break
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if s.count += len(names); s.count > MaxEntries {
			return ErrTooMany
		}
		for _, name := range names {
			inner, err := s.entry(ctx, folder, name, path.Join(at, name), depth)
			if err != nil && !hasMoved(err) {
				return err
			} else if inner != nil {
				x.Entries = append(x.Entries, inner)
			}
		}
	}
	slices.SortFunc(x.Entries, func(a, b *Index) int { return strings.Compare(a.Name, b.Name) })
	// A name that is made again while its folder is read can be listed twice.
	x.Entries = slices.CompactFunc(x.Entries, func(a, b *Index) bool { return a.Name == b.Name })
	return nil
}

// entry returns nil for what no layer can have.
func (s *scanning) entry(ctx context.Context, parent *os.File, name, at string, depth int) (x *Index, err error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(int(parent.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	}
	if holds(s.Omits, at) || stat.Mode&unix.S_IFMT == unix.S_IFSOCK || isWhiteout(&stat) && !s.Upper {
		return x, nil
	}
	x = s.indexOf(name, at, &stat)
	if !x.Folder {
		return x, nil
	}
	folder, err := openAt(int(parent.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	if s.Upper {
		x.Mark = s.Overlay.markOf(folder)
	}
	return x, s.fill(ctx, x, folder, at, depth+1)
}

// hasMoved reports whether an entry is gone, or is of another kind than it was a moment ago.
func hasMoved(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) ||
		errors.Is(err, errReplaced)
}

// awaitTickAfter returns when the clock of the files has passed a time. Two writes in one tick get the same time.
func awaitTickAfter(nanoseconds int64) {
	if nanoseconds%int64(time.Second) == 0 {
		nanoseconds += int64(time.Second) // a file system that keeps whole seconds
	}
	var now unix.Timespec
	for unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) == nil && now.Nano() <= nanoseconds {
		time.Sleep(500 * time.Microsecond)
	}
}
