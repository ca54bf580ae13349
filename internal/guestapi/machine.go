package guestapi

import "net/netip"

// Hostname is the name of every sandbox.
const Hostname = "sandbox"

// These are a sandbox's addresses, which programs expect to find beside loopback.
var (
	OwnIPv4 = netip.AddrFrom4([4]byte{198, 18, 0, 2})
	OwnIPv6 = netip.AddrFrom16([16]byte{0x20, 0x01, 0, 2, 15: 2})
)

// RootCapabilities are what the sandbox's root keeps, within its own namespaces:
// enough to own its files and processes and for sshd to confine its own, and nothing that configures a kernel.
var RootCapabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID",
	"CAP_KILL", "CAP_SETUID", "CAP_SETGID", "CAP_NET_BIND_SERVICE", "CAP_SYS_CHROOT",
}

// SharedMemoryBytes returns the size of /dev/shm in a sandbox with so much memory. Files there stay in memory
// after their processes are killed, so it leaves room for a command to delete them.
func SharedMemoryBytes(memoryBytes int64) int64 { return min(memoryBytes/2, 1<<30) }
