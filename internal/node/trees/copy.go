package trees

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// A Copier copies trees exactly: with owners, modes, times, links, holes, and the
// whiteouts and attributes by which an overlay records deletions and renames.
//
// The tree is a sandbox's. So every step is relative to an open folder and follows no link.
type Copier struct {
	// From and To are the ids of the original and of the copy.
	From, To ids.Range
	// Share makes hard links to the files that need no change, of an original that nothing changes.
	Share bool
	// Skip, if set, leaves out entries of the top folder.
	Skip func(name string) bool
	// Admit, if set, is asked before each file is written. Its error ends the copy.
	Admit func(bytes int64) error
}

// ErrLongLink means that a file with several names has a path too long to link to.
var ErrLongLink = errors.New("a file with hard links has too long a path")

var errReplaced = errors.New("it changed as it was copied")

// Copy copies a folder to a path that does not exist yet.
func (c Copier) Copy(ctx context.Context, source *os.File, target string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &stat); err != nil {
		return err
	}
	top, err := makeTop(target)
	if err != nil {
		return err
	}
	defer top.Close()
	run := &copying{Copier: c, top: top, linked: map[uint64]string{}}
	childrenErr := run.children(ctx, source, top, ".", 0)
	finishErr := run.finish(source, top, &stat)
	return cmp.Or(childrenErr, finishErr)
}

func makeTop(target string) (*os.File, error) {
	if err := os.Mkdir(target, 0o700); err != nil {
		return nil, err
	}
	return os.Open(target)
}

type copying struct {
	Copier
	top    *os.File
	linked map[uint64]string // the first name of each file that has several
	// dropsMarks leaves an overlay's marks to the caller, and isLive says that sandboxes go on with the original.
	dropsMarks, isLive bool
}

// An entry is a name in an original folder and in its copy.
type entry struct {
	from, to   int
	name, path string
	stat       unix.Stat_t
}

func (c *copying) children(ctx context.Context, from, to *os.File, at string, depth int) error {
	if depth == disk.MaxDepth {
		return disk.ErrTooDeep
	}
	for {
		names, err := from.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for _, name := range names {
			if depth == 0 && c.Skip != nil && c.Skip(name) {
				continue
			}
			e := &entry{from: int(from.Fd()), to: int(to.Fd()), name: name, path: path.Join(at, name)}
			// An upload that was under way may have renamed its file.
			if err := c.entry(ctx, e, depth); err != nil && !errors.Is(err, unix.ENOENT) {
				return err
			}
		}
	}
}

func (c *copying) entry(ctx context.Context, e *entry, depth int) error {
	if err := unix.Fstatat(e.from, e.name, &e.stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if e.stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return c.folder(ctx, e, depth)
	}
	return c.leaf(e, c.Share)
}

// leaf copies anything but a folder. With share, it makes a hard link where that will do.
func (c *copying) leaf(e *entry, share bool) error {
	uid, gid := c.owner(&e.stat)
	sameOwner := uid == int(e.stat.Uid) && gid == int(e.stat.Gid)
	if share && sameOwner && unix.Linkat(e.from, e.name, e.to, e.name, 0) == nil {
		return nil
	}
	if e.stat.Nlink < 2 || isWhiteout(&e.stat) {
		return c.duplicate(e)
	}
	return c.link(e)
}

// link copies a file at the first of its names, and links the others to that.
// It never makes a second copy, since a measure of the original counts only one.
func (c *copying) link(e *entry) error {
	if first, seen := c.linked[e.stat.Ino]; seen {
		// Its path is one that we have made, of folders alone.
		return unix.Linkat(int(c.top.Fd()), first, e.to, e.name, 0)
	}
	if len(e.path) >= unix.PathMax {
		return ErrLongLink
	}
	err := c.duplicate(e)
	if err == nil {
		c.linked[e.stat.Ino] = e.path
	}
	return err
}

func (c *copying) duplicate(e *entry) (err error) {
	kind := e.stat.Mode & unix.S_IFMT
	switch {
	case kind == unix.S_IFREG:
		return c.file(e)
	case kind == unix.S_IFLNK:
		err = copyLink(e)
	case kind == unix.S_IFIFO || isWhiteout(&e.stat):
		err = unix.Mknodat(e.to, e.name, kind, 0)
		if err == nil {
			err = unix.Fchmodat(e.to, e.name, e.stat.Mode&0o777, 0)
		}
	default:
		return nil // a socket is of no use without its process
	}
	uid, gid := c.owner(&e.stat)
	ownerErr := unix.Fchownat(e.to, e.name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
	timesErr := e.setTimes()
	return cmp.Or(err, ownerErr, timesErr)
}

// openFolders opens a folder, and makes its copy. The caller closes both.
func (e *entry) openFolders() (from, to *os.File, err error) {
	if from, err = openAt(e.from, e.name, unix.O_RDONLY|unix.O_DIRECTORY); err != nil {
		return nil, nil, err
	}
	if to, err = e.makeFolder(); err != nil {
		from.Close()
		return nil, nil, err
	}
	return from, to, nil
}

func (c *copying) folder(ctx context.Context, e *entry, depth int) error {
	from, to, err := e.openFolders()
	if err != nil {
		return err
	}
	defer from.Close()
	defer to.Close()
	childrenErr := c.children(ctx, from, to, e.path, depth+1)
	finishErr := c.finish(from, to, &e.stat)
	timesErr := e.setTimes()
	return cmp.Or(childrenErr, finishErr, timesErr)
}

func (e *entry) makeFolder() (*os.File, error) {
	if err := unix.Mkdirat(e.to, e.name, 0o700); err != nil {
		return nil, err
	}
	return openAt(e.to, e.name, unix.O_RDONLY|unix.O_DIRECTORY)
}

// finishFolder gives a folder that has all its entries the owner, mode, attributes and times of another.
func (c *copying) finishFolder(from, to *os.File) error {
	e := &entry{to: int(to.Fd()), name: "."}
	if err := unix.Fstat(int(from.Fd()), &e.stat); err != nil {
		return err
	}
	if err := c.finish(from, to, &e.stat); err != nil {
		return err
	}
	return e.setTimes()
}

func (c *copying) file(e *entry) error {
	if c.Admit != nil {
		if err := c.Admit(e.stat.Blocks * 512); err != nil {
			return err
		}
	}
	from, err := openAt(e.from, e.name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := unix.Fstat(int(from.Fd()), &e.stat); err != nil || e.stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return cmp.Or[error](err, fmt.Errorf("%q: %w", e.path, errReplaced))
	}
	// A write to a mapped page that is dirty already does not move the file's times. Once it is clean, the next does.
	if c.isLive {
		const clean = unix.SYNC_FILE_RANGE_WAIT_BEFORE | unix.SYNC_FILE_RANGE_WRITE
		if err := unix.SyncFileRange(int(from.Fd()), 0, 0, clean); err != nil {
			return err
		}
	}
	to, err := openAt(e.to, e.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	copyErr := copyData(from, to, e.stat.Size)
	finishErr := c.finish(from, to, &e.stat)
	closeErr := to.Close()
	timesErr := e.setTimes()
	// Only the first error counts: children ignores ENOENT, which in a joined error would hide the others.
	return cmp.Or(copyErr, finishErr, closeErr, timesErr)
}

// copyData leaves holes as holes, or a file of no size on disk could fill the host's.
func copyData(from, to *os.File, size int64) error {
	for offset := int64(0); offset < size; {
		start, err := from.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return err
		}
		if offset, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		_, fromErr := from.Seek(start, io.SeekStart)
		_, toErr := to.Seek(start, io.SeekStart)
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		}
		if _, err := io.Copy(to, io.LimitReader(from, min(offset, size)-start)); err != nil {
			return err
		}
	}
	return to.Truncate(size)
}

func copyLink(e *entry) error {
	target, err := readLink(e.from, e.name)
	if errors.Is(err, unix.EINVAL) {
		return errReplaced
	} else if err != nil {
		return err
	}
	return unix.Symlinkat(string(target), e.to, e.name)
}

func readLink(folder int, name string) ([]byte, error) {
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(folder, name, target)
	return target[:max(n, 0)], err
}

// finish gives a copy its owner, then its mode, some of which a change of owner clears.
func (c *copying) finish(from, to *os.File, stat *unix.Stat_t) error {
	if err := to.Chown(c.owner(stat)); err != nil {
		return err
	}
	wanted := isDataOrMark
	if c.dropsMarks {
		wanted = isData
	}
	if err := copyAttributes(int(from.Fd()), int(to.Fd()), wanted); err != nil {
		return err
	}
	return unix.Fchmod(int(to.Fd()), stat.Mode&0o7777)
}

func (c *copying) owner(stat *unix.Stat_t) (uid, gid int) {
	if c.From == ids.Plain && c.To == ids.Plain {
		return int(stat.Uid), int(stat.Gid)
	}
	uid = c.To.Host(c.From.Inside(int(stat.Uid), guestapi.UserID))
	gid = c.To.Host(c.From.Inside(int(stat.Gid), guestapi.UserID))
	return uid, gid
}

func (e *entry) setTimes() error {
	return unix.UtimesNanoAt(e.to, e.name, []unix.Timespec{e.stat.Atim, e.stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

func openAt(folder int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(folder, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
