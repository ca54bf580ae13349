// Package cgroup limits and measures the commands of sandboxes, on cgroup v1 and v2.
//
// Call [Delegate] as the process starts, then [Open] for a [Tree]: a cgroup beneath
// the server's own, with a [Group] in it for each sandbox.
//
// One thread of the guest joins the group and forks every command, so the commands
// are in it from birth and the rest of the guest is not. On v2, memory cannot be
// told apart by thread, so there the guest shares that one limit.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sublet-sh/sublet/internal/guest/wire"
)

// The controllers. Only v1 has one of its own for measuring processor time, and one for freezing.
const (
	memory  = "memory"
	pids    = "pids"
	cpu     = "cpu"
	cpuTime = "cpuacct"
	freezer = "freezer"
)

// Limits bound a group. Zero is no limit.
type Limits struct {
	CPUs, Processes int
	MemoryBytes     int64
}

// A Tree holds the groups of one server.
type Tree struct {
	root Group
	// Lack says why some limit cannot be enforced, if one cannot.
	Lack string
}

// Open makes a tree whose groups together stay within total. Where it cannot, the tree enforces less, or nothing.
func Open(name string, total Limits) *Tree {
	own, err := ownGroup()
	if err == nil && own.Unified {
		own, err = own.vacate()
	}
	if err != nil {
		return &Tree{Lack: err.Error()}
	}
	t := &Tree{root: own.child(name)}
	for controller, folder := range t.root.Folders {
		if err := os.Mkdir(folder, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			delete(t.root.Folders, controller)
			t.Lack = err.Error()
		}
	}
	total.Processes = own.spareProcesses(total.Processes)
	// An earlier server's sandboxes may hold more. The kernel would refuse the limit, or kill them.
	if held, found := t.root.number(memory, t.root.files().memoryNow, ""); found && total.MemoryBytes > 0 {
		const headroom = 64 << 20
		total.MemoryBytes = max(total.MemoryBytes, held+headroom)
	}
	if err = t.root.limit(total, ""); err == nil && own.Unified {
		err = t.root.passOn(memory, pids, cpu)
	}
	if err != nil {
		t.Close()
		return &Tree{Lack: err.Error()}
	}
	for _, controller := range []string{memory, pids, cpu} {
		if t.Lack == "" && !t.root.has(controller) {
			t.Lack = "the server's cgroup has no " + controller + " controller"
		}
	}
	return t
}

// spareProcesses lowers a limit, so that a quarter stays free of what g and each cgroup
// above it allow. The server counts against those too, and dies if it is refused a thread.
func (g Group) spareProcesses(limit int) int {
	for most := range g.limitsUpward(pids, "pids.max") {
		if limit == 0 || int(most*3/4) < limit {
			limit = int(most * 3 / 4)
		}
	}
	return limit
}

// OwnMemory returns how much of the machine's memory this process's cgroup may use. Sandboxes
// must stay below that: when a container reaches its limit, Kubernetes has all of it killed.
func OwnMemory(machine int64) int64 {
	own, _ := ownGroup() // without one there is no limit
	return own.memoryCeiling(machine)
}

// memoryCeiling lowers a limit to that of g and of each cgroup above it.
func (g Group) memoryCeiling(limit int64) int64 {
	for most := range g.limitsUpward(memory, g.files().memoryMax) {
		limit = min(limit, most)
	}
	return limit
}

// limitsUpward yields the limit in a file of g and of each cgroup above it, where one is set.
func (g Group) limitsUpward(controller, file string) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for folder := g.Folders[controller]; folder != ""; folder = filepath.Dir(folder) {
			content, err := os.ReadFile(filepath.Join(folder, file))
			if err != nil {
				return
			}
			if most, found := wire.Counter(content, ""); found && !yield(most) {
				return
			}
		}
	}
}

// LimitsCPU reports whether groups get their share of the processors.
func (t *Tree) LimitsCPU() bool { return t.root.has(cpu) }

// LimitsMemory reports whether groups' memory is limited.
func (t *Tree) LimitsMemory() bool { return t.root.has(memory) }

// LimitsProcesses reports whether groups' processes are limited.
func (t *Tree) LimitsProcesses() bool { return t.root.has(pids) }

// Plan returns where a group would be. Write that down before [Group.Create], so that a crash leaks nothing.
func (t *Tree) Plan(name string) Group { return t.root.child(name) }

// Remove removes a group, and with the last one the tree of an earlier server that ran in another cgroup.
func (t *Tree) Remove(g Group) error {
	err := g.remove()
	for controller, folder := range g.Folders {
		if tree := filepath.Dir(folder); tree != t.root.Folders[controller] {
			_ = os.Remove(tree)
		}
	}
	return err
}

// Close removes the tree, unless sandboxes live on in it.
func (t *Tree) Close() { _ = t.root.remove() }

// MemoryLeft returns how much more memory the tree and the cgroups above it allow, if any has a limit.
func (t *Tree) MemoryLeft() (left int64, limited bool) {
	files := t.root.files()
	for folder := t.root.Folders[memory]; folder != ""; folder = filepath.Dir(folder) {
		above := Group{Unified: t.root.Unified, Folders: map[string]string{memory: folder}}
		limit, found := above.number(memory, files.memoryMax, "")
		if _, err := os.Stat(filepath.Join(folder, files.memoryMax)); err != nil {
			break
		}
		if !found || limit > math.MaxInt64/2 {
			continue // v1 says "none" with a huge number, and the use is dear to sum up
		}
		if used, _ := above.memoryInUse(); !limited || limit-used < left {
			left, limited = limit-used, true
		}
	}
	return left, limited
}

// ownGroup returns the cgroup of this process: on v1 if that has any of our controllers, and else on v2.
func ownGroup() (Group, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Group{}, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return Group{}, err
	}
	return locate(string(memberships), mounts)
}

func locate(memberships string, mounts []*mountinfo.Info) (Group, error) {
	split, unified := Group{Folders: map[string]string{}}, ""
	for line := range strings.Lines(memberships) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		for _, mount := range mounts {
			below, err := filepath.Rel(mount.Root, path)
			if err != nil || !filepath.IsLocal(below) {
				continue
			}
			folder := filepath.Join(mount.Mountpoint, below)
			if mount.FSType == "cgroup2" && controllers == "" {
				unified = folder
			}
			for _, controller := range []string{memory, pids, cpu, cpuTime, freezer} {
				if inList(controllers, controller) && inList(mount.VFSOptions, controller) {
					split.Folders[controller] = folder
				}
			}
		}
	}
	switch {
	case len(split.Folders) > 0:
		return split, nil
	case unified == "":
		return Group{}, errors.New("no cgroup file system is mounted")
	}
	return unifiedGroup(unified)
}

func inList(list, word string) bool { return slices.Contains(strings.Split(list, ","), word) }

func unifiedGroup(folder string) (Group, error) {
	if filepath.Base(folder) == serverLeaf {
		folder = filepath.Dir(folder)
	}
	offered, err := os.ReadFile(filepath.Join(folder, "cgroup.controllers"))
	g := Group{Unified: true, Folders: map[string]string{}}
	for _, controller := range strings.Fields(string(offered)) {
		if controller == memory || controller == pids || controller == cpu {
			g.Folders[controller] = folder
		}
	}
	if err == nil && len(g.Folders) == 0 {
		err = fmt.Errorf("%s has no controllers to give", folder)
	}
	return g, err
}
