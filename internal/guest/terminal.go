package guest

import (
	"cmp"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/mask"
)

// endOfTransmission is Ctrl-D.
const endOfTransmission = "\x04"

// connectTerminal adds a new terminal to child, as its stdin, stdout and stderr.
func (p *process) connectTerminal(
	size api.TerminalSize, owner account, child *descriptors, secrets *atomic.Pointer[mask.Set],
) error {
	master, err := openTerminal(owner, child)
	if err != nil {
		return err
	}
	p.stdin = &input{pipe: os.NewFile(uintptr(master), "terminal"), terminal: true}
	held, err := unix.FcntlInt((*child)[0], unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		p.terminal = os.NewFile(uintptr(held), "terminal")
		err = p.stdin.resize(size)
	}
	if err == nil {
		p.output, err = newPump(secrets, func() (int, error) {
			return unix.FcntlInt(uintptr(master), unix.F_DUPFD_CLOEXEC, 0)
		})
	}
	if err != nil {
		p.stdin.close()
		p.terminal.Close()
		return err
	}
	p.output.terminal = true
	return nil
}

// openTerminal returns the master. It opens the other end through the master, since a command can tamper with any path.
func openTerminal(owner account, child *descriptors) (master int, err error) {
	err = owner.do(func() (err error) {
		master, err = unix.Open("/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return -1, api.Errorf(api.QuotaExceeded, "the sandbox cannot have another terminal (%v); end some", err)
	}
	err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
	for i := 0; i < 3 && err == nil; i++ {
		const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
		if fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags); errno != 0 {
			err = errno
		} else {
			*child = append(*child, fd)
		}
	}
	if err == nil {
		err = eraseWholeCharacters(master)
	}
	if err != nil {
		unix.Close(master)
	}
	return master, err
}

func eraseWholeCharacters(terminal int) error {
	modes, err := unix.IoctlGetTermios(terminal, unix.TCGETS)
	if err != nil {
		return err
	}
	modes.Iflag |= unix.IUTF8
	return unix.IoctlSetTermios(terminal, unix.TCSETS, modes)
}

func (in *input) resize(size api.TerminalSize) error {
	if !in.terminal {
		return api.Errorf(api.Conflict, "the process has no terminal; start it with pty: true")
	}
	raw, err := in.pipe.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		window := unix.Winsize{Col: uint16(size.Cols), Row: uint16(size.Rows)}
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &window)
	})
	return cmp.Or(closed, err)
}
