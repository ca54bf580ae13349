package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestCrashDuringALaunchLeavesNoProcess(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		// This bubblewrap is held up for as long as a file exists. A launch covers /tmp, so neither can be there.
		folder := must(os.MkdirTemp("/var/tmp", "sublet-e2e-"))(t)
		t.Cleanup(func() { removeAll(folder) })
		check(t, os.Chmod(folder, 0o755))
		hold := filepath.Join(folder, "hold")
		script := fmt.Sprintf("#!/bin/sh\nwhile [ -e %s ]; do /bin/sleep 0.01; done\nexec %s \"$@\"\n",
			hold, must(exec.LookPath("bwrap"))(t))
		check(t, os.WriteFile(filepath.Join(folder, "bwrap"), []byte(script), 0o755))
		s := newServer(t, m, "--spares", "0")
		s.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, "PATH="+folder+":"+os.Getenv("PATH")) }
		s.start(t)
		s.settled(t, 0)

		check(t, os.WriteFile(hold, nil, 0o644))
		go func() { _, _ = s.CreateSandbox(t.Context(), api.CreateSandboxRequest{}) }() // which the crash cuts off
		eventually(t, "bubblewrap has been started", func() bool { return len(s.processes()) > 0 })
		s.stop(t, syscall.SIGKILL)
		check(t, os.Remove(hold))
		eventually(t, "its processes are gone", func() bool { return len(s.processes()) == 0 })
		s.start(t)
		equal(t, "the cgroups left", s.settled(t, 0).Cgroups, 0)
	})
}
