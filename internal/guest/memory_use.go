package guest

import (
	"bytes"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/procfs"
)

// A memoryShare is the memory of one process that no file backs, with each shared page divided among its users.
type memoryShare struct {
	pid             int
	private, shared int64
	// resident is private with each page counted whole. If exact is false, private counts pages whole too.
	resident int64
	exact    bool
}

func (s memoryShare) total() int64 { return s.private + s.shared }

// measureMemory returns what processes use together with shared memory, and the share of each.
// Parents must come before their children.
func measureMemory(processes []processStat) (used int64, shares []memoryShare) {
	shares = make([]memoryShare, len(processes))
	places := map[int]int{}
	for i, p := range processes {
		shares[i] = readMemoryShare(p.pid)
		places[p.pid] = i
		if parent, found := places[p.parent]; found && p.onlyForked {
			shares[i].discountInherited(&shares[parent], p.faults)
		}
	}
	var shared int64
	for _, share := range shares {
		used += share.private
		shared += share.shared
	}
	// Shared memory that is mapped is in both figures.
	return used + max(shared, sharedMemoryUsed()), shares
}

// discountInherited corrects the share of a child that has not called exec, where its figures repeat its parent's.
func (s *memoryShare) discountInherited(parent *memoryShare, faults int64) {
	const fewFaults = 64
	switch {
	// The child has touched almost nothing. After vfork it shares its parent's address space, and reports all of it.
	case faults < fewFaults:
		parent.private = min(parent.private+s.private, parent.resident)
		s.private, s.shared = 0, 0
		// A page becomes the child's own only by a fault.
	case !s.exact:
		s.private = min(s.resident, max(faults*int64(os.Getpagesize()), s.resident-parent.resident))
		s.shared = 0
	}
}

func readMemoryShare(pid int) memoryShare {
	folder := "/proc/" + strconv.Itoa(pid)
	var owner unix.Stat_t
	var figures []byte
	if unix.Stat(folder, &owner) == nil {
		// Without CAP_SYS_PTRACE, only a process's own user may read this.
		_ = account{uid: int(owner.Uid), gid: int(owner.Gid)}.do(func() (err error) {
			figures, err = os.ReadFile(folder + "/smaps_rollup")
			return err
		})
	}
	kB := func(key string) int64 {
		count, _ := procfs.Counter(bytes.ReplaceAll(figures, []byte("\t"), []byte(" ")), key)
		return count << 10
	}
	if len(figures) > 0 {
		return memoryShare{
			pid: pid, private: kB("Pss_Anon:") + kB("SwapPss:"), shared: kB("Pss_Shmem:"),
			resident: kB("Anonymous:") + kB("Swap:"), exact: true,
		}
	}
	// Nobody may read smaps_rollup once the process has changed its user or made itself undumpable.
	figures, _ = os.ReadFile(folder + "/status")
	resident := kB("RssAnon:") + kB("VmSwap:")
	return memoryShare{pid: pid, private: resident, resident: resident, shared: kB("RssShmem:")}
}

func sharedMemoryUsed() (used int64) {
	for _, s := range readSegments() {
		used += s.bytes
	}
	var shm unix.Statfs_t
	if unix.Statfs("/dev/shm", &shm) == nil {
		used += int64(shm.Blocks-shm.Bfree) * shm.Bsize
	}
	return used
}
