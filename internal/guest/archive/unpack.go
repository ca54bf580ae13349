package archive

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxEntries bounds the memory that an archive of endless folders can take.
const maxEntries = 5_000_000

// ErrInvalid marks a fault of the archive, as opposed to one of the destination.
var ErrInvalid = errors.New("not a usable tar archive")

// Totals counts what was unpacked.
type Totals struct {
	Entries int
	Bytes   int64
}

// Unpack adds the entries of an archive to root. An entry replaces a file or
// link of the same name, and only once it has arrived whole.
func Unpack(r io.Reader, root *os.Root) (Totals, error) {
	var totals Totals
	var folders []*tar.Header
	for archive := tar.NewReader(r); ; {
		header, err := next(archive)
		if errors.Is(err, io.EOF) {
			return totals, finishFolders(root, folders)
		} else if err != nil {
			return totals, err
		}
		if totals.Entries++; totals.Entries > maxEntries {
			return totals, fmt.Errorf("%w: it has more than %d entries", ErrInvalid, maxEntries)
		}
		if header.Typeflag == tar.TypeDir {
			folders = append(folders, header)
			err = makeWritableFolder(root, header.Name)
		} else {
			totals.Bytes += header.Size
			err = Place(root, header, archive)
		}
		if err != nil {
			return totals, err
		}
	}
}

func makeWritableFolder(root *os.Root, name string) error {
	if info, err := root.Stat(name); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
		_ = root.Chmod(name, info.Mode()|0o700) // if it is another user's, writing in it says so
	}
	return root.MkdirAll(name, 0o755)
}

// next returns the next entry that is to be written, with a clean, local name.
func next(archive *tar.Reader) (*tar.Header, error) {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		if failure, ok := header.PAXRecords[failureRecord]; ok {
			return nil, fmt.Errorf("%w: its sender could not finish it: %s", ErrInvalid, failure)
		}
		header.Name = path.Clean(strings.TrimLeft(header.Name, "/"))
		if !filepath.IsLocal(header.Name) {
			return nil, fmt.Errorf("%w: the entry %q leads outside the folder", ErrInvalid, header.Name)
		}
		wanted := []byte{tar.TypeReg, tar.TypeGNUSparse, tar.TypeDir, tar.TypeSymlink, tar.TypeLink}
		if header.Name != "." && slices.Contains(wanted, header.Typeflag) {
			return header, nil
		}
	}
}

// Place writes one file or link under a temporary name, then renames it.
func Place(root *os.Root, header *tar.Header, content io.Reader) error {
	folder := path.Dir(header.Name)
	if err := root.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	temporary := path.Join(folder, TemporaryName())
	var err error
	switch header.Typeflag {
	case tar.TypeSymlink:
		err = root.Symlink(header.Linkname, temporary)
	case tar.TypeLink:
		err = root.Link(strings.TrimLeft(header.Linkname, "/"), temporary)
	default:
		err = writeContent(root, temporary, header, content)
	}
	if err == nil {
		err = root.Rename(temporary, header.Name)
	}
	// Renaming a hard link onto its own file leaves both names.
	if err != nil || header.Typeflag == tar.TypeLink {
		_ = root.Remove(temporary)
	}
	if cause := errors.Unwrap(err); cause != nil {
		return &fs.PathError{Op: "write", Path: header.Name, Err: cause}
	}
	return err
}

// TemporaryName returns a new name for a file that is not yet complete.
func TemporaryName() string { return temporaryPrefix + rand.Text()[:12] }

// IsTemporary reports whether a name is one of those.
func IsTemporary(name string) bool {
	random, found := strings.CutPrefix(name, temporaryPrefix)
	return found && len(random) == 12 && random == strings.ToUpper(random)
}

const temporaryPrefix = ".sublet-"

func writeContent(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, content); errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	} else if err != nil {
		return err
	}
	if err := file.Chmod(permissions(header)); err != nil {
		return err
	}
	return root.Chtimes(name, header.ModTime, header.ModTime)
}

// finishFolders comes last, since filling a folder changes its time and needs it writable.
func finishFolders(root *os.Root, folders []*tar.Header) error {
	for _, header := range slices.Backward(folders) {
		err := errors.Join(
			root.Chtimes(header.Name, header.ModTime, header.ModTime),
			root.Chmod(header.Name, permissions(header)))
		// A folder that was there already may be another user's.
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func permissions(header *tar.Header) fs.FileMode { return fs.FileMode(header.Mode).Perm() }
