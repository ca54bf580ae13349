package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// overwrite puts a complete staged file into a file that no new one can replace, such as one with hard links.
// All that can be refused, or needs more disk, comes before the first old byte is changed.
func overwrite(file *os.File, old fs.FileInfo, d *stagedFile, r *guestapi.Write) error {
	if r.Mode != nil {
		// This changes nothing, and fails if setting the new mode would.
		if err := file.Chmod(old.Mode()); err != nil {
			return err
		}
	}
	overlap := min(old.Size(), d.size)
	if err := prepareOverwrite(file, overlap, d, r); err != nil {
		_ = file.Truncate(old.Size())
		_ = os.Chtimes(descriptorPath(file), time.Time{}, old.ModTime())
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := d.moveTo(file, 0, overlap); err != nil {
		return err
	}
	if err := file.Truncate(d.size); err != nil {
		return err
	}
	if r.Mode != nil {
		return unix.Fchmod(int(file.Fd()), *r.Mode)
	}
	return nil
}

// prepareOverwrite writes the part of the staged file that lies past the file's end, and takes the disk for the rest.
func prepareOverwrite(file *os.File, overlap int64, d *stagedFile, r *guestapi.Write) error {
	if err := fillHoles(file, overlap); err != nil {
		return err
	}
	if _, err := file.Seek(overlap, io.SeekStart); err != nil {
		return err
	}
	if err := d.moveTo(file, overlap, d.size-overlap); err != nil {
		return err
	}
	return setAttributes(file, r.Attributes)
}

// fillHoles writes zeros into the holes in the first size bytes of a sparse file.
func fillHoles(file *os.File, size int64) error {
	for offset := int64(0); offset < size; {
		hole, err := file.Seek(offset, unix.SEEK_HOLE)
		if err != nil || hole >= size {
			return err
		}
		data, err := file.Seek(hole, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			data = size // the file ends in a hole
		} else if err != nil {
			return err
		}
		offset = min(data, size)
		zeros := make([]byte, min(offset-hole, guestapi.CopyBytes))
		for ; hole < offset; hole += int64(len(zeros)) {
			if _, err := file.WriteAt(zeros[:min(int64(len(zeros)), offset-hole)], hole); err != nil {
				return err
			}
		}
	}
	return nil
}
