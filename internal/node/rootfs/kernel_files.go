package rootfs

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// maxProcessorInfo keeps /proc/cpuinfo within the stage's room.
const maxProcessorInfo = 512 << 10

// A Size is what a sandbox's programs are told that they have.
type Size struct {
	guestapi.Size
	CPUs, Processes int
}

// controllers is /proc/cgroups on a machine that has only cgroup v2.
const controllers = "#subsys_name\thierarchy\tnum_cgroups\tenabled\n" +
	"cpuset\t0\t1\t1\ncpu\t0\t1\t1\ncpuacct\t0\t1\t1\nblkio\t0\t1\t1\nmemory\t0\t1\t1\npids\t0\t1\t1\n"

func procFiles(size Size) map[string]string {
	files := map[string]string{"/proc/sys/kernel/random/boot_id": newBootID(), "/proc/cgroups": controllers}
	if size.Processors != nil {
		info := describeProcessors(machineProcessorInfo(), size.Processors)
		if info != "" && len(info) <= maxProcessorInfo {
			files["/proc/cpuinfo"] = info
		}
	}
	return files
}

// newBootID returns a random UUID.
func newBootID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	id[6] = id[6]&0x0f | 0x40
	id[8] = id[8]&0x3f | 0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x\n", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

var machineProcessorInfo = sync.OnceValue(func() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, there is nothing to cover
	return string(info)
})

// describeProcessors returns info without the paragraphs of the other processors.
func describeProcessors(info string, processors []int) string {
	var kept strings.Builder
	for paragraph := range strings.SplitAfterSeq(info, "\n\n") {
		var number int
		_, err := fmt.Sscanf(paragraph, "processor : %d", &number)
		if err != nil || slices.Contains(processors, number) {
			kept.WriteString(paragraph)
		}
	}
	return kept.String()
}

// processorFiles leaves "possible" alone: programs index arrays of that size by the processor that they run on.
func processorFiles(size Size) map[string]string {
	if size.Processors == nil {
		return nil
	}
	list := listProcessors(size.Processors) + "\n"
	return map[string]string{processorsFolder + "/online": list, processorsFolder + "/present": list}
}

// listProcessors writes sorted numbers as the kernel does, such as "0-2,7".
func listProcessors(processors []int) string {
	var runs []string
	for len(processors) > 0 {
		length := 1
		for length < len(processors) && processors[length] == processors[0]+length {
			length++
		}
		run := strconv.Itoa(processors[0])
		if length > 1 {
			run += "-" + strconv.Itoa(processors[length-1])
		}
		runs = append(runs, run)
		processors = processors[length:]
	}
	return strings.Join(runs, ",")
}

func cgroupFiles(size Size) map[string]string {
	const period = 100_000 // microseconds
	return map[string]string{
		"cgroup.controllers": "cpu memory pids\n",
		"memory.max":         fmt.Sprintln(size.MemoryBytes),
		"memory.swap.max":    "0\n",
		// Programs subtract these from memory.current, which here leaves cached files out already.
		"memory.stat":       "active_file 0\ninactive_file 0\ntotal_active_file 0\ntotal_inactive_file 0\n",
		"pids.max":          fmt.Sprintln(size.Processes),
		"cpu.max":           fmt.Sprintln(size.CPUs*period, period),
		"cpu.cfs_quota_us":  fmt.Sprintln(size.CPUs * period),
		"cpu.cfs_period_us": fmt.Sprintln(period),
	}
}

// cgroupLinks lead to the same figures from v1's paths, and from the cgroup that /proc/self/cgroup names on v2.
var cgroupLinks = map[string]string{
	"commands": ".", "memory": ".", "cpu": ".", "pids": ".",
	"memory.high":                "memory.max",
	"memory.swap.current":        "memory.swap.max",
	"memory.limit_in_bytes":      "memory.max",
	"memory.soft_limit_in_bytes": "memory.max",
	"memory.usage_in_bytes":      "memory.current",
}

// hasUnifiedHierarchy reports whether cgroup v2 has been mounted. The first mount would show in all the machine's
// processes, so it is not for a sandbox to make.
var hasUnifiedHierarchy = sync.OnceValue(func() bool {
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	return strings.Contains("\n"+string(memberships), "\n0::")
})
