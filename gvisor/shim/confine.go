package shim

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// confine adds a seccomp filter to the shim, and to the processes that it starts from now on.
func confine(assemble func() ([]byte, error)) error {
	filter, err := assemble()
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
