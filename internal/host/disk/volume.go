// Package disk bounds and measures the files of sandboxes.
//
// A hard limit is a file system of that size in a sparse file, which needs root.
// Anything else can only be measured.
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
	loopMajor  = 7
	// maxTemplates bounds the sizes that are remembered.
	maxTemplates = 64
)

// A template is an empty file system: the few blocks of it that are not zero, by offset.
type template map[int64][]byte

// A Formatter makes scratch volumes. The zero Formatter is ready, and safe for concurrent use.
type Formatter struct {
	mu        sync.Mutex
	templates map[int64]template // by size
}

// Mount makes a volume in a new file, and mounts it in the calling thread's
// namespace. Its loop device goes when the mount does. It makes a node in the working folder.
func (f *Formatter) Mount(file string, size int64, at string) error {
	image, err := os.OpenFile(file, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer image.Close()
	if err := f.format(image, size); err != nil {
		return err
	}
	device, err := attachLoop(image)
	if err != nil {
		return fmt.Errorf("loop device: %w", err)
	}
	defer device.Close()
	// Nothing on it outlasts the sandbox, so nothing needs to be flushed. Discard gives deleted blocks back to the host.
	return unix.Mount(device.Name(), at, "ext4", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOATIME, "discard,nobarrier,noinit_itable,no_prefetch_block_bitmaps,errors=remount-ro")
}

func (f *Formatter) format(image *os.File, size int64) error {
	if err := image.Truncate(size); err != nil {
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
	blocks, err := makeFileSystem(image)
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

func makeFileSystem(image *os.File) (template, error) {
	program, err := exec.LookPath("mkfs.ext4")
	if err != nil {
		program = "/sbin/mkfs.ext4" // which a service's PATH may lack
	}
	output, err := exec.Command(program, "-q", "-F", "-b", strconv.Itoa(blockBytes), "-I", "256", "-i", "8192", "-m", "0", "-G", "2",
		"-O", "^has_journal,^resize_inode,sparse_super2,metadata_csum", "-E", "lazy_itable_init=1,num_backup_sb=0,nodiscard,packed_meta_blocks=1", image.Name()).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("mkfs.ext4: %w %s", err, strings.TrimSpace(string(output)))
	}
	blocks, zero := template{}, make([]byte, blockBytes)
	for offset := int64(0); ; offset += blockBytes {
		if offset, err = image.Seek(offset, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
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

// attaching keeps this process's launches from racing for one free device.
var attaching sync.Mutex

func attachLoop(image *os.File) (*os.File, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	attaching.Lock()
	defer attaching.Unlock()
	for tries := 0; ; tries++ {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		// Another process may take the device first.
		if device, err := configureLoop(number, image); !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) || tries == 1000 {
			return device, err
		}
	}
}

// configureLoop makes its own node, since a container's /dev lacks those of new devices.
func configureLoop(number int, image *os.File) (*os.File, error) {
	node := "loop" + strconv.Itoa(number)
	id := unix.Mkdev(loopMajor, uint32(number))
	if listed, err := os.ReadFile("/sys/block/" + node + "/dev"); err == nil {
		// With partitions, the minor numbers are spaced out.
		var major, minor uint32
		if _, err := fmt.Sscanf(string(listed), "%d:%d", &major, &minor); err == nil {
			id = unix.Mkdev(major, minor)
		}
	}
	if err := unix.Mknod(node, unix.S_IFBLK|0o600, int(id)); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	device, err := os.OpenFile(node, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	// Without direct I/O, every page would be cached twice.
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Size: blockBytes, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO}}
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	return device, nil
}

// Abandon drops what a volume has yet to write, which unmounting would otherwise wait for.
func Abandon(folder *os.File) error {
	const shutDown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN
	return unix.IoctlSetPointerInt(int(folder.Fd()), shutDown, withoutFlush)
}
