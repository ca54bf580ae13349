package oci

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/moby/go-archive"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// A StoredLayer is the files of one layer, in overlayfs's format and with a range of ids.
type StoredLayer struct {
	Path  string
	Owner ids.Range
}

// pack writes the layer as an image has it. The bytes are the same each time.
func (l StoredLayer) pack(ctx context.Context, w io.Writer) error {
	p := packer{StoredLayer: l, archive: tar.NewWriter(interruptible{ctx, w}), linked: map[uint64]string{}}
	// Nothing changes a layer, so no link can take a folder's place during the walk.
	err := filepath.WalkDir(l.Path, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == l.Path {
			return err
		}
		return p.add(name)
	})
	if err != nil {
		return err
	}
	return p.archive.Close()
}

// An interruptible fails once its context has ended. A file with holes can take hours to pack.
type interruptible struct {
	ctx context.Context
	to  io.Writer
}

func (w interruptible) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

type packer struct {
	StoredLayer
	archive *tar.Writer
	linked  map[uint64]string // the first name of each file that has several
}

func (p packer) add(onDisk string) (err error) {
	var stat syscall.Stat_t
	if err := syscall.Lstat(onDisk, &stat); err != nil {
		return err
	}
	name := strings.TrimPrefix(onDisk, p.Path+"/")
	if strings.HasPrefix(path.Base(name), archive.WhiteoutPrefix) {
		return errWhiteoutName("/" + name)
	}
	h := &tar.Header{
		Name: name, Mode: int64(stat.Mode & 0o7777), ModTime: time.Unix(stat.Mtim.Sec, 0),
		Uid: p.Owner.Inside(int(stat.Uid), 0), Gid: p.Owner.Inside(int(stat.Gid), 0),
	}
	switch stat.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		h.Typeflag, h.Name = tar.TypeDir, name+"/"
		if err := p.archive.WriteHeader(h); err != nil || !trees.Replaces(onDisk) {
			return err
		}
		h = &tar.Header{Name: path.Join(name, archive.WhiteoutOpaqueDir)}
	case syscall.S_IFCHR: // a layer has no device but whiteouts
		h = &tar.Header{Name: path.Join(path.Dir(name), archive.WhiteoutPrefix+path.Base(name))}
	case syscall.S_IFLNK:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = os.Readlink(onDisk); err != nil {
			return err
		}
	case syscall.S_IFIFO:
		h.Typeflag = tar.TypeFifo
	case syscall.S_IFREG:
		return p.addFile(onDisk, h, &stat)
	default:
		return nil // a socket is of no use without its process
	}
	return p.archive.WriteHeader(h)
}

func (p packer) addFile(onDisk string, h *tar.Header, stat *syscall.Stat_t) error {
	if first, seen := p.linked[stat.Ino]; seen {
		h.Typeflag, h.Linkname = tar.TypeLink, first
		return p.archive.WriteHeader(h)
	} else if stat.Nlink > 1 {
		p.linked[stat.Ino] = h.Name
	}
	file, err := os.Open(onDisk)
	if err != nil {
		return err
	}
	defer file.Close()
	h.Size = stat.Size
	if err := p.archive.WriteHeader(h); err != nil {
		return err
	}
	_, err = io.Copy(p.archive, file)
	return err
}
