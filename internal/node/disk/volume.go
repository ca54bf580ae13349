// Package disk bounds and measures the files of sandboxes.
//
// A hard limit is a volume: a file system of that size in a file, which needs root.
// Anything else is a plain folder, and can only be measured.
package disk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	blockBytes = 4096
	// maxTemplates bounds the sizes that are remembered.
	maxTemplates = 64
)

// A template is an empty file system: the few blocks of it that are not zero, by offset.
type template map[int64][]byte

// ErrNoRoom means that the host's disk cannot spare a volume's blocks.
var ErrNoRoom = errors.New("too little free disk to reserve")

// A Formatter makes scratch volumes. The zero Formatter is ready, and safe for concurrent use.
type Formatter struct {
	reserving sync.Mutex // held from the check for room until the room is taken

	mu        sync.Mutex
	templates map[int64]template // by size
}

// Mount makes a volume in a new file, unless that would leave less than leaveFree bytes of the
// host's disk, and mounts it in the calling thread's namespace. Its loop device goes when
// the mount does. It makes a node in the working folder.
func (f *Formatter) Mount(file string, size, leaveFree int64, at string) error {
	image, err := os.OpenFile(file, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer image.Close()
	disableCopyOnWrite(image)
	if err := f.format(image, size); err != nil {
		return err
	}
	if err := f.reserve(image, size+journalBytes(size), leaveFree); err != nil {
		return err
	}
	return mountImage(image, at)
}

// MountAgain is [Formatter.Mount] for a volume that has been mounted before. It waits for the end of that mount,
// since two would corrupt it. The caller makes sure that no other begins meanwhile.
func MountAgain(file, at string) error {
	if err := awaitDetached(file); err != nil {
		return err
	}
	image, err := os.OpenFile(file, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer image.Close()
	return mountImage(image, at)
}

func mountImage(image *os.File, at string) error {
	device, err := attachLoop(image)
	if err != nil {
		return fmt.Errorf("loop device: %w", err)
	}
	defer device.Close()
	// Discarding, or zeroing inode tables, would punch holes in the reserved blocks.
	const options = "nodiscard,noinit_itable,no_prefetch_block_bitmaps,errors=remount-ro"
	return unix.Mount(device.Name(), at, "ext4", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOATIME, options)
}

// journalBytes returns the size of a volume's journal, which comes on top of its own.
func journalBytes(size int64) int64 { return min(max(size>>20/64, 4), 64) << 20 }

// disableCopyOnWrite makes Btrfs overwrite an empty file's future blocks in place.
// Other file systems do so anyway, and refuse.
func disableCopyOnWrite(file *os.File) {
	const noCOW = 0x00800000 // FS_NOCOW_FL
	if flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS); err == nil {
		_ = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags|noCOW))
	}
}

// reserve allocates all of an image's blocks. A volume accepts a write long before it passes
// that on, and would be corrupted if the host's disk had no room for it by then.
func (f *Formatter) reserve(image *os.File, bytes, leaveFree int64) error {
	f.reserving.Lock()
	defer f.reserving.Unlock()
	space, err := SpaceAt(image.Name())
	if err != nil {
		return err
	}
	if space.Free-bytes < leaveFree {
		return ErrNoRoom
	}
	if err := unix.Fallocate(int(image.Fd()), 0, 0, bytes); err != nil {
		return fmt.Errorf("reserving its blocks: %w", err)
	}
	return nil
}

func (f *Formatter) format(image *os.File, size int64) error {
	if err := image.Truncate(size + journalBytes(size)); err != nil {
		return err
	}
	f.mu.Lock()
	blocks := f.templates[size]
	f.mu.Unlock()
	for offset, block := range blocks {
		if _, err := image.WriteAt(block, offset); err != nil {
			return err
		}
	}
	if blocks != nil {
		return nil
	}
	blocks, err := makeFileSystem(image, journalBytes(size))
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.templates == nil || len(f.templates) == maxTemplates {
		f.templates = map[int64]template{}
	}
	f.templates[size] = blocks
	return nil
}

func makeFileSystem(image *os.File, journal int64) (template, error) {
	program, err := exec.LookPath("mkfs.ext4")
	if err != nil {
		program = "/sbin/mkfs.ext4" // which a service's PATH may lack
	}
	output, err := exec.Command(program, "-q", "-F",
		"-b", strconv.Itoa(blockBytes), "-I", "256", "-i", "8192", "-m", "0", "-G", "2",
		"-O", "has_journal,^resize_inode,sparse_super2,metadata_csum", "-J", fmt.Sprint("size=", journal>>20),
		"-E", "lazy_itable_init=1,lazy_journal_init=1,num_backup_sb=0,nodiscard,packed_meta_blocks=1",
		image.Name()).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("mkfs.ext4: %w %s", err, strings.TrimSpace(string(output)))
	}
	blocks := template{}
	zero := make([]byte, blockBytes)
	for offset := int64(0); ; offset += blockBytes {
		offset, err = image.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return blocks, nil
		} else if err != nil {
			return nil, err
		}
		block := make([]byte, blockBytes)
		if _, err := image.ReadAt(block, offset); err != nil {
			return nil, err
		}
		if !bytes.Equal(block, zero) {
			blocks[offset] = block
		}
	}
}

// Abandon drops what a volume has yet to write, which unmounting would otherwise wait for.
func Abandon(folder *os.File) error {
	const shutDown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN
	return unix.IoctlSetPointerInt(int(folder.Fd()), shutDown, withoutFlush)
}
