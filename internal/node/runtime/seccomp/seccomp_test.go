package seccomp

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// The filter's verdicts.
const (
	allowed       = unix.SECCOMP_RET_ALLOW
	killed        = unix.SECCOMP_RET_KILL_PROCESS
	notPermitted  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	noSuchCall    = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	noSuchFamily  = unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)
	x32CallMarker = 0x40000000
)

// loadFilter reads the bytes that bubblewrap is given into a virtual machine, and returns a way to ask it.
func loadFilter(t *testing.T) func(architecture, call uint32, arguments ...uint64) uint32 {
	t.Helper()
	assembled, err := assemble(policy())
	if err != nil {
		t.Fatal(err)
	}
	raw := make([]bpf.RawInstruction, len(assembled)/unix.SizeofSockFilter)
	if _, err := binary.Decode(assembled, binary.NativeEndian, raw); err != nil {
		t.Fatal(err)
	}
	program, _ := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	return func(architecture, call uint32, arguments ...uint64) uint32 {
		// This is struct seccomp_data, in the big-endian words that the machine loads.
		words := [16]uint32{call, architecture}
		for i, argument := range arguments {
			words[4+2*i], words[5+2*i] = uint32(argument), uint32(argument>>32)
		}
		data, _ := binary.Append(nil, binary.BigEndian, words)
		verdict, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(verdict)
	}
}

func TestFilterByCall(t *testing.T) {
	ask := loadFilter(t)
	for want, calls := range map[uint32][]uint32{
		allowed: {
			unix.SYS_READ, unix.SYS_OPENAT, unix.SYS_OPENAT2, unix.SYS_MMAP, unix.SYS_EXECVE, unix.SYS_FUTEX, unix.SYS_KILL, unix.SYS_CONNECT,
			unix.SYS_SETUID, unix.SYS_PTRACE, unix.SYS_SECCOMP, unix.SYS_PIDFD_OPEN, unix.SYS_MEMFD_CREATE, unix.SYS_FCHMODAT2, newestCall,
		},
		notPermitted: slices.Concat(forbidden, forbiddenOnThisArchitecture, []uint32{
			// Named again, so that none leaves the policy by accident.
			unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_FSOPEN, unix.SYS_OPEN_TREE, unix.SYS_OPEN_BY_HANDLE_AT,
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_BPF, unix.SYS_USERFAULTFD, unix.SYS_PERF_EVENT_OPEN, unix.SYS_INIT_MODULE, unix.SYS_KEXEC_LOAD,
			unix.SYS_PIDFD_GETFD, unix.SYS_KCMP, unix.SYS_PROCESS_MADVISE,
		}),
		noSuchCall: {
			unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
			unix.SYS_MBIND, unix.SYS_GET_MEMPOLICY, unix.SYS_SET_MEMPOLICY, unix.SYS_SET_MEMPOLICY_HOME_NODE,
			newestCall + 1, 1000, 1<<32 - 1, x32CallMarker | unix.SYS_READ, x32CallMarker | unix.SYS_MOUNT,
		},
	} {
		for _, call := range calls {
			if got := ask(nativeArchitecture, call); got != want {
				t.Errorf("call %d: got %#x, want %#x", call, got, want)
			}
		}
	}
}

func TestFilterByArgument(t *testing.T) {
	const (
		fork   = uint64(unix.SIGCHLD)
		thread = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_THREAD | unix.CLONE_SYSVSEM | unix.CLONE_SETTLS
		// The kernel drops the high half of these arguments, so it must hide nothing.
		high = 1 << 32

		readImpliesExec = 0x400000
	)
	namespaces := []uint64{
		unix.CLONE_NEWUSER, unix.CLONE_NEWNS, unix.CLONE_NEWPID, unix.CLONE_NEWNET, unix.CLONE_NEWIPC, unix.CLONE_NEWUTS, unix.CLONE_NEWCGROUP,
		unix.CLONE_NEWUSER | fork, unix.CLONE_NEWUSER | high,
	}
	ask := loadFilter(t)
	for _, c := range []struct {
		name     string
		call     uint32
		argument int
		values   []uint64
		want     uint32
	}{
		{"clone", unix.SYS_CLONE, 0, []uint64{fork, thread, unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_PIDFD | fork}, allowed},
		{"clone", unix.SYS_CLONE, 0, namespaces, notPermitted},
		{"clone", unix.SYS_CLONE, 1, namespaces, allowed},
		{"unshare", unix.SYS_UNSHARE, 0, []uint64{unix.CLONE_FS, unix.CLONE_FILES}, allowed},
		{"unshare", unix.SYS_UNSHARE, 0, append(namespaces, unix.CLONE_NEWTIME), notPermitted},
		{"ioctl", unix.SYS_IOCTL, 1, []uint64{unix.TCGETS, unix.TIOCGWINSZ, unix.TIOCSCTTY}, allowed},
		{"fcntl", unix.SYS_FCNTL, 1, []uint64{unix.F_SETLEASE, setDelegation}, unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
		{"fcntl", unix.SYS_FCNTL, 1, []uint64{unix.F_SETLK, unix.F_OFD_SETLK, unix.F_GETFL}, allowed},
		{"ioctl", unix.SYS_IOCTL, 1, []uint64{unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD, unix.TIOCSTI | high}, notPermitted},
		{"fallocate", unix.SYS_FALLOCATE, 1, []uint64{0, high}, allowed},
		{"fallocate", unix.SYS_FALLOCATE, 1, []uint64{unix.FALLOC_FL_KEEP_SIZE, unix.FALLOC_FL_ZERO_RANGE}, unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)},
		{"fallocate", unix.SYS_FALLOCATE, 1, []uint64{unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE}, allowed},
		{"personality", unix.SYS_PERSONALITY, 0, []uint64{0, perLinux32, addrNoRandomize, 1<<32 - 1, 1<<64 - 1}, allowed},
		{"personality", unix.SYS_PERSONALITY, 0, []uint64{readImpliesExec, readImpliesExec | addrNoRandomize | high, 1}, notPermitted},
	} {
		for _, value := range c.values {
			if got := ask(nativeArchitecture, c.call, append(make([]uint64, c.argument), value)...); got != c.want {
				t.Errorf("%s with argument %d = %#x: got %#x, want %#x", c.name, c.argument, value, got, c.want)
			}
		}
	}
}

func TestFilterKillsOtherArchitectures(t *testing.T) {
	ask := loadFilter(t)
	for _, architecture := range []uint32{unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM, unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_AARCH64} {
		if got := ask(architecture, unix.SYS_READ); (got == killed) == (architecture == nativeArchitecture) {
			t.Errorf("architecture %#x: got %#x", architecture, got)
		}
	}
}

func TestFilterJudgesASocketsFamilyTypeAndProtocolTogether(t *testing.T) {
	const stream, datagram, raw, packets = unix.SOCK_STREAM, unix.SOCK_DGRAM, unix.SOCK_RAW, unix.SOCK_SEQPACKET
	const local, v4, v6, netlink = unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK
	common := [][3]uint64{
		{local, stream, 0}, {local, datagram, 0}, {local, packets, 0},
		{local, stream, local}, {local, datagram, local}, {local, packets, local},
		{v4, stream, 0}, {v4, stream, unix.IPPROTO_TCP}, {v6, stream, 0}, {v6, stream, unix.IPPROTO_TCP},
		{v4, datagram, 0}, {v4, datagram, unix.IPPROTO_UDP}, {v4, datagram, unix.IPPROTO_ICMP},
		{v6, datagram, 0}, {v6, datagram, unix.IPPROTO_UDP}, {v6, datagram, unix.IPPROTO_ICMPV6},
		{netlink, raw, unix.NETLINK_ROUTE}, {netlink, raw, unix.NETLINK_SOCK_DIAG},
		{netlink, datagram, unix.NETLINK_ROUTE}, {netlink, datagram, unix.NETLINK_SOCK_DIAG},
		{netlink, raw, unix.NETLINK_KOBJECT_UEVENT}, {netlink, datagram, unix.NETLINK_KOBJECT_UEVENT},
	}
	ask := loadFilter(t)
	judge := func(call uint32, family, kind, protocol uint64) {
		want := unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)
		if family != local && (call == unix.SYS_SOCKETPAIR || !slices.Contains([]uint64{v4, v6, netlink}, family)) {
			want = noSuchFamily
		} else if slices.Contains(common, [3]uint64{family, kind, protocol}) {
			want = allowed
		}
		const high = 1 << 32
		for _, arguments := range [][]uint64{
			{family, kind, protocol}, {family, kind | unix.SOCK_CLOEXEC, protocol},
			{family | high, kind | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK | high, protocol | high},
		} {
			if got := ask(nativeArchitecture, call, arguments...); got != want {
				t.Fatalf("call %d with %#x: got %#x, want %#x", call, arguments, got, want)
			}
		}
	}
	for _, family := range []uint64{0, local, v4, v6, netlink, unix.AF_PACKET, unix.AF_TIPC, unix.AF_ALG, unix.AF_VSOCK} {
		for kind := range uint64(18) {
			for protocol := range uint64(unix.IPPROTO_MPTCP + 1) {
				judge(unix.SYS_SOCKET, family, kind, protocol)
				judge(unix.SYS_SOCKETPAIR, family, kind, protocol)
			}
		}
	}
}
