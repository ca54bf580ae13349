package jail

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestNamespaceIsMappedThoughItsHolderIsSlowToStart(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "bwrap")
	bwrap, _, err := FindBubblewrap()
	if err != nil {
		t.Fatal(err)
	}
	slowDownExec(t)

	const owner = 0x6000_0000
	launcher, mapping := &Launcher{bwrap: bwrap}, []syscall.SysProcIDMap{{HostID: owner, Size: 1}}
	err = onThrowawayThread(func() error {
		err := errors.Join(impersonate(owner), respectPermissions())
		for i := 0; i < 200 && err == nil; i++ {
			var namespace *os.File
			if namespace, err = launcher.newUserNamespace(mapping, mapping); err == nil {
				err = namespace.Close()
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// slowDownExec gives every exec many descriptors to close after the one that tells its parent of success.
func slowDownExec(t *testing.T) {
	t.Helper()
	for range 900 {
		fd, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD_CLOEXEC, 64)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { unix.Close(fd) })
	}
}

// respectPermissions keeps the thread from the files of the machine's root, as an ordinary user's server is kept.
func respectPermissions() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var capabilities [2]unix.CapUserData
	if err := unix.Capget(&header, &capabilities[0]); err != nil {
		return err
	}
	capabilities[0].Effective &^= 1 << unix.CAP_DAC_OVERRIDE
	return unix.Capset(&header, &capabilities[0])
}
