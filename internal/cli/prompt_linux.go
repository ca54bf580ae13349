package cli

import "golang.org/x/sys/unix"

// terminalLineBytes is the length of a line past which a terminal drops what is typed.
const terminalLineBytes = 4095

// discardTyped drops what a terminal holds unread, and reports whether there was any.
func discardTyped(terminal int) bool {
	pending, _ := unix.IoctlGetInt(terminal, unix.TIOCINQ)
	if pending > 0 {
		_ = unix.IoctlSetInt(terminal, unix.TCFLSH, unix.TCIFLUSH) // the caller refuses either way
	}
	return pending > 0
}
