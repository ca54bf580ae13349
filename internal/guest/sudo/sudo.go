// Package sudo is the sudo command of a sandbox.
//
// A real one needs a set-uid bit, which counts for nothing there. This one hands
// its descriptors to the guest, which runs the command, and then stands in for
// that command: it passes signals on, and ends as the command does.
package sudo

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Main runs the command line, and exits.
func Main() {
	status, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "sudo:", err)
		os.Exit(1)
	}
	if status.Signaled() {
		dieOf(status.Signal())
	}
	os.Exit(status.ExitStatus())
}

func run(args []string) (syscall.WaitStatus, error) {
	o, err := parse(args)
	if err != nil {
		return 0, err
	}
	raw, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: guestapi.SudoSocket})
	if err != nil {
		return 0, errors.New("this sandbox has no sudo, because its server has turned that off or has no ids for root")
	}
	switch {
	case o.answer != "":
		fmt.Println(o.answer)
		return 0, nil
	case o.idle:
		return 0, nil
	case o.background:
		return 0, detach(args)
	}
	return call(guestapi.SudoSide(raw), o.request)
}

func call(conn *guestapi.Conn, request guestapi.Sudo) (syscall.WaitStatus, error) {
	signals := catchSignals()
	request.Umask = syscall.Umask(0) // sudo itself makes no file
	files := []*os.File{os.Stdin, os.Stdout, os.Stderr}
	request.Terminal = isShell(request) && inForeground()
	if request.Terminal {
		inner, finish, err := relayTerminal()
		if err != nil {
			return 0, err
		}
		defer finish()
		files = []*os.File{inner, inner, inner}
	}
	if err := conn.Send(request, files...); err != nil {
		return 0, err
	}
	go forward(signals, conn)
	var end guestapi.SudoEnd
	if err := conn.Receive(&end); err != nil || end.Complaint == "" {
		return end.Status, err
	}
	return 0, errors.New(end.Complaint)
}

// detachedVariable tells a sudo that it is the one in the background.
const detachedVariable = "_SUDO_DETACHED"

func detach(args []string) error {
	_, err := syscall.ForkExec(guestapi.GuestPath, append([]string{"sudo"}, args...), &syscall.ProcAttr{
		Env:   append(os.Environ(), detachedVariable+"=1"),
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	return err
}
