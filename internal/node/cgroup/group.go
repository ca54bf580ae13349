package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/procfs"
)

const (
	// commandsLeaf is the threaded child of a v2 group, which limits processes and processors.
	commandsLeaf = "commands"
	cpuPeriod    = 100_000 // microseconds
)

// A Group is one cgroup. It can be kept as JSON. The zero Group is none, and limits nothing.
type Group struct {
	Unified bool `json:"unified,omitempty"`
	// Folders are by controller. On v2 they are all the same.
	Folders map[string]string `json:"folders,omitempty"`
	// Whole says that it holds a sandbox with a kernel of its own, and not only the commands of one.
	Whole bool `json:"whole,omitempty"`
}

// fileNames are those that differ between the versions.
type fileNames struct {
	memoryMax, memoryNow, memoryPeak, memoryEvents, droppable string
	threads, leaf                                             string
}

func (g Group) files() fileNames {
	if g.Unified {
		names := fileNames{
			"memory.max", "memory.current", "memory.peak", "memory.events",
			"inactive_file", "cgroup.threads", commandsLeaf,
		}
		if g.Whole {
			names.leaf = ""
		}
		return names
	}
	return fileNames{
		"memory.limit_in_bytes", "memory.usage_in_bytes", "memory.max_usage_in_bytes",
		"memory.oom_control", "total_inactive_file", "tasks", "",
	}
}

func (g Group) has(controller string) bool { return g.Folders[controller] != "" }

// distinct returns each folder once, since controllers can share one.
func (g Group) distinct() []string { return slices.Compact(slices.Sorted(maps.Values(g.Folders))) }

// folder returns the one folder of a v2 group.
func (g Group) folder() string { return g.distinct()[0] }

func (g Group) child(name string) Group {
	child := Group{Unified: g.Unified, Folders: map[string]string{}}
	for controller, folder := range g.Folders {
		child.Folders[controller] = filepath.Join(folder, name)
	}
	return child
}

// Create makes a sandbox's group.
func (g Group) Create(l Limits) error {
	for _, folder := range g.distinct() {
		if err := os.Mkdir(folder, 0o755); err != nil {
			return err
		}
	}
	if g.Unified && !g.Whole {
		leaf := filepath.Join(g.folder(), commandsLeaf)
		typeFile := filepath.Join(leaf, "cgroup.type")
		if err := errors.Join(os.Mkdir(leaf, 0o755), write(typeFile, "threaded"), g.passOn(pids, cpu)); err != nil {
			return err
		}
	}
	l.Processes++ // for the guest's thread
	return g.limit(l, g.files().leaf)
}

// limit sets the limit of memory on the group, and the others on its child leaf.
func (g Group) limit(l Limits, leaf string) error {
	var errs []error
	set := func(controller, file string, value any) {
		if g.has(controller) {
			errs = append(errs, write(filepath.Join(g.Folders[controller], file), fmt.Sprint(value)))
		}
	}
	if l.MemoryBytes > 0 {
		set(memory, g.files().memoryMax, l.MemoryBytes)
		g.forbidSwap()
	}
	if l.Processes > 0 {
		set(pids, filepath.Join(leaf, "pids.max"), l.Processes)
	}
	if l.CPUs > 0 && g.Unified {
		set(cpu, filepath.Join(leaf, "cpu.max"), fmt.Sprint(l.CPUs*cpuPeriod, " ", cpuPeriod))
	} else if l.CPUs > 0 && g.has(cpu) {
		// On v1, a quota above that of a container is refused. The container's then holds.
		quota := strconv.Itoa(l.CPUs * cpuPeriod)
		if err := write(filepath.Join(g.Folders[cpu], "cpu.cfs_quota_us"), quota); !errors.Is(err, unix.EINVAL) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// forbidSwap keeps a group from going on past its limit at the disk's expense. A kernel without swap lacks the files.
func (g Group) forbidSwap() {
	switch folder := g.Folders[memory]; {
	case folder == "":
	case g.Unified:
		_ = write(filepath.Join(folder, "memory.swap.max"), "0")
	default:
		_ = write(filepath.Join(folder, "memory.swappiness"), "0")
	}
}

// OpenStartFolder opens the cgroup in which bubblewrap must start, or returns nil if it can start anywhere.
func (g Group) OpenStartFolder() (*os.File, error) {
	if !g.Unified {
		return nil, nil
	}
	return os.Open(g.folder())
}

// Add moves a process to a group, unless it has started there.
func (g Group) Add(pid int) (err error) {
	if g.Unified {
		return nil
	}
	for _, folder := range g.distinct() {
		err = errors.Join(err, write(filepath.Join(folder, "cgroup.procs"), strconv.Itoa(pid)))
	}
	return err
}

// Handles opens what the guest needs of the group, and names each file's role.
// The caller closes them, even after an error.
func (g Group) Handles() (files []*os.File, roles []guestapi.Role, err error) {
	add := func(role guestapi.Role, flag int, folder string, name ...string) {
		if folder != "" && err == nil {
			var file *os.File
			file, err = os.OpenFile(filepath.Join(folder, filepath.Join(name...)), flag, 0)
			files = append(files, file)
			roles = append(roles, role)
		}
	}
	names := g.files()
	for _, folder := range g.distinct() {
		add(guestapi.RoleJoin, os.O_WRONLY, folder, names.leaf, names.threads)
	}
	role, folder, name := g.freezerFile()
	add(role, os.O_RDWR, folder, name)
	add(guestapi.RoleMemoryEvents, os.O_RDONLY, g.Folders[memory], names.memoryEvents)
	add(guestapi.RoleMemoryUsage, os.O_RDONLY, g.Folders[memory], names.memoryNow)
	add(guestapi.RoleMemoryStat, os.O_RDONLY, g.Folders[memory], "memory.stat")
	add(guestapi.RoleProcessEvents, os.O_RDONLY, g.Folders[pids], names.leaf, "pids.events")
	return files, roles, err
}

// Usage returns what the group's controllers measure.
func (g Group) Usage() (u api.Usage) {
	names := g.files()
	if used, found := g.memoryInUse(); found {
		cached, _ := g.number(memory, "memory.stat", names.droppable)
		u.MemoryBytes, u.CachedBytes = &used, &cached
	}
	if peak, found := g.number(memory, names.memoryPeak, ""); found {
		u.PeakMemoryBytes = &peak
	}
	if tasks, found := g.number(pids, filepath.Join(names.leaf, "pids.current"), ""); found && !g.Whole {
		u.Processes = new(max(tasks-1, 0))
	}
	if nanoseconds, found := g.number(cpuTime, "cpuacct.usage", ""); found {
		u.CPUSeconds = new(time.Duration(nanoseconds).Round(time.Millisecond).Seconds())
	} else if microseconds, found := g.number(cpu, filepath.Join(names.leaf, "cpu.stat"), "usage_usec"); found {
		u.CPUSeconds = new(float64(microseconds/1000) / 1000)
	}
	return u
}

func (g Group) memoryInUse() (int64, bool) {
	all, found := g.number(memory, g.files().memoryNow, "")
	droppable, _ := g.number(memory, "memory.stat", g.files().droppable)
	return max(all-droppable, 0), found
}

// number reads the number after a key, or with no key the one that is all of a file.
func (g Group) number(controller, file, key string) (int64, bool) {
	if !g.has(controller) {
		return 0, false
	}
	content, _ := os.ReadFile(filepath.Join(g.Folders[controller], file))
	return procfs.Counter(content, key)
}

func (g Group) remove() error {
	var errs []error
	for _, folder := range g.distinct() {
		for _, folder := range slices.Compact([]string{filepath.Join(folder, g.files().leaf), folder}) {
			if err := unix.Rmdir(folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
				errs = append(errs, &fs.PathError{Op: "rmdir", Path: folder, Err: err})
			}
		}
	}
	return errors.Join(errs...)
}

func write(file, value string) error {
	// Not WriteFile, which would try to create a file that the kernel lacks.
	opened, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = opened.WriteString(value)
	return errors.Join(err, opened.Close())
}
