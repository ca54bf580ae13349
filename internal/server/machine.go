package server

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/diagnose"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/bwrap"
	"github.com/sublet-sh/sublet/internal/node/runtime/gvisor"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/procfs"
	"github.com/sublet-sh/sublet/internal/state"
)

// A machine is what this host has proved able to do for sandboxes.
type machine struct {
	provision.Machine
	cgroups   *cgroup.Tree
	mounter   *rootfs.Mounter
	gvisor    *gvisor.Runtime
	sandboxes *sandbox.Manager
	keys      nodeKeys
	// readOnlyBecause says why system folders are read-only, if they are.
	readOnlyBecause string
	// oldKernel is the failure that has shown root's kernel to be too old for those, and for container images.
	oldKernel error
	// noLayersBecause says why no sandbox can start from an image or a snapshot, if none can.
	noLayersBecause string
	// noVolumesBecause says why no sandbox can have a hard limit on scratch space, if none can.
	noVolumesBecause string
}

// enter readies the process to launch sandboxes. It may run the command line again; see [ids.Enter].
func enter(config Config) (ids.Space, error) {
	if err := prepareToEnter(config.State); err != nil {
		return ids.Space{}, err
	}
	cgroup.Delegate()
	return ids.Enter(config.FirstHostID)
}

func prepareToEnter(folder state.Folder) error {
	if err := folder.Create(); err != nil {
		return err
	}
	syscall.Umask(0o022) // sandboxes must be able to read their image
	// Within the namespace every user is root, who has another default.
	return os.Setenv("SUBLET_STATE", string(folder))
}

// open makes the manager of a folder's sandboxes, and their cgroup. Close that cgroup afterwards, even after an error.
func (m *machine) open(folder state.Folder, config Config) (err error) {
	// Together, sandboxes leave the host, or the server's container,
	// its floor of memory and half of the processes that it can have.
	total := cgroup.Limits{MemoryBytes: max(cgroup.OwnMemory(capacity.TotalMemory())-config.Floors.Memory, 64<<20)}
	for _, setting := range []string{"pid_max", "threads-max"} {
		content, _ := os.ReadFile("/proc/sys/kernel/" + setting)
		most, found := procfs.Counter(content, "")
		if found && (total.Processes == 0 || int(most/2) < total.Processes) {
			total.Processes = int(most / 2)
		}
	}
	m.cgroups = cgroup.Open(fmt.Sprintf("sublet-%.6x", sha256.Sum256([]byte(folder))), total)
	m.CanPause = m.cgroups.Freezes()
	m.LimitsCPU = m.cgroups.LimitsCPU()
	m.DiskFloor = config.Floors.Disk
	m.Standard = config.Resources
	m.StandardWorkspaceMB = config.WorkspaceMB
	if m.mounter, err = rootfs.NewMounter(string(folder)); err != nil {
		return err
	}
	bubblewrap, err := bwrap.Open(m.mounter, m.cgroups)
	if err != nil {
		return err
	}
	m.gvisor = &gvisor.Runtime{Jails: bubblewrap}
	m.CheckGVisor = m.checkGVisor
	m.sandboxes, err = sandbox.Open(sandbox.Config{
		State:   folder,
		Runtime: runtimes(m.gvisor),
		Monitor: &capacity.Monitor{Floors: config.Floors, Folder: string(folder), Cgroups: m.cgroups},
		Network: &network.Service{Authority: m.keys.authority},
		Spares:  config.Spares,
	})
	return err
}

// prepare builds the host image in folder, and proves it by starting a sandbox.
func (m *machine) prepare(folder state.Folder, config Config) (err error) {
	images := folder.Path("images")
	if err := os.MkdirAll(images, 0o700); err != nil {
		return err
	}
	m.deleteUnusedImages(images)
	m.Host, err = image.BuildHost(images, image.HostOptions{
		Toolchains: config.Toolchains, Expose: config.Expose,
		State: string(config.State), Authority: m.keys.authority.PEM(),
		Sudo: config.Sudo && m.Space.Mode != ids.Single,
	})
	if err != nil {
		return err
	}
	if config.HardDiskLimit {
		if m.Space.Mode != ids.Root {
			return errors.New("--hard-disk-limit needs a server that runs as the machine's root, " +
				"since only that can mount a volume")
		}
		m.Volumes = provision.AlwaysVolumes
	}
	if err := m.fallBack(); err != nil {
		return err
	}
	if !config.HardDiskLimit {
		m.tryVolumes()
	}
	if m.Host.WritableSystem {
		return nil
	}
	return m.tryLayers()
}

// tryVolumes starts a sandbox on a volume, to see whether calls can have one.
func (m *machine) tryVolumes() {
	if m.Space.Mode != ids.Root {
		m.noVolumesBecause = "only the machine's root can mount a volume"
		return
	}
	spec := m.trialSpec()
	spec.Volume = true
	if err := m.try(spec); err != nil && !errors.Is(err, disk.ErrNoRoom) {
		m.noVolumesBecause = err.Error()
		return
	}
	m.Volumes = provision.VolumesOnRequest
}

// tryLayers starts a sandbox from a made-up snapshot, to see whether overlays work at all.
func (m *machine) tryLayers() error {
	spec := m.trialSpec()
	area := filepath.Join(m.Host.Folder, "trial")
	if err := os.MkdirAll(filepath.Join(area, guestapi.WorkDir, "entry"), 0o755); err != nil {
		return err
	}
	spec.Image = m.Host.WithSnapshots("trial", []string{area}, spec.IDs)
	if err := m.try(spec); err != nil {
		m.noLayersBecause = err.Error()
	}
	return nil
}

// fallBack starts a sandbox, with read-only system folders if the machine can do no better.
func (m *machine) fallBack() error {
	if m.Space.Mode != ids.Root {
		m.readOnlyBecause = "only the machine's root can make private copies of the host's"
	} else if err := m.try(m.trialSpec()); diagnose.LacksMappedOverlays(err) {
		m.readOnlyBecause = "private copies need Linux 5.19 or later"
		m.oldKernel = err
	} else if errors.Is(err, rootfs.ErrMount) {
		m.readOnlyBecause = fmt.Sprintf("/usr must allow id-mapped mounts, "+
			"and the state folder must not be on an overlay (%v)", err)
	} else {
		return err
	}
	m.Host = m.Host.ReadOnly()
	return m.try(m.trialSpec())
}

// spec returns how the first project's sandboxes are launched when it has no limits of its own.
func (m *machine) spec() runtime.Spec { return m.SpecFor(0, m.Standard) }

// trialSpec needs next to no disk, so that a server can start while live sandboxes hold most of it.
func (m *machine) trialSpec() runtime.Spec {
	spec := m.spec()
	spec.DiskMB = minDiskMB
	spec.LeaveFree = 0
	return spec
}

func (m *machine) try(spec runtime.Spec) error {
	return m.sandboxes.Try(spec, func(*sandbox.Sandbox) error { return nil })
}

// deleteUnusedImages deletes the host images of earlier servers on which no sandbox runs.
func (m *machine) deleteUnusedImages(images string) {
	inUse, err := m.sandboxes.InUse()
	if err != nil {
		slog.Warn("cannot tell which old images are in use", "error", err)
		return
	}
	entries, _ := os.ReadDir(images)
	for _, entry := range entries {
		if inUse.HostImages[entry.Name()] {
			continue
		}
		if err := os.RemoveAll(filepath.Join(images, entry.Name())); err != nil {
			slog.Warn("cannot delete an old image", "error", err)
		}
	}
}
