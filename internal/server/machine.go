package server

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/supply"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/procfs"
	"github.com/sublet-sh/sublet/internal/state"
)

// A machine is what this host has proved able to do for sandboxes.
type machine struct {
	space     ids.Space
	cgroups   *cgroup.Tree
	launcher  *jail.Launcher
	resources api.Resources
	image     *image.Image
	keys      nodeKeys
	// readOnlyBecause says why system folders are read-only, if they are.
	readOnlyBecause string
	// noLayersBecause says why no sandbox can start from an image or a snapshot, if none can.
	noLayersBecause string
	// noVolumesBecause says why no sandbox can have a hard limit on scratch space, if none can.
	noVolumesBecause string
	volumes          supply.Volumes
	floorOfDisk      int64
}

// enter readies the process to launch sandboxes. It may run the command line again; see [ids.Enter].
func enter(config Config) (ids.Space, error) {
	if err := config.State.Create(); err != nil {
		return ids.Space{}, err
	}
	// Within the namespace every user is root, who has another default.
	if err := os.Setenv("SUBLET_STATE", string(config.State)); err != nil {
		return ids.Space{}, err
	}
	syscall.Umask(0o022) // sandboxes must be able to read their image
	cgroup.Delegate()
	return ids.Enter(config.FirstHostID)
}

// openLauncher makes the launcher of a folder's sandboxes, and their cgroup. Close that afterwards.
func (m *machine) openLauncher(folder string, config Config) (err error) {
	// Together, sandboxes leave the host, or the server's container, its floor of memory and half of the processes that it can have.
	total := cgroup.Limits{MemoryBytes: max(cgroup.OwnMemory(capacity.TotalMemory())-config.Floors.Memory, 64<<20)}
	for _, setting := range []string{"pid_max", "threads-max"} {
		content, _ := os.ReadFile("/proc/sys/kernel/" + setting)
		if most, found := procfs.Counter(content, ""); found && (total.Processes == 0 || int(most/2) < total.Processes) {
			total.Processes = int(most / 2)
		}
	}
	m.cgroups, m.resources = cgroup.Open(fmt.Sprintf("sublet-%.6x", sha256.Sum256([]byte(folder))), total), config.Resources
	m.launcher, err = jail.NewLauncher(folder, m.cgroups)
	return err
}

// prepare builds the host image in folder, and proves it by starting a sandbox.
func (m *machine) prepare(ctx context.Context, folder state.Folder, config Config) (err error) {
	images := folder.Path("images")
	if err := os.MkdirAll(images, 0o700); err != nil {
		return err
	}
	m.deleteUnusedImages(images)
	m.image, err = image.BuildHost(images, image.HostOptions{
		Toolchains: config.Toolchains, Expose: config.Expose, State: string(config.State), Authority: m.keys.authority.PEM(),
		Sudo: config.Sudo && m.space.Mode != ids.Single,
	})
	if err != nil {
		return err
	}
	m.floorOfDisk = config.Floors.Disk
	if config.HardDiskLimit {
		if m.space.Mode != ids.Root {
			return errors.New("--hard-disk-limit needs a server that runs as the machine's root, since only that can mount a volume")
		}
		m.volumes = supply.AlwaysVolumes
	}
	if err := m.fallBack(ctx); err != nil {
		return err
	}
	if !config.HardDiskLimit {
		m.tryVolumes(ctx)
	}
	if m.image.WritableSystem {
		return nil
	}
	return m.tryLayers(ctx)
}

// tryVolumes starts a sandbox on a volume, to see whether calls can have one.
func (m *machine) tryVolumes(ctx context.Context) {
	if m.space.Mode != ids.Root {
		m.noVolumesBecause = "only the machine's root can mount a volume"
		return
	}
	spec := m.trialSpec()
	spec.Volume = true
	if err := m.try(ctx, spec); err != nil && !errors.Is(err, disk.ErrNoRoom) {
		m.noVolumesBecause = err.Error()
		return
	}
	m.volumes = supply.VolumesOnRequest
}

// tryLayers starts a sandbox from a made-up snapshot, to see whether overlays work at all.
func (m *machine) tryLayers(ctx context.Context) error {
	spec, area := m.trialSpec(), filepath.Join(m.image.Folder, "trial")
	if err := os.MkdirAll(filepath.Join(area, guestapi.WorkDir, "entry"), 0o755); err != nil {
		return err
	}
	spec.Image = m.image.WithSnapshots("trial", []string{area}, spec.IDs)
	j, err := m.launcher.Launch(ctx, spec)
	if err != nil {
		m.noLayersBecause = err.Error()
		return nil //nolint:nilerr // the failure is the answer
	}
	return j.Destroy()
}

// fallBack starts a sandbox, with read-only system folders if the machine can do no better.
func (m *machine) fallBack(ctx context.Context) error {
	if m.space.Mode != ids.Root {
		m.readOnlyBecause = "only the machine's root can make private copies of the host's"
	} else if err := m.try(ctx, m.trialSpec()); errors.Is(err, jail.ErrMount) {
		m.readOnlyBecause = fmt.Sprintf("/usr must allow id-mapped mounts, and the state folder must not be on an overlay (%v)", err)
	} else {
		return err
	}
	m.image = m.image.ReadOnly()
	return m.try(ctx, m.trialSpec())
}

// spec returns how the first project's sandboxes are launched when it has no limits of its own.
func (m *machine) spec() jail.Spec {
	spec := jail.Spec{Image: m.image, IDs: m.space.Range(0), Resources: m.resources, Rootless: m.space.Mode != ids.Root}
	if m.volumes == supply.AlwaysVolumes {
		spec.Volume, spec.LeaveFree = true, m.floorOfDisk
	}
	return spec
}

// trialSpec needs next to no disk, so that a server can start while live sandboxes hold most of it.
func (m *machine) trialSpec() jail.Spec {
	spec := m.spec()
	spec.DiskMB, spec.LeaveFree = minDiskMB, 0
	return spec
}

func (m *machine) try(ctx context.Context, spec jail.Spec) error {
	j, err := m.launcher.Launch(ctx, spec)
	if err != nil {
		return err
	}
	return j.Destroy()
}

// deleteUnusedImages deletes the host images of earlier servers on which no sandbox runs.
func (m *machine) deleteUnusedImages(images string) {
	entries, _ := os.ReadDir(images)
	for _, entry := range entries {
		if folder := filepath.Join(images, entry.Name()); !m.launcher.UsesImage(folder) {
			if err := os.RemoveAll(folder); err != nil {
				slog.Warn("cannot delete an old image", "error", err)
			}
		}
	}
}
