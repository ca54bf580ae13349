package guest

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	newFileMode = 0o644
	// releaseBytes is how much of a staged file is copied before its disk is given back.
	releaseBytes = 8 << 20
)

// A stagedFile holds content that is still arriving, in a file that has no name.
// Nobody sees it, and the kernel frees it when it is closed or the guest dies.
type stagedFile struct {
	file *os.File
	size int64
	// refusal, if set, is why the staged file's folder takes no new file. The staged file then lies elsewhere.
	refusal error
}

// stageFile makes a staged file for a folder, which need not exist yet.
func stageFile(folderName string) (*stagedFile, error) {
	folder, exists, err := openNearestFolder(folderName)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	file, err := createUnnamed(folder)
	if err == nil {
		return &stagedFile{file: file}, nil
	}
	if !exists || !takesNoNewFile(err) {
		return nil, err
	}
	// The files and folders in it may still be writable.
	for _, name := range []string{"/tmp", guestapi.UserHome, guestapi.WorkDir} {
		spare, _, openErr := open(name, unix.O_PATH|unix.O_DIRECTORY)
		if openErr != nil {
			continue
		}
		file, createErr := createUnnamed(spare)
		spare.Close()
		if createErr == nil {
			return &stagedFile{file: file, refusal: err}, nil
		}
	}
	return nil, err
}

// takesNoNewFile includes EOVERFLOW, which root gets in a folder of the host.
func takesNoNewFile(err error) bool {
	return errors.Is(err, os.ErrPermission) || errors.Is(err, unix.EROFS) || errors.Is(err, unix.EOVERFLOW)
}

// createUnnamed falls back on a file that it unlinks at once, where there is no
// O_TMPFILE: on NFS, and on overlays before Linux 6.10. Such a file can only be copied.
func createUnnamed(folder *os.File) (*os.File, error) {
	file, err := createLinkable(folder)
	if !errors.Is(err, unix.EOPNOTSUPP) {
		return file, err
	}
	at := temporaryPlace(folder)
	file, err = at.createPrivate()
	if err != nil {
		return nil, err
	}
	if err := at.unlink(); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func createLinkable(folder *os.File) (*os.File, error) {
	fd, err := unix.Openat(int(folder.Fd()), ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, newFileMode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "staged"), nil
}

func temporaryPlace(folder *os.File) place { return place{folder, archive.TemporaryName()} }

func (p place) createPrivate() (*os.File, error) {
	return os.OpenFile(p.path(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// link gives an open file this name, which must be free.
func (p place) link(file *os.File) error {
	return unix.Linkat(unix.AT_FDCWD, descriptorPath(file), int(p.folder.Fd()), p.base, unix.AT_SYMLINK_FOLLOW)
}

func (d *stagedFile) close() { d.file.Close() }

// add appends all of content.
func (d *stagedFile) add(content io.Reader, buffer []byte) error {
	// The bare Writer keeps os.File from choosing its own, small buffer.
	n, err := io.CopyBuffer(struct{ io.Writer }{d.file}, content, buffer)
	d.size += n
	return err
}

// saveAt makes the staged file a file at a free place. Prepare sets that file's metadata before it gets its name.
func (d *stagedFile) saveAt(at place, prepare func(*os.File) error) error {
	if err := prepare(d.file); err != nil {
		return err
	}
	err := at.link(d.file)
	// These are for a file that was unlinked, one on another mount, and a file system without hard links.
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EPERM) {
		return d.savePartAt(at, 0, d.size, prepare)
	}
	return err
}

// savePartAt is [stagedFile.saveAt] for a range of the staged file, which it copies and uses up.
func (d *stagedFile) savePartAt(at place, offset, size int64, prepare func(*os.File) error) error {
	file, err := createLinkable(at.folder)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return at.replace(func(temporary place) error { return d.copyPartTo(temporary, offset, size, prepare) })
	} else if err != nil {
		return err
	}
	defer file.Close()
	if err := d.moveTo(file, offset, size); err != nil {
		return err
	}
	if err := prepare(file); err != nil {
		return err
	}
	return at.link(file)
}

// copyPartTo writes a file that has its name from the start, and so is private until it is complete.
func (d *stagedFile) copyPartTo(at place, offset, size int64, prepare func(*os.File) error) error {
	file, err := at.createPrivate()
	if err != nil {
		return err
	}
	err = d.moveTo(file, offset, size)
	if err == nil {
		err = file.Chmod(newFileMode)
	}
	if err == nil {
		err = prepare(file)
	}
	return errors.Join(err, file.Close()) // NFS reports a failed write only now
}

// moveTo writes a range of the staged file at a file's offset.
// It frees the range as it goes, so the content takes disk only once.
func (d *stagedFile) moveTo(file *os.File, offset, size int64) error {
	if _, err := d.file.Seek(offset, io.SeekStart); err != nil {
		return err
	}
	for done := int64(0); done < size; done += releaseBytes {
		n, err := io.CopyN(file, d.file, min(size-done, releaseBytes))
		if err != nil {
			return err
		}
		if n == releaseBytes {
			d.release(offset+done, n)
		}
	}
	return nil
}

// release frees a range that will not be read again, if the file system can.
func (d *stagedFile) release(offset, size int64) {
	_ = unix.Fallocate(int(d.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
}
