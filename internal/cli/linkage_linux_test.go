package cli

import (
	"os/exec"
	"testing"

	"github.com/sublet-sh/sublet/internal/server"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestOnlyAStaticProgramPassesForImages(t *testing.T) {
	testenv.NeedPrograms(t, "bash", "busybox", "ldd")
	for _, name := range []string{"bash", "busybox"} { // the tests' busybox is static
		program, _ := exec.LookPath(name)
		want := server.Passed
		if exec.Command("ldd", program).Run() == nil {
			want = server.Limited
		}
		findings := []server.Finding{{Check: "images", Verdict: server.Passed}}
		if checkLinkage(findings, program); findings[0].Verdict != want {
			t.Errorf("%s: got %+v, want %s", program, findings[0], want)
		}
	}
}
