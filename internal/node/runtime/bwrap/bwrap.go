// Package bwrap is the runtime that isolates a sandbox with Linux's namespaces, by way of bubblewrap.
//
// Throwaway threads mount the sandbox's files in a namespace of their own, and start bubblewrap there. Bubblewrap
// makes the other namespaces, loads the seccomp filter, and runs the guest as PID 1. A cgroup sets the limits.
//
// All that but the guest is a [Jail], in which another runtime can start a program of its own.
package bwrap

import (
	"encoding/json"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/seccomp"
)

// A Runtime starts sandboxes with bubblewrap. The zero Runtime can only load instances and kill them.
type Runtime struct {
	program string
	filter  []byte
	cgroups *cgroup.Tree
	mounter *rootfs.Mounter
	sizer   *sizer
}

// Open finds bubblewrap, and prepares this process to start it.
func Open(mounter *rootfs.Mounter, cgroups *cgroup.Tree) (*Runtime, error) {
	program, _, err := Find()
	if err != nil {
		return nil, err
	}
	filter, err := seccomp.Filter()
	if err != nil {
		return nil, err
	}
	liftProcessLimit()
	// Whatever this process inherited would otherwise be open in every sandbox.
	if err := unix.CloseRange(3, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("close_range: %w", err)
	}
	// A guest outlives its bubblewrap. The first process of a container may never reap it, so this one does.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	sizer, err := newSizer()
	if err != nil {
		return nil, err
	}
	return &Runtime{program: program, filter: filter, cgroups: cgroups, mounter: mounter, sizer: sizer}, nil
}

// liftProcessLimit raises RLIMIT_NPROC as far as it may go. All processes in the namespaces of one
// owner count against the limit that their maker had, and so a project's sandboxes would share it.
func liftProcessLimit() {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if unix.Setrlimit(unix.RLIMIT_NPROC, &limit) != nil && unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil {
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}) // which anyone may
	}
}

// New implements [runtime.Runtime].
func (r *Runtime) New(folder string, spec runtime.Spec) runtime.Instance {
	return &instance{Jail: r.NewJail(folder, spec, false)}
}

// Load implements [runtime.Runtime].
func (r *Runtime) Load(folder string, state json.RawMessage) runtime.Instance {
	return &instance{Jail: r.LoadJail(folder, state)}
}
