// Package diagnose names the cause and the fix when sandboxes cannot start.
package diagnose

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/bwrap"
)

// A Problem is a failure with its explanation.
type Problem struct {
	Err        error
	Cause, Fix string
}

func (p *Problem) Error() string {
	return fmt.Sprintf("%v\n  Cause: %s\n  Fix:   %s", p.Err, p.Cause, strings.ReplaceAll(p.Fix, "\n", "\n         "))
}

func (p *Problem) Unwrap() error { return p.Err }

// Explain returns err as a [Problem] if it is a known one, and unchanged otherwise.
func Explain(err error) error { return explain(err, os.DirFS("/proc")) }

func explain(err error, proc fs.FS) error {
	if err == nil {
		return nil
	}
	f := failure{err, proc}
	for _, known := range knownProblems {
		if known.applies(f) {
			binary, _ := os.Executable()
			return &Problem{Err: err, Cause: known.cause, Fix: strings.ReplaceAll(known.fix, "BINARY", binary)}
		}
	}
	return err
}

// A failure is an error and the machine that it happened on.
type failure struct {
	err  error
	proc fs.FS
}

func (f failure) is(target error) bool { return errors.Is(f.err, target) }

func (f failure) says(pattern string) bool {
	return regexp.MustCompile("(?i)" + pattern).MatchString(f.err.Error())
}

func (f failure) procMatches(file, pattern string) bool {
	content, _ := fs.ReadFile(f.proc, file)
	return regexp.MustCompile("(?m)" + pattern).Match(content)
}

// refused reports whether the kernel said no to a namespace or to something done in one.
func (f failure) refused() bool {
	_, started := errors.AsType[*runtime.StartError](f.err)
	inNamespace := started || f.is(ids.ErrNamespace) || f.is(ids.ErrMapping) || f.is(rootfs.ErrMount) ||
		f.says("user namespace")
	return inNamespace && f.says("not permitted|permission denied|no permissions")
}

func (f failure) lacksMappedOverlays() bool {
	return f.is(rootfs.ErrMount) && f.is(syscall.EINVAL) &&
		f.procMatches("sys/kernel/osrelease", `^5\.1[2-8]\.`)
}

// LacksMappedOverlays reports whether a mount has failed because the kernel is older than Linux 5.19.
func LacksMappedOverlays(err error) bool {
	return failure{err, os.DirFS("/proc")}.lacksMappedOverlays()
}

const containerFix = `Run the container with --privileged (securityContext.privileged in Kubernetes),
or run Sublet directly on the machine.`

// appArmorProfile is named by its path, so that it replaces no profile of another copy of Sublet.
const appArmorProfile = `abi <abi/4.0>, profile "BINARY" flags=(unconfined) { userns, }`

// knownProblems are tried in order, the specific before the general.
var knownProblems = []struct {
	applies    func(failure) bool
	cause, fix string
}{
	{
		func(f failure) bool { return f.is(bwrap.ErrMissing) },
		"Sublet builds its sandboxes with bubblewrap, and no bwrap is on PATH.",
		"sudo apt-get install bubblewrap   (or: dnf install, pacman -S, apk add)",
	},
	{
		func(f failure) bool { return f.is(bwrap.ErrTooOld) },
		"Versions of bubblewrap before 0.4.1 lack options that Sublet needs.",
		"Install a newer one. Debian 11, Ubuntu 22.04 and RHEL 9 ship it; elsewhere, build it\n" +
			"from github.com/containers/bubblewrap and put it first on PATH.",
	},
	{
		func(f failure) bool { return f.is(ids.ErrNoRange) },
		"This root lives in a user namespace, as in a rootless container, that lacks the ids for sandboxes.",
		"Pass --first-host-id with the start of 65536 unused ids in /proc/self/uid_map,\n" +
			"or run Sublet as an ordinary user.",
	},
	{
		func(f failure) bool { return f.is(syscall.ENOSYS) },
		"The kernel, or a filter in front of it, lacks a system call that Sublet needs.",
		"Use Linux 5.19 or later, or for the host image alone 5.12. " + containerFix,
	},
	{
		failure.lacksMappedOverlays,
		"Overlays take id-mapped layers only from Linux 5.19 on, and a server that is root needs those.",
		"Use Linux 5.19 or later; Ubuntu 22.04 has it in linux-generic-hwe-22.04.\n" +
			"An ordinary user's server with subordinate ids runs container images without it.",
	},
	{
		func(f failure) bool { return f.refused() && f.says("unpriv_bwrap") },
		"AppArmor's profile bwrap-userns-restrict, as on Ubuntu 25.04 and later, takes every capability " +
			"from what /usr/bin/bwrap starts, and a sandbox's root needs some within its sandbox.",
		"Install Sublet's package, or give Sublet a copy, now and after each upgrade of bubblewrap:\n" +
			"sudo install -D /usr/bin/bwrap " + bwrap.OwnCopy,
	},
	{
		func(f failure) bool { return f.says("namespace") && f.says("no space left|ENOSPC") },
		"The machine allows no more namespaces: user.max_user_namespaces is 0, or it or a sibling is used up.",
		"sudo sysctl -w user.max_user_namespaces=65536   (and keep it in /etc/sysctl.d)",
	},
	{
		func(f failure) bool { return f.refused() && f.says("mount proc") },
		"Parts of /proc are masked, as in a container, and the kernel then refuses a fresh /proc.",
		"In Docker, add --security-opt systempaths=unconfined. In a systemd unit, remove\n" +
			"ProtectKernelTunables, ProtectKernelLogs, ProtectHostname and ProcSubset.",
	},
	{
		func(f failure) bool {
			return f.refused() && f.procMatches("sys/kernel/unprivileged_userns_clone", "^0$")
		},
		"The kernel keeps user namespaces from ordinary users: kernel.unprivileged_userns_clone is 0.",
		"sudo sysctl -w kernel.unprivileged_userns_clone=1, or run Sublet as root.",
	},
	{
		func(f failure) bool {
			return f.refused() && f.procMatches("sys/kernel/apparmor_restrict_unprivileged_userns", "^1$")
		},
		"AppArmor lets only programs with a profile use user namespaces, as on Ubuntu 24.04.",
		`Run Sublet as root, or give it a profile:
echo '` + appArmorProfile + `' | sudo tee /etc/apparmor.d/sublet
sudo apparmor_parser -r /etc/apparmor.d/sublet`,
	},
	{
		func(f failure) bool { return f.is(ids.ErrMapping) },
		"This user has subordinate ids, but newuidmap or newgidmap would not map them.",
		"Both must be setuid root (reinstall the uidmap package), and a systemd unit must not set NoNewPrivileges.",
	},
	{
		func(f failure) bool { return f.refused() && f.procMatches("self/status", `^Seccomp:\s+2$`) },
		"A seccomp filter, most likely a container's, refuses user namespaces or mounts.",
		containerFix,
	},
	{
		func(f failure) bool { return f.is(rootfs.ErrNoExec) },
		"The state folder is on a file system that is mounted noexec, and sandboxes run programs from it.",
		"Choose another with --state or SUBLET_STATE.",
	},
	{
		func(f failure) bool { return f.says(`fork/exec .*bwrap: (permission denied|no such file)`) },
		"Sandboxes start under an unprivileged id, which cannot reach this bwrap.",
		"Install bubblewrap where every user can run it, such as /usr/bin or /usr/local/bin.",
	},
	{
		failure.refused,
		"The kernel refuses user namespaces or mounts here, as it does in a chroot or without CAP_SYS_ADMIN.",
		containerFix,
	},
	{
		func(f failure) bool { return f.is(syscall.ENOSPC) || f.is(syscall.EDQUOT) },
		"The disk of the state folder is full.",
		"Free some space, or choose another folder with --state or SUBLET_STATE.",
	},
}
