package oci

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"github.com/moby/go-archive"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

// entryBytes is what an entry counts as beside its content, since inodes run out too.
const entryBytes = 4096

// A refusalError is for the caller as it is, whatever else has gone wrong after it.
type refusalError struct{ error }

// defuse passes a layer to its unpacker without what could be turned against the host,
// and has the meter count all that it will make.
func (u Extraction) defuse(from *tar.Reader, unpacker *io.PipeWriter) error {
	top, err := os.Open(u.Root)
	if err != nil {
		return refusalError{err}
	}
	defer top.Close()
	to := tar.NewWriter(unpacker)
	buffer := make([]byte, 256<<10)
	for {
		h, err := from.Next()
		if errors.Is(err, io.EOF) {
			return to.Close()
		} else if err != nil {
			return err
		}
		safe, err := u.harmless(h)
		if err != nil {
			return refusalError{err}
		} else if safe == nil {
			continue
		}
		if u.Chown != nil {
			safe.Uid, safe.Gid = u.Chown[0], u.Chown[1]
		}
		safe.Uid, safe.Gid = u.IDs.Offset(safe.Uid), u.IDs.Offset(safe.Gid)
		// An empty write returns when the unpacker reads again, and so is through with the last entry.
		if _, err := unpacker.Write(nil); err != nil {
			return err
		}
		bytes := min(safe.Size, 1<<60) + entryBytes*(1+missingFolders(top, safe.Name))
		if err := u.Meter.Reserve(bytes); err != nil {
			return refusalError{err}
		}
		if err := to.WriteHeader(safe); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(to, from, buffer); err != nil {
			return err
		}
	}
}

// harmless returns an entry without attributes that the kernel or an overlay acts on, and ids beyond a sandbox's.
// For a device, it returns nil. Set-id bits stay for an export, and lead only to ids that have no privilege.
func (u Extraction) harmless(h *tar.Header) (*tar.Header, error) {
	if len(h.Name) >= unix.PathMax {
		return nil, invalid("%s has a path of %d bytes or more", u.subject(), unix.PathMax)
	}
	if !u.isLayer && strings.Contains(rooted(h.Name), "/"+archive.WhiteoutPrefix) {
		return nil, errWhiteoutName(h.Name)
	}
	// The unpacker would make a whole copy for each link to such a file.
	if h.Typeflag != tar.TypeDir && strings.HasPrefix(rooted(h.Name), "/"+archive.WhiteoutLinkDir) {
		return nil, invalid("a layer of it keeps hard links in %s, as only AUFS did; build it again",
			archive.WhiteoutLinkDir)
	}
	safe := &tar.Header{
		Typeflag: h.Typeflag, Name: h.Name, Linkname: h.Linkname, Mode: h.Mode & 0o7777,
		Uid: inRange(h.Uid), Gid: inRange(h.Gid), ModTime: h.ModTime,
	}
	switch h.Typeflag {
	case tar.TypeDir, tar.TypeLink, tar.TypeSymlink, tar.TypeFifo:
	case tar.TypeReg, tar.TypeGNUSparse:
		safe.Typeflag = tar.TypeReg
		safe.Size = h.Size
	default:
		return nil, nil
	}
	return safe, nil
}

func errWhiteoutName(name string) error {
	return invalid("it has %.256q, and in an image a name that starts with %s means a deletion",
		name, archive.WhiteoutPrefix)
}

func rooted(name string) string { return path.Clean("/" + name) }

// missingFolders returns the most folders that the unpacker may make on the way to a name.
func missingFolders(root *os.File, name string) (count int64) {
	exists := func(name string, flags uint64) bool {
		for {
			how := &unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}
			fd, err := unix.Openat2(int(root.Fd()), name, how)
			if !errors.Is(err, unix.EAGAIN) { // which is a race with some rename on the machine
				return err == nil && unix.Close(fd) == nil
			}
		}
	}
	for parent := path.Dir(rooted(name)); parent != "/" && !exists(parent, 0); parent = path.Dir(parent) {
		count++
		if exists(parent, unix.O_NOFOLLOW) {
			return count + unix.PathMax/2 // a link that leads nowhere yet, by as deep a path as there is
		}
	}
	return count
}

func inRange(id int) int {
	if id < 0 || id > ids.Nobody {
		return ids.Nobody
	}
	return id
}
