package sudo

import (
	"io"
	"os"
	"os/signal"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

var shells = []string{"sh", "ash", "bash", "csh", "dash", "fish", "ksh", "tcsh", "zsh", "login", "runuser", "su"}

// isShell reports whether a command may need a terminal of its own. Any other
// shares the caller's, since a relay takes the keys that were typed ahead, and Ctrl-Z.
func isShell(r guestapi.Sudo) bool {
	runsScript := func(argument []byte) bool { return string(argument) == "-c" }
	return r.Shell || slices.Contains(shells, path.Base(string(r.Argv[0]))) && !slices.ContainsFunc(r.Argv, runsScript)
}

// inForeground reports whether sudo has its terminal to itself, with nothing redirected.
func inForeground() bool {
	group, err := unix.IoctlGetUint32(0, unix.TIOCGPGRP)
	return err == nil && int(group) == syscall.Getpgrp() && term.IsTerminal(1) && term.IsTerminal(2)
}

// relayTerminal returns a new terminal that is joined to the caller's. The command
// cannot enter the caller's session, and a shell needs a terminal that it controls.
func relayTerminal() (inner *os.File, finish func(), err error) {
	master, inner, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	if modes, err := unix.IoctlGetTermios(0, unix.TCGETS); err == nil {
		_ = unix.IoctlSetTermios(int(inner.Fd()), unix.TCSETS, modes) // otherwise it has the usual ones
	}
	before, err := term.MakeRaw(0)
	if err != nil {
		return nil, nil, err
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	_ = pty.InheritSize(os.Stdin, master)
	go func() {
		for range resized {
			_ = pty.InheritSize(os.Stdin, master)
		}
	}()
	drained := make(chan struct{})
	go func() { _, _ = io.Copy(master, os.Stdin) }()
	go func() {
		defer close(drained)
		_, _ = io.Copy(os.Stdout, master) // which ends with EIO
	}()
	return inner, func() {
		inner.Close()
		select {
		case <-drained:
		case <-time.After(500 * time.Millisecond): // something that the command has left behind holds the terminal
		}
		_ = term.Restore(0, before)
	}, nil
}
