package gvisor

import (
	"cmp"
	"context"
	"encoding/json"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/gvisorapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/bwrap"
)

// An instance is a jail whose program is the shim.
type instance struct {
	*bwrap.Jail
	runtime *Runtime
	folder  string
	// spec is zero if an earlier server started it.
	spec runtime.Spec
}

type savedState struct {
	runtime.Kind
	Jail json.RawMessage `json:"jail"`
}

func (i *instance) State() json.RawMessage {
	state, _ := json.Marshal(savedState{runtime.Kind{Isolation: api.IsolationGVisor}, i.Jail.State()}) // which cannot fail
	return state
}

func (i *instance) Features() runtime.Features {
	return runtime.Features{Freezer: true, Memory: true, Volume: i.Jail.Features().Volume}
}

// AwaitFrozen has nothing to wait for: the guest freezes with gVisor's own cgroup, and answers only afterwards.
func (*instance) AwaitFrozen(context.Context) error { return nil }

func (i *instance) Mount(folder runtime.Folder) error { return i.MountWith(i.inMounts, folder) }

func (i *instance) Cover(at string, covers runtime.Covers) error {
	return i.inMounts(func() error { return rootfs.Cover(at, covers) })
}

// inMounts calls f on a throwaway thread whose root is the one from which gVisor serves the sandbox's files.
func (i *instance) inMounts(f func() error) error {
	namespace, err := i.openMounts()
	if err != nil {
		return err
	}
	defer namespace.Close()
	return i.Enter(int(namespace.Fd()), unix.CLONE_NEWNS, func() error {
		if err := unix.Chroot(gvisorapi.MountsRoot); err != nil {
			return err
		}
		if err := unix.Chdir("/"); err != nil {
			return err
		}
		return f()
	})
}

func (i *instance) openMounts() (*os.File, error) {
	shim, err := i.connect()
	if err != nil {
		return nil, err
	}
	defer shim.Close()
	err = shim.call(context.Background(), gvisorapi.Request{Mounts: true}, guestclient.CallTimeout)
	files := shim.TakeFiles()
	if err == nil && len(files) == 1 {
		return files[0], nil
	}
	guestapi.CloseAll(files)
	return nil, cmp.Or[error](err, guestclient.ErrGone)
}

// Unlinked goes by the files that gVisor has open, which it names from outside the sandbox's root.
func (i *instance) Unlinked(below string, except []string) map[uint64]int64 {
	var excepted []string
	for _, folder := range except {
		excepted = append(excepted, gvisorapi.MountsRoot+folder)
	}
	return i.Jail.Unlinked(gvisorapi.MountsRoot+below, excepted)
}
