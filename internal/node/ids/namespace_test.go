package ids

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestNamespaceHasItsMappingAndLeavesNoProcess(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "nsenter")
	mapping := Range{first: 0x6000_0000}.Mapping()
	var makers errgroup.Group
	for range 200 {
		makers.Go(func() error {
			namespace, err := NewUserNamespace(mapping, mapping)
			if err != nil {
				return err
			}
			return namespace.Close()
		})
	}
	if err := makers.Wait(); err != nil {
		t.Fatal(err)
	}
	if _, err := NewUserNamespace([]syscall.SysProcIDMap{{}}, mapping); err == nil {
		t.Error("a mapping of no ids was accepted")
	}
	if pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
		t.Errorf("a child is left: %d, %v", pid, err)
	}

	namespace, err := NewUserNamespace(mapping, mapping)
	if err != nil {
		t.Fatal(err)
	}
	defer namespace.Close()
	read := exec.Command("nsenter", "--user=/proc/self/fd/3", "cat", "/proc/self/uid_map", "/proc/self/gid_map")
	read.ExtraFiles = []*os.File{namespace}
	output, err := read.CombinedOutput()
	if got := strings.Join(strings.Fields(string(output)), " "); got != "0 1610612736 65536 0 1610612736 65536" {
		t.Errorf("the mappings are %q, with the error %v", got, err)
	}
}
