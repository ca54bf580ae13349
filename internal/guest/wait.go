package guest

import (
	"syscall"
	"unsafe"
)

// waitForChild is wait4 for any child. Through package syscall, the thread would keep its share of the Go scheduler
// for up to 10 ms, and meanwhile the runtime's monitor would wake every 20 µs. So it tells the runtime that it blocks.
func waitForChild() (int, syscall.WaitStatus, syscall.Errno) {
	const anyChild = ^uintptr(0)
	var status syscall.WaitStatus
	entersyscallblock()
	// Nothing that can grow the stack may be called here.
	pid, _, errno := syscall.RawSyscall6(syscall.SYS_WAIT4, anyChild, uintptr(unsafe.Pointer(&status)), syscall.WALL, 0, 0, 0)
	exitsyscall()
	return int(pid), status, errno
}

// The runtime keeps these two open to other packages, since gVisor uses them in the same way.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
