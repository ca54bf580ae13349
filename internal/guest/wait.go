package guest

import (
	"syscall"
	"unsafe"
)

// waitForChild is wait4 for any child. In [syscall.Wait4] the thread would hold one of the scheduler's two Ps for up
// to 10 ms, while sysmon wakes again and again to check on it. So this tells the runtime that the call blocks.
func waitForChild() (int, syscall.WaitStatus, syscall.Errno) {
	const anyChild = ^uintptr(0)
	var status syscall.WaitStatus
	entersyscallblock()
	// Nothing that can grow the stack may be called here.
	pid, _, errno := syscall.RawSyscall6(
		syscall.SYS_WAIT4, anyChild, uintptr(unsafe.Pointer(&status)), syscall.WALL, 0, 0, 0)
	exitsyscall()
	return int(pid), status, errno
}

// The runtime keeps these two open to other packages, since gVisor uses them in the same way.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
