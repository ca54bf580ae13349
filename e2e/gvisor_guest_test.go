package e2e

import (
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestCommandsCannotLoosenGVisorsLimitsOrTraceTheGuest(t *testing.T) {
	testenv.NeedPrograms(t, "python3", "unshare")
	eachGVisorMode(t, func(t *testing.T, m mode) {
		r := withGVisor
		r.MaxProcesses = 30
		b := sharedGVisorServer(t, m).rent(t, r)
		must(b.write(t, "/tmp/tries", `try() { if sh -c "$1" >/dev/null 2>&1; then echo "$1"; fi; }
			echo 'for file in /sys/fs/cgroup/pids.max /sys/fs/cgroup/commands/pids.max /mnt/pids.max /mnt/commands/pids.max; do
				test -e $file && echo max >$file && exit; done; false' >loosen
			try 'sh loosen'
			try 'echo 1 >/sys/fs/cgroup/cgroup.freeze'
			for change in 'umount /sys/fs/cgroup' 'mount -o remount,bind,rw /sys/fs/cgroup' 'mount -t cgroup2 none /mnt'; do
				try "unshare -UrmC sh -c '$change; sh loosen'"
			done
			for within in '' 'unshare -Ur'; do
				try "$within python3 -c 'import ctypes; exit(ctypes.CDLL(None).ptrace(0x4206, 1, 0, 0))'"
				try "$within head -c1 /proc/1/environ"
				try "$within readlink /proc/1/fd/0"
			done`))(t)
		for _, user := range b.users() {
			equal(t, "what "+user+" got through", b.shAs(t, user, "sh /tmp/tries"), "")
		}
		equal(t, "the limit", b.sh(t, "cat /sys/fs/cgroup/pids.max"), "30\n")
	})
}
