package bwrap

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/procfs"
)

// Usage is [runtime.Meter.Usage].
func (j *Jail) Usage() api.Usage {
	usage := j.group.Usage()
	j.onVolume(func(_ *os.File, space disk.Space) { usage.DiskBytes = &space.Used })
	return usage
}

// processes returns the folders in /proc of the guest and of all its commands.
func (j *Jail) processes() []string {
	guest := j.guest.Load()
	if guest == nil {
		return nil
	}
	folders, _ := filepath.Glob(fmt.Sprintf("/proc/%d/root/proc/[0-9]*", guest.pid))
	if guest.hasExited() {
		return nil // and that number may be another's
	}
	return folders
}

// Written is [runtime.Meter.Written].
func (j *Jail) Written() (total int64) {
	// A process that has ended counts toward the one that waited for it.
	for _, process := range j.processes() {
		counts, _ := os.ReadFile(process + "/io")
		written, _ := procfs.Counter(counts, "write_bytes:")
		total += written
	}
	return total
}

// Unlinked is [runtime.Meter.Unlinked].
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
