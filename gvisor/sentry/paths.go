package sentry

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// withLongPaths has getcwd fail as on Linux for a path past the limit. On gVisor's own error, glibc aborts.
func withLongPaths(getcwd kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		n, control, err := getcwd(t, number, args)
		if linuxerr.Equals(linuxerr.ERANGE, err) && args[1].SizeT() >= linux.PATH_MAX {
			err = linuxerr.ENAMETOOLONG
		}
		return n, control, err
	}
}
