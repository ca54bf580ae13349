package trees

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// An Unpacker reads what a [Packer] has written, and trusts none of it. It makes each entry of a tree
// by one name, in a folder that it has just made itself, and replaces nothing. The only device it makes is a whiteout.
type Unpacker struct {
	archive *tar.Reader
	root    *os.Root
	buffer  []byte
	// header is the entry that has been read and not yet made, if any.
	header *tar.Header
	// immutable has the files to which a later tree may link.
	immutable map[string]bool
}

// NewUnpacker returns an unpacker into an empty folder that nothing else writes to.
func NewUnpacker(r io.Reader, root *os.Root) *Unpacker {
	return &Unpacker{archive: tar.NewReader(r), root: root, buffer: make([]byte, 256<<10), immutable: map[string]bool{}}
}

// Next returns the name of the next file or tree, and the note of a tree. At the end, the error is [io.EOF].
// The caller must refuse a name that could lie within an earlier tree.
func (u *Unpacker) Next() (name, note string, err error) {
	if err := u.peek(); err != nil {
		return "", "", err
	}
	return u.header.Name, u.header.PAXRecords[noteRecord], nil
}

func (u *Unpacker) peek() error {
	if u.header != nil {
		return nil
	}
	header, err := u.archive.Next()
	if err != nil {
		return err
	}
	header.Name = strings.TrimSuffix(header.Name, "/")
	if !isPlainPath(header.Name) {
		return errorAt(header.Name, errMisplaced)
	}
	u.header = header
	return nil
}

// isPlainPath is [fs.ValidPath] for names that need not be UTF-8.
func isPlainPath(name string) bool {
	return name != "." && fs.ValidPath(strings.ToValidUTF8(name, "?"))
}

var errMisplaced = errors.New("no backup has such an entry there")

// Findings are what an unpacked tree has that not every server can show.
type Findings struct {
	// LostRenames says that it had a folder which an overlay has renamed, and the layout's cannot follow.
	// That folder now has only what was written to it in this tree.
	LostRenames bool
	// LostOwners says that a file had an owner for whom the layout has no id.
	LostOwners bool
	// LostAttributes says that the file system had no room for some of a file's extended attributes.
	LostAttributes bool
	// TooDeep says that a folder was nested so deep that what it held was left out.
	TooDeep bool
	// Filled has the folders in the top one, and in those, that are not empty.
	Filled map[string]bool
}

// File makes the regular file that [Unpacker.Next] has named, as the server's own.
func (u *Unpacker) File(ctx context.Context) error {
	u.header.Mode = 0o600
	_, err := u.unpack(ctx, tar.TypeReg, Layout{})
	return err
}

// Tree makes the tree that [Unpacker.Next] has named.
func (u *Unpacker) Tree(ctx context.Context, layout Layout) (Findings, error) {
	return u.unpack(ctx, tar.TypeDir, layout)
}

func (u *Unpacker) unpack(ctx context.Context, kind byte, layout Layout) (Findings, error) {
	run := unpacking{Unpacker: u, Layout: layout, top: u.header.Name, found: Findings{Filled: map[string]bool{}}}
	if u.header.Typeflag != kind {
		return run.found, errorAt(run.top, errMisplaced)
	}
	if err := u.root.MkdirAll(path.Dir(run.top), 0o700); err != nil {
		return run.found, err
	}
	parent, err := u.root.Open(path.Dir(run.top))
	if err != nil {
		return run.found, err
	}
	defer parent.Close()
	err = run.entry(ctx, parent, ".", 0)
	return run.found, err
}

type unpacking struct {
	*Unpacker
	Layout
	top   string
	found Findings
}

// entry makes the entry that has been read, and all that is below it.
func (u *unpacking) entry(ctx context.Context, parent *os.File, at string, depth int) error {
	header := u.header
	u.header = nil
	if err := ctx.Err(); err != nil {
		return err
	}
	if depth > maxArchiveDepth || len(at) > maxArchivePath {
		return errorAt(header.Name, errMisplaced)
	}
	if depth == 2 || depth == 3 {
		u.found.Filled[path.Dir(at)] = true
	}
	if header.Typeflag == tar.TypeDir {
		u.found.TooDeep = u.found.TooDeep || isLastFolder(at, depth)
		return u.folder(ctx, parent, header, at, depth)
	}
	return errorAt(header.Name, u.leaf(parent, header, at))
}

func (u *unpacking) folder(ctx context.Context, parent *os.File, header *tar.Header, at string, depth int) error {
	folder, err := (&entry{to: int(parent.Fd()), name: path.Base(header.Name)}).makeFolder()
	if err != nil {
		return errorAt(header.Name, err)
	}
	defer folder.Close()
	for {
		if err := u.peek(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if path.Dir(u.header.Name) != header.Name {
			break
		}
		if err := u.entry(ctx, folder, path.Join(at, path.Base(u.header.Name)), depth+1); err != nil {
			return err
		}
	}
	if err := u.mark(folder, header); err != nil {
		return errorAt(header.Name, err)
	}
	return errorAt(header.Name, u.finish(parent, folder, header, at))
}

func (u *unpacking) mark(folder *os.File, header *tar.Header) error {
	mark := Mark{Opaque: header.PAXRecords[opaqueRecord] == "y", Redirect: header.PAXRecords[redirectRecord]}
	switch {
	case mark == Mark{}:
		return nil
	case u.Overlay == "":
		return errMisplaced
	case u.Overlay == UserOverlay && mark.Redirect != "":
		// With no mark, it would show the files of whatever had its new name before.
		mark = Mark{Opaque: true}
		u.found.LostRenames = true
	}
	return u.Overlay.setMark(folder, mark)
}

func (u *unpacking) leaf(parent *os.File, header *tar.Header, at string) (err error) {
	folder, name := int(parent.Fd()), path.Base(header.Name)
	var file *os.File
	switch kind := header.Typeflag; {
	case kind == tar.TypeLink:
		return u.link(parent, header, at)
	case kind == tar.TypeSymlink:
		err = unix.Symlinkat(header.Linkname, folder, name)
	case kind == tar.TypeFifo:
		err = unix.Mknodat(folder, name, unix.S_IFIFO, 0)
	case kind == tar.TypeChar && header.Devmajor == 0 && header.Devminor == 0:
		err = makeWhiteout(parent, name)
	case kind == tar.TypeReg:
		if file, err = openAt(folder, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		err = writeContent(file, header, u.archive, u.buffer)
	default:
		return errMisplaced
	}
	if err != nil {
		return err
	}
	if holds(u.Immutable, at) {
		u.immutable[header.Name] = true
	}
	return u.finish(parent, file, header, at)
}

func (u *unpacking) link(parent *os.File, header *tar.Header, at string) error {
	first := header.Linkname
	isShared := holds(u.Immutable, at) && u.immutable[first]
	if !isPlainPath(first) || !isWithin(first, u.top) && !isShared {
		return errMisplaced
	}
	folder, err := u.root.Open(".")
	if err != nil {
		return err
	}
	// One name at a time, since the path may be too long for the kernel, and must not lead through a link.
	for name := range strings.SplitSeq(path.Dir(first), "/") {
		inner, err := openFolderIn(folder, name)
		folder.Close()
		if err != nil {
			return err
		}
		folder = inner
	}
	defer folder.Close()
	return unix.Linkat(int(folder.Fd()), path.Base(first), int(parent.Fd()), path.Base(header.Name), 0)
}

// finish gives an entry its owner, then its mode, some of which a change of owner clears.
// Only a file or a folder is open.
func (u *unpacking) finish(parent, opened *os.File, header *tar.Header, at string) error {
	folder, name := int(parent.Fd()), path.Base(header.Name)
	uid, gid, err := u.ownerOf(header, at)
	if err != nil {
		return err
	}
	if err := unix.Fchownat(folder, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if opened != nil {
		if err := u.setAttributes(opened, header); err != nil {
			return err
		}
	}
	mode := uint32(header.Mode & 0o7777)
	if header.Typeflag != tar.TypeDir && (!u.isOwned(at) || u.Owner == ids.Plain) {
		mode &^= unix.S_ISUID | unix.S_ISGID // its owner is an account of the host
	}
	if header.Typeflag != tar.TypeSymlink {
		if err := unix.Fchmodat(folder, name, mode, 0); err != nil {
			return err
		}
	}
	modified := unix.Timespec{Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())}
	return unix.UtimesNanoAt(folder, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

// ownerOf returns -1, which changes nothing, for what is the server's own.
func (u *unpacking) ownerOf(header *tar.Header, at string) (uid, gid int, err error) {
	if !u.isOwned(at) {
		return -1, -1, nil
	}
	for _, id := range []int{header.Uid, header.Gid} {
		if !ids.Plain.Contains(id) {
			return 0, 0, fmt.Errorf("no sandbox has the id %d", id)
		}
		// Folders such as /tmp are root's, and whiteouts are, without anyone's doing.
		if header.Typeflag == tar.TypeReg && u.Owner.Inside(u.Owner.Host(id), guestapi.UserID) != id {
			u.found.LostOwners = true
		}
	}
	return u.Owner.Host(header.Uid), u.Owner.Host(header.Gid), nil
}

func (u *unpacking) setAttributes(file *os.File, header *tar.Header) error {
	all := map[string]string{}
	for record, value := range header.PAXRecords {
		name, isAttribute := strings.CutPrefix(record, attributeRecord)
		if name = unescapeAttribute.Replace(name); isAttribute && u.carries(name) {
			all[name] = value
		}
	}
	err := setAttributes(int(file.Fd()), all)
	// Another kind of file system may have had room for more.
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.E2BIG) || errors.Is(err, unix.ENOTSUP) {
		u.found.LostAttributes = true
		return nil
	}
	return err
}
