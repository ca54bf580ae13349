package archive

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
)

// Unpack adds the entries of an archive to root. An entry replaces a file or
// link of the same name, and only once it has arrived whole.
func Unpack(r io.Reader, root *os.Root) (Totals, error) {
	var folders []*tar.Header
	for archive := NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return archive.Totals, FinishFolders(root, folders)
		} else if err != nil {
			return archive.Totals, err
		}
		if header.Typeflag == tar.TypeDir {
			folders = append(folders, header)
			err = MakeWritableFolder(root, header.Name)
		} else {
			err = Place(root, header, archive)
		}
		if err != nil {
			return archive.Totals, err
		}
	}
}

// MakeWritableFolder makes a folder, or opens one that exists to its owner until [FinishFolders].
func MakeWritableFolder(root *os.Root, name string) error {
	if info, err := root.Stat(name); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
		_ = root.Chmod(name, info.Mode()|0o700) // if it is another user's, writing in it says so
	}
	return root.MkdirAll(name, 0o755)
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
func TemporaryName() string { return temporaryPrefix + RandomText(12) }

// RandomText returns capitals and digits for a file's name. The system seeds its generator, ChaCha8.
// Package crypto/rand would add its start-up to that of every guest.
func RandomText(length int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[rand.IntN(len(alphabet))]
	}
	return string(text)
}

// IsTemporary reports whether a name has the form that [TemporaryName] returns.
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
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	if err := file.Chmod(Permissions(header)); err != nil {
		return err
	}
	return root.Chtimes(name, header.ModTime, header.ModTime)
}

// FinishFolders sets times and permissions. Call it last: filling a folder changes its time and needs it writable.
func FinishFolders(root *os.Root, folders []*tar.Header) error {
	for _, header := range slices.Backward(folders) {
		err := errors.Join(
			root.Chtimes(header.Name, header.ModTime, header.ModTime),
			root.Chmod(header.Name, Permissions(header)))
		// A folder that was there already may be another user's.
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// Permissions returns an entry's mode without its set-id bits.
func Permissions(header *tar.Header) fs.FileMode { return fs.FileMode(header.Mode).Perm() }
