// Package archive copies files and folders as tar archives.
//
// Both ends of a copy use it: the guest inside a sandbox, and the CLI on the
// user's machine, where the archive comes from untrusted code. So everything
// goes through an [os.Root], which no name or link can lead out of. Files
// and folders are copied with their permissions and times, and links as links.
// Owners, set-id bits and special files are not copied.
package archive

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Self is the name of the first entry in the archive of a folder.
const Self = "./"

// failureRecord, in a global header, says why an archive stops short.
const failureRecord = "SUBLET.failure"

// PackFolder writes what is in root, with names relative to it.
func PackFolder(w io.Writer, root *os.Root) error {
	archive := packer{Writer: tar.NewWriter(w)}
	if err := archive.entry(root, "."); err != nil {
		// The reader may have had a success status already, so the archive itself carries the error.
		failure := map[string]string{failureRecord: err.Error()}
		_ = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: failure})
		_ = archive.Flush()
		return err
	}
	return archive.Close()
}

// PackFile writes an archive that holds one regular file under the given name.
func PackFile(w io.Writer, file *os.File, name string) error {
	archive := packer{Writer: tar.NewWriter(w)}
	if err := archive.content(file, name); err != nil {
		return err
	}
	return archive.Close()
}

// PackLink writes an archive that holds the link at linkPath under the given name.
func PackLink(w io.Writer, linkPath, name string) error {
	archive := packer{Writer: tar.NewWriter(w)}
	info, err := os.Lstat(linkPath)
	if err != nil {
		return err
	}
	header := archive.headerOf(info, tar.TypeSymlink, name)
	if header.Linkname, err = os.Readlink(linkPath); err != nil {
		return err
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	return archive.Close()
}

type packer struct{ *tar.Writer }

func (archive packer) entry(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		header := archive.headerOf(info, tar.TypeSymlink, name)
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case fs.ModeDir:
		if err := archive.WriteHeader(archive.headerOf(info, tar.TypeDir, name+"/")); err != nil {
			return err
		}
		return archive.children(root, name)
	case 0:
		// Without O_NONBLOCK, a file that was swapped for a FIFO would hang the copy.
		file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		return archive.content(file, name)
	}
	return nil
}

func (archive packer) children(root *os.Root, name string) error {
	folder, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	children, err := folder.Readdirnames(0)
	folder.Close()
	if err != nil {
		return err
	}
	slices.Sort(children)
	for _, child := range children {
		// A file that a running program has just deleted is no reason to fail.
		if err := archive.entry(root, path.Join(name, child)); err != nil && !os.IsNotExist(err) {
			return err
		}
	}
	return nil
}

func (archive packer) content(file *os.File, name string) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header := archive.headerOf(info, tar.TypeReg, name)
	header.Size = info.Size()
	// Programs cannot set the time of a file's last change, so it gives away a forged ModTime.
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return err
	}
	if changed := time.Unix(stat.Ctim.Unix()); changed.Before(header.ModTime) {
		header.ChangeTime = changed
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(archive, file, header.Size); err != nil {
		return fmt.Errorf("copying %q, which may have changed meanwhile: %w", name, err)
	}
	return nil
}

func (archive packer) headerOf(info fs.FileInfo, kind byte, name string) *tar.Header {
	// The default format rounds times, which can put them in the future.
	return &tar.Header{
		Typeflag: kind,
		Name:     name,
		Mode:     int64(info.Mode().Perm()),
		ModTime:  info.ModTime(),
		Format:   tar.FormatPAX,
	}
}
