package seccomp

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// A rule answers a system call with an error.
type rule struct {
	call  uint32
	errno unix.Errno
	// At most one of these narrows the rule, by the low 32 bits of an argument.
	argument int
	anyBit   uint32   // only if one of these bits is set
	oneOf    []uint32 // only if it is one of these
	noneOf   []uint32 // only if it is none of these
	// exceptSockets narrows it instead by the first three arguments: only if they are none of these kinds.
	exceptSockets []socketKind
}

// A socketKind allows a family with any of its types and any of its protocols.
// The three are judged together, since a number means another thing in each family.
type socketKind struct {
	family           uint32
	types, protocols []uint32
}

var unixSockets = []socketKind{
	{unix.AF_UNIX, []uint32{unix.SOCK_STREAM, unix.SOCK_DGRAM, unix.SOCK_SEQPACKET}, []uint32{0, unix.AF_UNIX}},
}

var networkSockets = []socketKind{
	{unix.AF_INET, []uint32{unix.SOCK_STREAM}, []uint32{0, unix.IPPROTO_TCP}},
	{unix.AF_INET6, []uint32{unix.SOCK_STREAM}, []uint32{0, unix.IPPROTO_TCP}},
	{unix.AF_INET, []uint32{unix.SOCK_DGRAM}, []uint32{0, unix.IPPROTO_UDP, unix.IPPROTO_ICMP}},
	{unix.AF_INET6, []uint32{unix.SOCK_DGRAM}, []uint32{0, unix.IPPROTO_UDP, unix.IPPROTO_ICMPV6}},
	// For getifaddrs and ip, for ss, and for libudev, which Chromium uses.
	{
		unix.AF_NETLINK, []uint32{unix.SOCK_RAW, unix.SOCK_DGRAM},
		[]uint32{unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG, unix.NETLINK_KOBJECT_UEVENT},
	},
}

// From linux/personality.h.
const (
	perLinux32       = 0x8
	uname26          = 0x20000
	addrNoRandomize  = 0x40000
	queryPersonality = 0xffffffff
)

// personalities are those that Docker allows, each also without address randomisation, for gdb and the sanitizers.
var personalities = []uint32{
	queryPersonality, 0, perLinux32, uname26, uname26 | perLinux32,
	addrNoRandomize, addrNoRandomize | perLinux32, addrNoRandomize | uname26, addrNoRandomize | uname26 | perLinux32,
}

const namespaceFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// newestCall is the last system call that the policy was written with in mind.
// Later ones answer ENOSYS, as they would on an older kernel.
const newestCall = unix.SYS_REMOVEXATTRAT

// policy is what a sandbox may not do. Most of it would also fail for want of a
// capability; refusing it here keeps the kernel's code for it out of reach.
func policy() []rule {
	rules := []rule{
		// A new user namespace would hand out every capability again.
		{call: unix.SYS_CLONE, errno: unix.EPERM, anyBit: namespaceFlags},
		{call: unix.SYS_UNSHARE, errno: unix.EPERM, anyBit: namespaceFlags | unix.CLONE_NEWTIME},
		// Typing into a terminal on behalf of its user, and giving one another discipline, which loads a module.
		{
			call: unix.SYS_IOCTL, errno: unix.EPERM, argument: 1,
			oneOf: []uint32{unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD},
		},
		// Whoever holds a lease on a file can make a snapshot or a backup wait 45 seconds to open it.
		{call: unix.SYS_FCNTL, errno: unix.EINVAL, argument: 1, oneOf: []uint32{unix.F_SETLEASE, setDelegation}},
		// Some families, such as vsock, are not confined by a network namespace.
		{
			call: unix.SYS_SOCKET, errno: unix.EAFNOSUPPORT,
			noneOf: []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK},
		},
		{call: unix.SYS_SOCKETPAIR, errno: unix.EAFNOSUPPORT, noneOf: []uint32{unix.AF_UNIX}},
		// Any other kind, such as SCTP, DCCP or IPsec's netlink, is code that the kernel would load for the asking.
		{call: unix.SYS_SOCKET, errno: unix.EPROTONOSUPPORT, exceptSockets: slices.Concat(unixSockets, networkSockets)},
		{call: unix.SYS_SOCKETPAIR, errno: unix.EPROTONOSUPPORT, exceptSockets: unixSockets},
		// The other personalities weaken memory protection, as READ_IMPLIES_EXEC and MMAP_PAGE_ZERO do.
		{call: unix.SYS_PERSONALITY, errno: unix.EPERM, noneOf: personalities},
		// Taking disk without writing it is too quick for any measuring. The plain call is for the guest, which
		// paces it. No command starts without the guest's own filter, which takes that call from it.
		{
			call: unix.SYS_FALLOCATE, errno: unix.EOPNOTSUPP, argument: 1,
			noneOf: []uint32{0, unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE},
		},
	}
	// On ENOSYS, programs fall back to older calls. A filter cannot read the flags of clone3.
	absent := []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}
	for _, call := range absent {
		rules = append(rules, rule{call: call, errno: unix.ENOSYS})
	}
	// Docker refuses NUMA policies too. ENOSYS reads as a kernel without NUMA, so libnuma goes on without warnings.
	for _, call := range []uint32{
		unix.SYS_MBIND, unix.SYS_GET_MEMPOLICY, unix.SYS_SET_MEMPOLICY, unix.SYS_SET_MEMPOLICY_HOME_NODE,
	} {
		rules = append(rules, rule{call: call, errno: unix.ENOSYS})
	}
	for _, call := range append(forbidden, forbiddenOnThisArchitecture...) {
		rules = append(rules, rule{call: call, errno: unix.EPERM})
	}
	return rules
}

var forbidden = []uint32{
	// Namespaces and mounts.
	unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
	unix.SYS_STATMOUNT, unix.SYS_LISTMOUNT, unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_FANOTIFY_INIT,
	// Keyrings, which sandboxes on the same host ids would share.
	unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL,
	// The usual tools of kernel exploits.
	unix.SYS_BPF, unix.SYS_USERFAULTFD, unix.SYS_PERF_EVENT_OPEN,
	// Another process's descriptors and pages, which Docker refuses too. Debuggers need only ptrace.
	unix.SYS_PIDFD_GETFD, unix.SYS_KCMP, unix.SYS_PROCESS_MADVISE,
	// The machine itself.
	unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
	unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_SYSLOG, unix.SYS_VHANGUP,
	unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME,
}

// setIDPolicy is what the commands of a sandbox that writes to a folder of the host may not do either.
// A set-id file there would give any user of the machine the rights of the folder's owner.
func setIDPolicy() []rule {
	// A filter cannot read the mode that openat2 is given.
	rules := []rule{{call: unix.SYS_OPENAT2, errno: unix.ENOSYS}}
	// By call, the argument that is a mode.
	modes := map[uint32]int{
		unix.SYS_FCHMOD: 1, unix.SYS_FCHMODAT: 2, unix.SYS_FCHMODAT2: 2, unix.SYS_MKNODAT: 2, unix.SYS_OPENAT: 3,
	}
	maps.Copy(modes, modesOnThisArchitecture)
	for _, call := range slices.Sorted(maps.Keys(modes)) {
		rules = append(rules, rule{
			call: call, errno: unix.EPERM, argument: modes[call], anyBit: unix.S_ISUID | unix.S_ISGID,
		})
	}
	return rules
}

// setDelegation is F_SETDELEG, a kind of lease since Linux 6.19.
const setDelegation = 1040
