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
	"io/fs"
	"os"
	"path/filepath"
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
	err = t.root.limit(total, "")
	if err == nil && own.Unified {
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
