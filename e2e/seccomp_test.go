package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// callEach makes the system call that each argument spells out, and prints how it ended.
const callEach = `python3 -c '
import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
for call in sys.argv[1:]:
    result = libc.syscall(*(ctypes.c_long(int(n)) for n in call.split(",")))
    print("ok" if result >= 0 else errno.errorcode[ctypes.get_errno()])'`

func TestUncommonSocketsAndCallsAreRefused(t *testing.T) {
	onlyBubblewrap(t, "no call of a program's reaches the host's kernel, so none is filtered")
	testenv.NeedPrograms(t, "python3")
	const flags, high, readImpliesExec = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK, 1 << 32, 0x400000
	// Without the filter, each would only make an idle socket, or fail on its arguments.
	calls := map[[4]int64]string{
		{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM | flags, unix.IPPROTO_TCP}:   "ok",
		{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM}:                              "ok",
		{unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_SEQPACKET | flags}:                  "ok",
		{unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW | flags, unix.NETLINK_ROUTE}: "ok",
		{unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_XFRM}:          "EPROTONOSUPPORT",
		{unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_XFRM | high}:   "EPROTONOSUPPORT",
		{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DCCP | flags}:                       "EPROTONOSUPPORT",
		{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_SEQPACKET}:                          "EPROTONOSUPPORT",
		{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_PACKET}:                             "EPROTONOSUPPORT",
		{unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_RDM}:                            "EPROTONOSUPPORT",
		{unix.SYS_PIDFD_GETFD, -1}:                                                    "EPERM",
		{unix.SYS_PROCESS_MADVISE, -1}:                                                "EPERM",
		{unix.SYS_KCMP, -1, -1}:                                                       "EPERM",
		{unix.SYS_MBIND}:                                                              "ENOSYS",
		{unix.SYS_PERSONALITY, readImpliesExec}:                                       "EPERM",
		{unix.SYS_PERSONALITY, -1}:                                                    "ok",
	}
	eachBox(t, func(t *testing.T, b box) {
		b.needOwnNamespaces(t)
		var spelled, want []string
		for call, ending := range calls {
			spelled = append(spelled, fmt.Sprintf("%d,%d,%d,%d,0,0,0", call[0], call[1], call[2], call[3]))
			want = append(want, ending)
		}
		all := strings.Join(spelled, " ")
		equal(t, all, strings.Fields(b.sh(t, callEach+" "+all)), want)
	})
}

func TestDebuggerTurnsOffAddressRandomisation(t *testing.T) {
	onlyBubblewrap(t, "addresses are always random")
	testenv.NeedPrograms(t, "gdb")
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	contains(t, b.sh(t, "gdb -nx -batch -ex run --args cat /proc/self/personality 2>&1"), "00040000", "exited normally")
}
