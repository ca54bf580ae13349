// Package sentry is gVisor's kernel, with what Sublet adds to its system calls for limits and for pauses.
package sentry

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/runsc/cli/sentrycli"
	"gvisor.dev/gvisor/runsc/gvisorbinaries"

	"github.com/sublet-sh/sublet/internal/gvisorapi"
)

// SizeFile is where the shim leaves a [gvisorapi.Size]. gVisor would take that from a cgroup, which there may not be.
const SizeFile = "/run/size"

// Main runs the kernel, and does not return.
func Main() {
	// Without direct access to files it starts itself again, in an empty root and with the flags that it has read.
	if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "--cpu-num=") }) {
		addSizeFlags()
	}
	for _, table := range kernel.SyscallTables() {
		amend(table)
	}
	sentrycli.Main(&gvisorbinaries.GvisorSentry)
}

func addSizeFlags() {
	var size gvisorapi.Size
	content, err := os.ReadFile(SizeFile)
	if err == nil {
		err = json.Unmarshal(content, &size)
	}
	if err != nil {
		panic(err)
	}
	// The last argument is the container's id, and of two flags the later one counts.
	os.Args = slices.Insert(os.Args, len(os.Args)-1,
		fmt.Sprint("--cpu-num=", size.CPUs), fmt.Sprint("--total-memory=", size.MemoryBytes))
}

// amendments each wrap a system call, by its name.
var amendments = map[string]func(kernel.SyscallFn) kernel.SyscallFn{
	"prctl":     func(call kernel.SyscallFn) kernel.SyscallFn { return withMemoryLimit(withSafeFreezing(call)) },
	"sysinfo":   withoutCachedFiles,
	"mmap":      withoutPopulating,
	"getcwd":    withLongPaths,
	"fallocate": paced,
	"read":      inSteps(noOffset),
	"write":     inSteps(noOffset),
	"pread64":   inSteps(3),
	"pwrite64":  inSteps(3),
	"getrandom": shortened(1),

	"copy_file_range": shortened(4),

	"open": restartable, "openat": restartable, "openat2": restartable, "creat": restartable,

	"readv":    oneByOne(reading, noOffset),
	"writev":   oneByOne(writing, noOffset),
	"preadv":   oneByOne(reading, 3),
	"pwritev":  oneByOne(writing, 3),
	"preadv2":  oneByOne(reading, 3),
	"pwritev2": oneByOne(writing, 3),
}

func amend(table *kernel.SyscallTable) {
	for number, call := range table.Table {
		if wrap := amendments[call.Name]; wrap != nil {
			call.Fn = wrap(call.Fn)
			table.Table[number] = call
		}
	}
	table.Init()
}

// UnmountProc is a program that the kernel starts before it gives up its capabilities, and tells when it needs
// its /proc no more.
func UnmountProc() error {
	const signalFD = 3
	if _, err := os.NewFile(signalFD, "signal").Read(make([]byte, 1)); err != nil {
		return err
	}
	return unix.Unmount(os.Args[1], unix.MNT_DETACH)
}
