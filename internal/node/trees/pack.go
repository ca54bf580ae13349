package trees

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A Packer writes trees as tar, with owners, modes, times, attributes, hard links, holes, whiteouts and marks.
//
// Hostile code may be changing a tree. So every step is relative to an open folder and follows no link,
// what vanishes is left out, and a file that shrinks is filled up with zeros.
type Packer struct {
	out    io.Writer
	buffer []byte
	// immutable has the names of the files that later trees can link to, and inherited those of a branch's parent.
	immutable, inherited map[fileID]string
}

// NewPacker returns a packer at the start of an archive.
func NewPacker(out io.Writer) *Packer {
	return &Packer{out: out, buffer: make([]byte, 256<<10), immutable: map[fileID]string{}}
}

// Branch returns a packer whose entries are kept elsewhere, until [Packer.Join] adds them or they are dropped.
func (p *Packer) Branch(out io.Writer) *Packer {
	return &Packer{out: out, buffer: p.buffer, immutable: map[fileID]string{}, inherited: p.immutable}
}

// Join adds all that a branch has written.
func (p *Packer) Join(branch *Packer, written io.Reader) error {
	maps.Copy(p.immutable, branch.immutable)
	_, err := io.Copy(p.out, written)
	return err
}

// Close ends the archive.
func (p *Packer) Close() error { return p.writeZeros(2 * tarBlockBytes) }

// AddFile adds a regular file of the server's own.
func (p *Packer) AddFile(ctx context.Context, name string, file *os.File) error {
	stat, err := statOf(int(file.Fd()), "")
	if err != nil {
		return err
	}
	run := packing{Packer: p, top: name}
	return run.content(ctx, file, run.headerOf(".", tar.TypeReg, &stat), &stat)
}

// AddTree adds a folder and all that is in it. The note comes back from [Unpacker.Next].
func (p *Packer) AddTree(ctx context.Context, name, note string, top *os.File, layout Layout) error {
	run := packing{Packer: p, Layout: layout, top: name, note: note, linked: map[fileID]string{}}
	// Files get their times from this clock.
	if err := unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &run.began); err != nil {
		return err
	}
	return run.entry(ctx, top, ".", ".", 0)
}

type packing struct {
	*Packer
	Layout
	top, note string
	began     unix.Timespec
	// linked has the first name of each file that has several.
	linked map[fileID]string
}

// A fileID tells a file even from a later one that has been given its inode.
type fileID struct {
	major, minor uint32
	inode        uint64
	time         unix.StatxTimestamp
}

func idOf(stat *unix.Statx_t) fileID {
	id := fileID{stat.Dev_major, stat.Dev_minor, stat.Ino, stat.Btime}
	if stat.Mask&unix.STATX_BTIME == 0 {
		id.time = stat.Mtime
	}
	return id
}

func statOf(folder int, name string) (stat unix.Statx_t, err error) {
	const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH
	err = unix.Statx(folder, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
	return stat, err
}

func (p *packing) entry(ctx context.Context, parent *os.File, name, at string, depth int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	opened, stat, err := openEntry(parent, name)
	if hasMoved(err) {
		p.noteChange()
		return nil
	} else if err != nil {
		return errorAt(at, err)
	}
	defer opened.Close()
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return p.folder(ctx, opened, at, &stat, depth)
	}
	return errorAt(at, p.leaf(ctx, opened, at, &stat))
}

func errorAt(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.300q: %w", name, err)
}

// openEntry takes hold of whatever has the name now. It opens only a file or a folder for reading.
func openEntry(parent *os.File, name string) (*os.File, unix.Statx_t, error) {
	held, err := openAt(int(parent.Fd()), name, unix.O_PATH)
	if err != nil {
		return nil, unix.Statx_t{}, err
	}
	stat, err := statOf(int(held.Fd()), "")
	if kind := stat.Mode & unix.S_IFMT; err == nil && kind != unix.S_IFREG && kind != unix.S_IFDIR {
		return held, stat, nil
	}
	defer held.Close()
	if err != nil {
		return nil, stat, err
	}
	// This waits for a lease on the file to be broken, where O_NONBLOCK would fail.
	opened, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", held.Fd()))
	if err != nil {
		return nil, stat, fmt.Errorf("cannot open it: %s", err.Error()) // not wrapped, since it has not moved
	}
	return opened, stat, nil
}

func (p *packing) folder(ctx context.Context, folder *os.File, at string, stat *unix.Statx_t, depth int) error {
	header := p.headerOf(at, tar.TypeDir, stat)
	header.Name += "/"
	if at == "." {
		header.PAXRecords[noteRecord] = p.note
	}
	if p.Overlay != "" {
		if mark := p.Overlay.markOf(folder); mark.Opaque {
			header.PAXRecords[opaqueRecord] = "y"
		} else if mark.Redirect != "" {
			header.PAXRecords[redirectRecord] = mark.Redirect
		}
	}
	if err := p.addAttributes(header, folder); err != nil {
		return errorAt(at, err)
	}
	if err := p.writeHeader(header, nil); err != nil {
		return errorAt(at, err)
	}
	// To fail instead would let one sandbox stop every project's backups.
	if isLastFolder(at, depth) {
		slog.Warn("a folder is nested too deep for an archive, and is stored empty", "tree", p.top)
		return nil
	}
	names, err := folder.Readdirnames(0)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return errorAt(at, err)
	}
	var listed unix.Stat_t
	if unix.Fstat(int(folder.Fd()), &listed) != nil || listed.Ctim.Nano() >= p.began.Nano() {
		p.noteChange()
	}
	slices.Sort(names)
	// A name that is made again while its folder is read can be listed twice.
	for _, name := range slices.Compact(names) {
		if inner := path.Join(at, name); !holds(p.Omits, inner) {
			if err := p.entry(ctx, folder, name, inner, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *packing) noteChange() {
	if p.OnChange != nil {
		p.OnChange()
	}
}

func (p *packing) leaf(ctx context.Context, opened *os.File, at string, stat *unix.Statx_t) error {
	header := p.headerOf(at, 0, stat)
	switch kind := stat.Mode & unix.S_IFMT; {
	case kind == unix.S_IFCHR && stat.Rdev_major == 0 && stat.Rdev_minor == 0:
		header.Typeflag = tar.TypeChar
		return p.writeHeader(header, nil)
	case kind == unix.S_IFREG:
		header.Typeflag = tar.TypeReg
	case kind == unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
	case kind == unix.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	default:
		return nil // a socket is of no use without its process
	}
	if header.Linkname = p.earlierName(at, header.Name, stat); header.Linkname != "" {
		header.Typeflag = tar.TypeLink
	}
	switch header.Typeflag {
	case tar.TypeReg:
		return p.content(ctx, opened, header, stat)
	case tar.TypeSymlink:
		target, err := readLink(int(opened.Fd()), "")
		if err != nil {
			return err
		}
		header.Linkname = string(target)
	}
	return p.writeHeader(header, nil)
}

// earlierName returns the name under which the archive has a file already, or else notes this one and returns "".
func (p *packing) earlierName(at, name string, stat *unix.Statx_t) string {
	id, seen := idOf(stat), p.linked
	if holds(p.Immutable, at) {
		if first := p.inherited[id]; first != "" {
			return first
		}
		seen = p.immutable
	}
	first := seen[id]
	if first == "" && stat.Nlink > 1 {
		seen[id] = name
	}
	return first
}

func (p *packing) content(ctx context.Context, file *os.File, header *tar.Header, stat *unix.Statx_t) error {
	header.Size = int64(stat.Size)
	extents, err := extentsOf(file, header.Size)
	if err != nil {
		return err
	}
	if err := p.addAttributes(header, file); err != nil {
		return err
	}
	if err := p.writeHeader(header, extents); err != nil {
		return err
	}
	for _, e := range extents {
		if err := p.writeExtent(ctx, file, e); err != nil {
			return err
		}
	}
	return p.writeZeros(paddingAfter(bytesIn(extents)))
}

func (p *Packer) writeExtent(ctx context.Context, file *os.File, e extent) error {
	for done := int64(0); done < e.length; {
		if err := ctx.Err(); err != nil {
			return err
		}
		chunk := p.buffer[:min(int64(len(p.buffer)), e.length-done)]
		n, err := file.ReadAt(chunk, e.offset+done)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		clear(chunk[n:])
		if _, err := p.out.Write(chunk); err != nil {
			return err
		}
		done += int64(len(chunk))
	}
	return nil
}

func (p *Packer) writeZeros(count int64) error {
	clear(p.buffer[:count])
	_, err := p.out.Write(p.buffer[:count])
	return err
}

func (p *packing) headerOf(at string, kind byte, stat *unix.Statx_t) *tar.Header {
	return &tar.Header{
		Format: tar.FormatPAX, PAXRecords: map[string]string{},
		Typeflag: kind, Name: path.Join(p.top, at), Mode: int64(stat.Mode & 0o7777),
		Uid: p.idInArchive(at, stat.Uid), Gid: p.idInArchive(at, stat.Gid),
		ModTime: time.Unix(stat.Mtime.Sec, int64(stat.Mtime.Nsec)),
	}
}

func (p *packing) addAttributes(header *tar.Header, file *os.File) error {
	all, err := attributesOf(int(file.Fd()), p.carries)
	// These mean that a program has added or removed one between two system calls.
	for tries := 0; tries < 100 && (errors.Is(err, unix.ERANGE) || errors.Is(err, unix.ENODATA)); tries++ {
		all, err = attributesOf(int(file.Fd()), p.carries)
	}
	for name, value := range all {
		header.PAXRecords[attributeRecord+escapeAttribute.Replace(name)] = value
	}
	return err
}

func (p *Packer) writeHeader(header *tar.Header, extents []extent) error {
	encoded, err := encodeHeader(header, extents)
	if err == nil {
		_, err = p.out.Write(encoded)
	}
	return err
}
