package jail

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/procfs"
)

// worthAbandoning is how full a volume must be before dropping its writes is worth a line in the kernel's log.
const worthAbandoning = 32 << 20

// createGroup notes the jail's cgroup for a later server, which may run in another, and then makes it.
func (j *Jail) createGroup(r api.Resources) error {
	j.group = j.launcher.cgroups.Plan(j.Name)
	note, err := json.Marshal(j.group)
	if err = errors.Join(err, os.WriteFile(j.Path(groupFile), note, 0o600)); err == nil {
		err = j.group.Create(cgroup.Limits{CPUs: r.CPUCount, Processes: r.MaxProcesses, MemoryBytes: int64(r.MemoryMB) << 20})
	}
	if err != nil {
		return fmt.Errorf("making the sandbox's cgroup: %w", err)
	}
	return nil
}

// recallLimits learns how an earlier server has confined the jail.
func (j *Jail) recallLimits() {
	note, _ := os.ReadFile(j.Path(groupFile))
	_ = json.Unmarshal(note, &j.group) // without a whole note, the group was never made
	_, err := os.Stat(j.Path(volumeFile))
	j.hasVolume = !errors.Is(err, fs.ErrNotExist)
}

// introduce is the first greeting of a guest, which gives it its image's variables and its limits.
func (j *Jail) introduce(ctx context.Context, spec Spec) error {
	files, roles, err := j.groupHandles(spec)
	defer guestapi.CloseAll(files)
	if err != nil {
		return err
	}
	limits := &guestapi.Limits{Roles: roles, Volume: j.hasVolume}
	if !j.launcher.cgroups.LimitsProcesses() {
		limits.Processes = spec.MaxProcesses
	}
	if !j.launcher.cgroups.LimitsMemory() {
		limits.MemoryBytes = int64(spec.MemoryMB) << 20
	}
	return j.attach(ctx, guestapi.Request{Attach: &guestapi.Attach{Env: spec.Image.Env, Limits: limits, Sudo: spec.Image.Sudo}, Files: files})
}

// groupHandles opens the cgroup's files for the guest. On v1, a thread can join only
// through a file that the machine's root has opened, or that its own user has.
func (j *Jail) groupHandles(spec Spec) (files []*os.File, roles []guestapi.Role, err error) {
	if !spec.Rootless || j.group.Unified || len(j.group.Folders) == 0 {
		return j.group.Handles()
	}
	err = onThrowawayThread(func() (err error) {
		// The files are still the server's to open.
		if err = errors.Join(becomeUser(spec.IDs.Host(0)), unix.Setfsuid(0)); err == nil {
			files, roles, err = j.group.Handles()
		}
		return err
	})
	return files, roles, err
}

// ipcSettings keep System V objects, which outlive their processes, from holding a sandbox's memory for good.
var ipcSettings = map[string]string{"shm_rmid_forced": "1", "msgmni": "8", "sem": "32000 32000 500 1024"}

// confineIPC changes the settings of the sandbox's own namespace. Kernels let an ordinary user's server do so only in part.
func (j *Jail) confineIPC() error {
	return onThrowawayThread(func() error {
		if err := j.withGuest(func(pidfd int) error { return unix.Setns(pidfd, unix.CLONE_NEWIPC) }); err != nil {
			return err
		}
		// On older kernels they belong to the machine's root, and on newer ones to the namespace's.
		for _, owner := range []int{0, j.spec.IDs.Host(0)} {
			if err := becomeUser(owner); err != nil {
				return err
			}
			var err error
			for name, value := range ipcSettings {
				err = cmp.Or(err, os.WriteFile("/proc/sys/kernel/"+name, []byte(value), 0))
			}
			if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.EROFS) {
				return err
			}
		}
		return nil
	})
}

// HasVolume reports whether the jail's own files have a hard limit.
func (j *Jail) HasVolume() bool { return j.hasVolume }

// Usage returns what the kernel knows the jail to use.
func (j *Jail) Usage() api.Usage {
	usage := j.group.Usage()
	_ = j.onVolume(func(_ *os.File, space disk.Space) error { // a dead jail has no figure
		usage.DiskBytes = &space.Used
		return nil
	})
	return usage
}

// MeasuredMemory returns the figures of a guest that keeps the limit on memory itself, or nil if it has none at once.
func (j *Jail) MeasuredMemory() *guestapi.MemoryUse {
	if j.version < 2 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	reply, _ := j.Call(ctx, guestapi.Request{Memory: true})
	return reply.Memory
}

// onVolume calls f with the scratch area on the jail's volume.
func (j *Jail) onVolume(f func(*os.File, disk.Space) error) error {
	if !j.hasVolume || j.guest == nil {
		return nil
	}
	folder, err := j.OpenScratch()
	if err != nil {
		return err
	}
	defer folder.Close()
	space, err := disk.SpaceAt(fmt.Sprintf("/proc/self/fd/%d", folder.Fd()))
	if err != nil {
		return err
	}
	return f(folder, space)
}

// OpenScratch opens the folder that has all of the sandbox's own files, in a folder for each writable tree.
func (j *Jail) OpenScratch() (*os.File, error) {
	if !j.hasVolume {
		return os.Open(j.Path(scratchArea))
	}
	// A volume is mounted only in the namespace of the guest's parent, bubblewrap.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", j.guestPID))
	parent, _ := procfs.Counter(bytes.ReplaceAll(status, []byte("\t"), []byte(" ")), "PPid:")
	folder, err := os.OpenFile(fmt.Sprintf("/proc/%d/root%s/%s", parent, stagePoint, volumeScratch), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err == nil && !j.isOwnVolume(folder) {
		folder.Close()
		err = errors.New("the sandbox's volume is out of reach")
	}
	if err != nil && !j.Alive() {
		return nil, ErrGone
	}
	return folder, err
}

// isOwnVolume asks the kernel which file is behind a folder's device, so that no other file system is ever abandoned.
func (j *Jail) isOwnVolume(folder *os.File) bool {
	var stat unix.Stat_t
	err := unix.Fstat(int(folder.Fd()), &stat)
	backing, _ := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	return err == nil && strings.HasSuffix(strings.TrimSpace(string(backing)), "/"+j.Name+"/"+volumeFile)
}

func (j *Jail) abandonVolume() {
	_ = j.onVolume(func(folder *os.File, space disk.Space) error { // it only saves time
		if space.Used < worthAbandoning {
			return nil
		}
		return disk.Abandon(folder)
	})
}
