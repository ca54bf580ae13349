package bwrap

import (
	"errors"

	"golang.org/x/sys/unix"
)

// becomeUser changes the effective id of a throwaway thread, and of no other.
func becomeUser(id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}

// impersonate gives a throwaway thread one id for its user and its only group. The thread
// keeps its capabilities, and the programs that it starts have none, even a setuid bubblewrap.
func impersonate(id int) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var capabilities [2]unix.CapUserData
	if err := errors.Join(unix.Capget(&header, &capabilities[0]), unix.Setgroups(nil),
		unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	for _, call := range []uintptr{unix.SYS_SETRESGID, unix.SYS_SETRESUID} {
		if _, _, errno := unix.RawSyscall(call, uintptr(id), uintptr(id), uintptr(id)); errno != 0 {
			return errno
		}
	}
	return unix.Capset(&header, &capabilities[0])
}
