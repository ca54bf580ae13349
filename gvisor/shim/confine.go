package shim

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/runtime/seccomp"
)

// confine gives the shim the filter of a sandbox under bubblewrap, before it reads anything that comes from one.
// gVisor's processes have been started by then, and have stricter filters of their own.
func confine() error {
	filter, err := seccomp.Filter()
	if err != nil {
		return err
	}
	instructions := make([]unix.SockFilter, len(filter)/unix.SizeofSockFilter)
	if _, err := binary.Decode(filter, binary.NativeEndian, instructions); err != nil {
		return err
	}
	program := &unix.SockFprog{Len: uint16(len(instructions)), Filter: unsafe.SliceData(instructions)}
	const everyThread = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, everyThread, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		return errno
	}
	return nil
}
