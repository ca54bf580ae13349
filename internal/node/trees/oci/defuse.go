package oci

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/go-archive"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

// entryBytes is what an entry counts as beside its content, since inodes run out too.
const entryBytes = 4096

// maxNamesBytes bounds the paths of one archive together, which the unpacker keeps in memory.
const maxNamesBytes = 256 << 20

// A refusalError is for the caller as it is, whatever else has gone wrong after it.
type refusalError struct{ error }

// defuse passes a layer to its unpacker without what could be turned against the host,
// and has the meter count all that it will make.
func (u Extraction) defuse(from *tar.Reader, unpacker *io.PipeWriter, mostNamesBytes int) error {
	top, err := os.Open(u.Root)
	if err != nil {
		return refusalError{err}
	}
	defer top.Close()
	to := tar.NewWriter(unpacker)
	buffer := make([]byte, 256<<10)
	for namesBytes := 0; ; {
		h, err := from.Next()
		if errors.Is(err, io.EOF) {
			return to.Close()
		} else if err != nil {
			return err
		}
		// An empty write returns when the unpacker reads again, and so is through with the last entry.
		if _, err := unpacker.Write(nil); err != nil {
			return err
		}
		if h.Name, err = straighten(top, h.Name); err == nil && h.Typeflag == tar.TypeLink {
			h.Linkname, err = straighten(top, h.Linkname)
		}
		if err != nil {
			return refusalError{invalid("%s has a path with a loop of links or too long a name", u.subject())}
		}
		safe, err := u.harmless(h)
		if err != nil {
			return refusalError{err}
		} else if safe == nil {
			continue
		}
		if namesBytes += len(safe.Name) + len(safe.Linkname); namesBytes > mostNamesBytes {
			return refusalError{invalid("%s has more than %d MiB of paths", u.subject(), mostNamesBytes>>20)}
		}
		if u.Chown != nil {
			safe.Uid, safe.Gid = u.Chown[0], u.Chown[1]
		}
		safe.Uid, safe.Gid = u.IDs.Offset(safe.Uid), u.IDs.Offset(safe.Gid)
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

// straighten returns an entry's name with no link on the way. The unpacker would read links of the host's
// where one link leads to another. A name that leaves the root stays, for the unpacker to refuse.
func straighten(root *os.File, name string) (string, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(clean) || !errors.Is(lookUp(root, path.Dir(clean)), unix.ELOOP) {
		return name, nil
	}
	folder, err := securejoin.SecureJoin(root.Name(), path.Dir(clean))
	return path.Join(".", strings.TrimPrefix(folder, root.Name()), path.Base(clean)), err
}

// missingFolders returns how many folders the unpacker makes on the way to a name that has no link in it.
func missingFolders(root *os.File, name string) (count int64) {
	for parent := path.Dir(rooted(name)); parent != "/" && lookUp(root, parent) != nil; parent = path.Dir(parent) {
		count++
	}
	return count
}

// lookUp returns why a name cannot be reached without following a link, or nil.
func lookUp(root *os.File, name string) error {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(int(root.Fd()), name, how)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func inRange(id int) int {
	if id < 0 || id > ids.Nobody {
		return ids.Nobody
	}
	return id
}
