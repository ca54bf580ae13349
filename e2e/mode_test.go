package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// A mode is who runs sublet.
type mode string

const (
	asRoot        mode = "root"
	asSubordinate mode = "subordinate"
	asSingle      mode = "single"
	asSelf        mode = "self" // the ordinary user who runs the tests

	testUID          = 61234
	firstSubordinate = 0x6000_0000
)

func modes() []mode {
	if os.Geteuid() != 0 {
		return []mode{asSelf}
	} else if underGVisor() {
		return []mode{asRoot, asSubordinate}
	}
	return []mode{asRoot, asSubordinate, asSingle}
}

// ownMode is for tests of what does not depend on the mode.
func ownMode() mode { return modes()[0] }

// hasSystemd reports whether the mode's servers can get a cgroup from systemd, which does not know the made-up user.
func (m mode) hasSystemd() bool { return *systemd && m == ownMode() }

// eachMode runs a test, in parallel, once for each mode.
func eachMode(t *testing.T, test func(*testing.T, mode)) {
	t.Parallel()
	for _, m := range modes() {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			test(t, m)
		})
	}
}

func (m mode) need(t *testing.T) {
	t.Helper()
	testenv.NeedPrograms(t, "bwrap")
	if m != asSelf {
		testenv.NeedRoot(t)
	}
	if m == asSubordinate || m == asSingle {
		testenv.NeedPrograms(t, "setpriv", "newuidmap")
	}
}

// writeAccounts writes the files that make the test user exist.
func writeAccounts() error {
	passwd, err := os.ReadFile("/etc/passwd")
	passwd = fmt.Appendf(passwd, "tester:x:%d:%[1]d::%s:/bin/sh\n", testUID, scratch)
	return errors.Join(err,
		os.WriteFile(filepath.Join(scratch, "passwd"), passwd, 0o644),
		os.WriteFile(filepath.Join(scratch, "subids-"+string(asSubordinate)), fmt.Appendf(nil, "tester:%d:65536\n", firstSubordinate), 0o644),
		os.WriteFile(filepath.Join(scratch, "subids-"+string(asSingle)), nil, 0o644))
}

// command returns a command that runs as the mode's user, with none of our own SUBLET_ variables.
func (m mode) command(argv ...string) *exec.Cmd {
	var attributes *syscall.SysProcAttr
	if m == asSubordinate || m == asSingle {
		script := fmt.Sprintf(`mount --bind "$0/passwd" /etc/passwd &&
			mount --bind "$0/subids-%[1]s" /etc/subuid && mount --bind "$0/subids-%[1]s" /etc/subgid &&
			exec setpriv --reuid %[2]d --regid %[2]d --clear-groups "$@"`, m, testUID)
		argv = append([]string{"sh", "-c", script, scratch}, argv...)
		attributes = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	}
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.SysProcAttr = scratch, attributes
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "SUBLET_") {
			command.Env = append(command.Env, variable)
		}
	}
	return command
}

// folder returns a new folder that belongs to the mode's user.
func (m mode) folder(t *testing.T) string {
	t.Helper()
	folder := must(os.MkdirTemp(scratch, string(m)+"-"))(t)
	if m == asSubordinate || m == asSingle {
		check(t, os.Chown(folder, testUID, testUID))
	}
	return folder
}
