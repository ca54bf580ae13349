package server

import (
	"os/exec"
	"testing"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestOnlyAStaticProgramPassesForImages(t *testing.T) {
	testenv.NeedPrograms(t, "bash", "busybox", "ldd")
	var d doctor
	d.Space.Mode = ids.Root
	for _, name := range []string{"bash", "busybox"} { // the tests' busybox is static
		program, _ := exec.LookPath(name)
		want := Passed
		if exec.Command("ldd", program).Run() == nil {
			want = Limited
		}
		if got := d.images(program); got.Verdict != want {
			t.Errorf("%s: got %+v, want %s", program, got, want)
		}
	}
}
