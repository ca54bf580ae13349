package jail

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guest/wire"
)

// processes returns the folders in /proc of the guest and of all its commands.
func (j *Jail) processes() []string {
	folders, _ := filepath.Glob(fmt.Sprintf("/proc/%d/root/proc/[0-9]*", j.guestPID))
	if !j.Alive() {
		return nil // and that number may be another's
	}
	return folders
}

// Written returns the bytes that the sandbox has written to any disk, its logs included.
func (j *Jail) Written() (total int64) {
	// A process that has ended counts toward the one that waited for it.
	for _, process := range j.processes() {
		counts, _ := os.ReadFile(process + "/io")
		written, _ := wire.Counter(counts, "write_bytes:")
		total += written
	}
	return total
}

// Unlinked returns, by inode, the disk of the files below a folder of the sandbox that are deleted but still open.
func (j *Jail) Unlinked(below string) map[uint64]int64 {
	files := map[uint64]int64{}
	for _, process := range j.processes() {
		descriptors, _ := filepath.Glob(process + "/fd/*")
		for _, descriptor := range descriptors {
			name, _ := os.Readlink(descriptor)
			inMemory := strings.HasPrefix(name, "/memfd:") || strings.HasPrefix(name, "/dev/")
			var stat unix.Stat_t
			if strings.HasPrefix(name, below) && strings.HasSuffix(name, " (deleted)") && !inMemory && unix.Stat(descriptor, &stat) == nil && stat.Nlink == 0 {
				files[stat.Ino] = stat.Blocks * 512
			}
		}
	}
	return files
}
