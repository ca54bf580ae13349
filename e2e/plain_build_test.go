package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestPlainGoBuildIsItsOwnGuest(t *testing.T) {
	if *prebuilt != "" {
		t.Skip("it needs Go")
	}
	onlyBubblewrap(t, "the suite's default is linked into its own build, and not into a plain one")
	t.Parallel()
	const notice = "no embedded guest"
	s := newServer(t, asRoot, "--toolchains")
	if report := finish(t, s.cli("doctor")).stdout; strings.Contains(report, notice) {
		t.Errorf("scripts/build has embedded no guest:\n%s", report)
	}

	plain := must(build("sublet-plain", "../cmd/sublet"))(t)
	s.prepare = func(c *exec.Cmd) {
		if c.Path == binary {
			c.Path = plain
		}
		c.Args[slices.Index(c.Args, binary)] = plain
	}
	contains(t, finish(t, s.cli("doctor")).stdout, "ok       sandbox", notice)
	s.start(t)
	equal(t, "output", s.job(t, command("whoami; sudo whoami")).Output, "user\nroot\n")
	testenv.NeedPrograms(t, "node")
	equal(t, "a cell", s.rent(t, api.CreateSandboxRequest{}).value(t, api.TypeScript, "1 as number"), "1")
	l := s.access(t, api.SSHAccessRequest{})
	contains(t, l.local(t, "echo pwd | sftp -F config -b - box"), "/work")
}
