package diagnose

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/bwrap"
)

func printed(output string) error { return &runtime.StartError{Output: output} }

func procWith(name, content string) fstest.MapFS { return fstest.MapFS{name: {Data: []byte(content)}} }

const appArmorSetting = "sys/kernel/apparmor_restrict_unprivileged_userns"

var errOverlay = fmt.Errorf("%w: /: overlay: %w", rootfs.ErrMount, syscall.EINVAL)

func TestKnownProblemsAreExplained(t *testing.T) {
	refused := fmt.Errorf("%w: %w", ids.ErrNamespace, syscall.EPERM)
	filtered := procWith("self/status", "Name:\tsublet\nSeccomp:\t2\nSeccomp_filters:\t1\n")
	causes := map[string]bool{}
	for _, c := range []struct {
		err  error
		proc fstest.MapFS
		want string // in the cause or the fix
	}{
		{fmt.Errorf("starting: %w", bwrap.ErrMissing), nil, "install bubblewrap"},
		{bwrap.ErrTooOld, nil, "Install a newer one"},
		{ids.ErrNoRange, nil, "--first-host-id"},
		{fmt.Errorf("%w: %w", rootfs.ErrMount, syscall.ENOSYS), nil, "Linux 5.19"},
		{errOverlay, procWith("sys/kernel/osrelease", "5.15.0-119-generic\n"), "only from Linux 5.19 on"},
		{printed("sublet guest: operation not permitted\nAppArmor: bwrap//&unpriv_bwrap (enforce)"), procWith(appArmorSetting, "1\n"), bwrap.OwnCopy},
		{fmt.Errorf("%w: %w", ids.ErrNamespace, syscall.ENOSPC), nil, "user.max_user_namespaces"},
		{printed("bwrap: Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)"), nil, "user.max_user_namespaces"},
		{printed("bwrap: Can't mount proc on /newroot/proc: Operation not permitted"), filtered, "systempaths=unconfined"},
		{printed("bwrap: No permissions to create new namespace"), procWith("sys/kernel/unprivileged_userns_clone", "0\n"), "unprivileged_userns_clone=1"},
		{printed("bwrap: setting up uid map: Permission denied"), procWith(appArmorSetting, "1\n"), "apparmor_parser"},
		{fmt.Errorf("%w: newuidmap: Operation not permitted", ids.ErrMapping), filtered, "setuid root"},
		{refused, filtered, "A seccomp filter"},
		{rootfs.ErrNoExec, nil, "--state"},
		{errors.New("fork/exec /opt/private/bwrap: permission denied"), nil, "where every user can run it"},
		{refused, nil, "in a chroot"},
		{refused, procWith(appArmorSetting, "0\n"), "in a chroot"},
		{refused, procWith("self/status", "Seccomp:\t0\nSeccomp_filters:\t2\n"), "in a chroot"},
		{fmt.Errorf("writing: %w", syscall.ENOSPC), nil, "Free some space"},
		{syscall.EDQUOT, nil, "Free some space"},
	} {
		got := explain(c.err, c.proc)
		problem, ok := errors.AsType[*Problem](got)
		if !ok || !errors.Is(got, c.err) || !strings.Contains(problem.Cause+problem.Fix, c.want) || strings.Contains(problem.Fix, "BINARY") {
			t.Errorf("got %v\nwant an explanation with %q", got, c.want)
			continue
		}
		causes[problem.Cause] = true
	}
	for _, known := range knownProblems {
		if !causes[known.cause] {
			t.Errorf("no case leads to %q", known.cause)
		}
	}
}

func TestOtherErrorsAreLeftAlone(t *testing.T) {
	for _, err := range []error{nil, syscall.EADDRINUSE, fmt.Errorf("open sublet.db: %w", syscall.EACCES), printed("panic: out of range")} {
		got := explain(err, procWith(appArmorSetting, "1\n"))
		if _, explained := errors.AsType[*Problem](got); explained || !errors.Is(got, err) {
			t.Errorf("%v became %v", err, got)
		}
	}
}

func TestNewKernelIsNotBlamedForAnOverlay(t *testing.T) {
	for _, release := range []string{"5.19.0", "6.12.3", "15.15.0"} {
		if (failure{errOverlay, procWith("sys/kernel/osrelease", release)}).lacksMappedOverlays() {
			t.Errorf("Linux %s is blamed", release)
		}
	}
}

func TestPackageShipsTheProfileThatIsAdvised(t *testing.T) {
	file, err := os.ReadFile("../../../deploy/apparmor-profile")
	if err != nil {
		t.Fatal(err)
	}
	rules := regexp.MustCompile("(?m)^#.*").ReplaceAllString(string(file), "")
	got, want := strings.Join(strings.Fields(rules), " "), strings.ReplaceAll(appArmorProfile, "BINARY", "/usr/bin/sublet")
	if got != want {
		t.Errorf("the package has %s\nand doctor advises %s", got, want)
	}
}
