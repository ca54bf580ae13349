package jail

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/procfs"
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
		written, _ := procfs.Counter(counts, "write_bytes:")
		total += written
	}
	return total
}

// Unlinked returns, by inode, the disk of the files below a folder of the sandbox that are deleted but still open.
// It leaves out those below any of the folders in except.
func (j *Jail) Unlinked(below string, except []string) map[uint64]int64 {
	except = append([]string{"/memfd:", "/dev/"}, except...) // which are in memory
	files := map[uint64]int64{}
	for _, process := range j.processes() {
		if filepath.Base(process) == "1" {
			continue // the guest's are uploads in progress, which are bounded as they arrive
		}
		descriptors, _ := filepath.Glob(process + "/fd/*")
		for _, descriptor := range descriptors {
			name, _ := os.Readlink(descriptor)
			isBelow := func(folder string) bool { return strings.HasPrefix(name, folder) }
			if !strings.HasSuffix(name, " (deleted)") || !isBelow(below) || slices.ContainsFunc(except, isBelow) {
				continue
			}
			var stat unix.Stat_t
			if unix.Stat(descriptor, &stat) == nil && stat.Nlink == 0 {
				files[stat.Ino] = stat.Blocks * 512
			}
		}
	}
	return files
}
