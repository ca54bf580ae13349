package cli

import "golang.org/x/sys/unix"

const (
	terminalLineBytes = 1023
	// fionread is FIONREAD, which package unix lacks here.
	fionread = 0x4004667f
)

func discardTyped(terminal int) bool {
	pending, _ := unix.IoctlGetInt(terminal, fionread)
	if pending > 0 {
		_ = unix.IoctlSetPointerInt(terminal, unix.TIOCFLUSH, unix.TCIFLUSH) // the caller refuses either way
	}
	return pending > 0
}
