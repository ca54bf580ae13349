package sudo

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

var forwarded = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTSTP, syscall.SIGWINCH,
}

func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, each := range forwarded {
		// Under nohup, a hangup must not reach the command either.
		if !signal.Ignored(each) {
			signal.Notify(signals, each)
		}
	}
	return signals
}

// forward passes signals on to the command, which may have ended.
func forward(signals <-chan os.Signal, conn *guestapi.Conn) {
	for received := range signals {
		if received == syscall.SIGTSTP {
			// The command has no shell in its session, so the kernel would drop a TSTP.
			_ = conn.Send(syscall.SIGSTOP)
			raise(syscall.SIGTSTP)
			received = syscall.SIGCONT
		}
		_ = conn.Send(received)
	}
}

// dieOf lets the caller see the signal that ended the command.
func dieOf(fatal syscall.Signal) {
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	raise(fatal)
	os.Exit(128 + int(fatal))
}

// raise takes a signal's default action, which Go's own handlers would not.
func raise(signal syscall.Signal) {
	const sigsetBytes = 8
	var defaultAction, before [4]uintptr
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(&defaultAction)), uintptr(unsafe.Pointer(&before)), sigsetBytes, 0, 0)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), signal)
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(&before)), 0, sigsetBytes, 0, 0)
}
