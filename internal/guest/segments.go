package guest

import (
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A segment is System V shared memory, which outlives its processes.
type segment struct {
	id, owner, attachments int
	bytes                  int64 // in memory and in swap
}

func readSegments() (segments []segment) {
	const id, attachments, owner, resident, swapped = 1, 6, 7, 14, 15 // columns
	table, _ := os.ReadFile("/proc/sysvipc/shm")
	_, rows, _ := strings.Cut(string(table), "\n")
	for row := range strings.Lines(rows) {
		fields := strings.Fields(row)
		if len(fields) <= swapped {
			continue
		}
		number := func(column int) int {
			n, _ := strconv.Atoi(fields[column])
			return n
		}
		segments = append(segments, segment{
			id: number(id), owner: number(owner), attachments: number(attachments),
			bytes: int64(number(resident) + number(swapped)),
		})
	}
	return segments
}

// freeIdleSegments is for a sandbox that has run out of memory. Killing
// processes frees no segment, so those could keep every command from starting.
func freeIdleSegments() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for _, s := range readSegments() {
		if s.attachments == 0 && setThreadUser(s.owner) {
			_, _ = unix.SysvShmCtl(s.id, unix.IPC_RMID, nil) // it may be gone already
			setThreadUser(ownUID)
		}
	}
}

// setThreadUser changes the effective user of the calling thread alone, unlike [unix.Setresuid].
func setThreadUser(uid int) bool {
	const unchanged = ^uintptr(0)
	_, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(uid), unchanged)
	return errno == 0
}
