package guest

import (
	"errors"
	"math"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

const usualUmask = 0o022

// harden puts the guest out of reach of the commands that it will start, and
// makes sure that they inherit nothing from the server.
func harden() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	syscall.Umask(usualUmask)
	return errors.Join(
		// Nothing without CAP_SYS_PTRACE can trace us or open /proc/1/fd.
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		unix.CloseRange(guestapi.ListenerFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC),
		sealCapabilities(),
		dropSignalHandlers(),
	)
}

// dropSignalHandlers gives signals their default action. The kernel delivers no
// such signal to PID 1 from inside its namespace, whereas Go's handlers would
// let a command end the guest. It also undoes a nohup on the server.
func dropSignalHandlers() error {
	const lastSignal = 64
	for signal := syscall.Signal(1); signal <= lastSignal; signal++ {
		if signal == unix.SIGKILL || signal == unix.SIGSTOP || signal == unix.SIGURG { // Go preempts with URG
			continue
		}
		if err := sigaction(signal, &signalAction{}, nil); err != nil {
			return err
		}
	}
	// That handler must block no other signal: one that a thread blocks goes to the next, and there it can be fatal.
	var preempt signalAction
	if err := sigaction(unix.SIGURG, nil, &preempt); err != nil {
		return err
	}
	preempt.mask = 0
	return sigaction(unix.SIGURG, &preempt, nil)
}

// A signalAction is the kernel's struct sigaction. Zero is the default action.
type signalAction struct{ handler, flags, restorer, mask uint64 }

func sigaction(signal syscall.Signal, set, old *signalAction) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION,
		uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), unsafe.Sizeof(set.mask), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
