package guest

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/procfs"
)

// limits tells which limits a command has reached. It is set at the first greeting, before any command.
type limits struct {
	memoryEvents, processEvents *os.File
	memory                      memoryKeeper
	meter                       *memoryMeter // nil on gVisor, which shows the use itself
	volume                      bool
}

// A memoryKeeper keeps commands within the limit on memory, where no cgroup does.
type memoryKeeper interface {
	commandStarted()
	killCount() int64
	use() *guestapi.MemoryUse
}

// A reading is how often each limit had been reached at one moment.
type reading struct {
	memoryKills, refusedForks int64
	scratchFull, workFull     bool
}

// confine applies the limits and cgroup files that the first server has passed.
func (g *guest) confine(given *guestapi.Limits, files []*os.File) error {
	g.limits.volume = given.Volume
	if onGVisor {
		return g.processes.spawner.group.limit(given)
	}
	if len(files) != len(given.Roles) {
		return errTooManyFiles
	}
	var joins []*os.File
	meter := newMemoryMeter(given.Size.MemoryBytes, g.processes)
	for i, role := range given.Roles {
		switch role {
		case guestapi.RoleJoin:
			joins = append(joins, files[i])
		case guestapi.RoleFreezerState, guestapi.RoleFreeze:
			g.processes.freezer.file = files[i]
			g.processes.freezer.role = role
		case guestapi.RoleMemoryEvents:
			g.limits.memoryEvents = files[i]
		case guestapi.RoleProcessEvents:
			g.limits.processEvents = files[i]
		case guestapi.RoleMemoryUsage:
			meter.usage = files[i]
		case guestapi.RoleMemoryStat:
			meter.stat = files[i]
		case guestapi.RoleMemoryInfo:
			meter.info = files[i]
		case guestapi.RoleMemoryShown:
			meter.shown = files[i]
		}
	}
	defer guestapi.CloseAll(joins)
	if given.MemoryBytes > 0 {
		meter.measured = newMemoryLimit(given.MemoryBytes)
	}
	g.limits.memory = meter.measured
	meter.show(0)
	g.limits.meter = meter
	if err := intercept(g.processes, meter, given.Size.Processors); err != nil {
		return fmt.Errorf("intercepting system calls: %w", err)
	}
	return g.processes.spawner.confine(joins, given.Processes)
}

func (l *limits) read() reading {
	return reading{
		memoryKills:  counter(l.memoryEvents, "oom_kill") + l.memory.killCount(),
		refusedForks: counter(l.processEvents, "max"),
		scratchFull:  isFull("/tmp"),
		workFull:     isFull(guestapi.WorkDir),
	}
}

func isFull(folder string) bool {
	const minFreeBytes = 256 << 10 // a full file system can still report some free space
	var disk unix.Statfs_t
	if unix.Statfs(folder, &disk) != nil || disk.Flags&unix.ST_RDONLY != 0 {
		return false
	}
	return int64(disk.Bavail)*disk.Bsize < minFreeBytes || disk.Files > 0 && disk.Ffree == 0
}

func counter(file *os.File, key string) int64 {
	var content [512]byte
	n, _ := file.ReadAt(content[:], 0) // a nil file has nothing
	count, _ := procfs.Counter(content[:n], key)
	return count
}

// reachedSince returns the limit that was reached since an earlier reading, if any. The
// counts are the sandbox's, so a command can be told of what another has caused.
func (l *limits) reachedSince(before reading, failed bool) api.Limit {
	switch now := l.read(); {
	case now.memoryKills > before.memoryKills:
		return api.LimitMemory
	case now.refusedForks > before.refusedForks:
		return api.LimitProcesses
	case now.scratchFull && (failed || !before.scratchFull):
		if l.volume {
			return api.LimitDisk
		}
		return api.LimitHostDisk
	case now.workFull && (failed || !before.workFull):
		return api.LimitHostDisk
	}
	return ""
}

// explainSpawn says which limit has kept a command from starting.
func explainSpawn(err error) error {
	switch {
	case errors.Is(err, unix.EAGAIN):
		return api.Errorf(api.QuotaExceeded,
			"the sandbox has all the processes that its max_processes allows; end some with rent_kill_process")
	case errors.Is(err, unix.ENOMEM):
		return api.Errorf(api.QuotaExceeded,
			"the sandbox has used up its memory_mb; end some processes with rent_kill_process")
	case errors.Is(err, unix.E2BIG):
		return api.Errorf(api.TooLarge,
			"the arguments and env together are more than the kernel takes; pass large data in a file")
	}
	return err
}
