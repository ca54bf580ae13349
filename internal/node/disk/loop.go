package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const loopMajor = 7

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
		device, err := configureLoop(number, image)
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) || tries == 1000 {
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
	config := unix.LoopConfig{
		Fd:   uint32(image.Fd()),
		Size: blockBytes,
		Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO},
	}
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	return device, nil
}

// IsBehind reports whether a sandbox's volume is the file behind a device.
func IsBehind(file string, device uint64) bool {
	return isNamedIn(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(device), unix.Minor(device)), file)
}

// isNamedIn goes by the file's last two names, since the kernel has its path as of another mount namespace.
func isNamedIn(backingFile, file string) bool {
	backing, _ := os.ReadFile(backingFile) // the device may be free
	end := "/" + filepath.Base(filepath.Dir(file)) + "/" + filepath.Base(file)
	return strings.HasSuffix(strings.TrimSpace(string(backing)), end)
}

// detachTimeout is how long the last mount of a volume may take to write what it has, and go.
const detachTimeout = 30 * time.Second

func awaitDetached(file string) error {
	for began := time.Now(); time.Since(began) < detachTimeout; time.Sleep(time.Millisecond) {
		if _, err := os.Stat("/sys/block"); err != nil {
			return fmt.Errorf("cannot tell whether the volume is mounted: %w", err)
		}
		devices, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // the pattern is well formed
		if !slices.ContainsFunc(devices, func(backingFile string) bool { return isNamedIn(backingFile, file) }) {
			return nil
		}
	}
	return errors.New("the volume is still mounted")
}
