package internal_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// macOSMayImport is all of Sublet that the CLI has where it is only a client.
var macOSMayImport = []string{
	"cmd", "api", "client", "internal/cli", "internal/state", "internal/duplex", "internal/text", "internal/archive",
	"internal/gitsafe", "internal/mcpclient", "internal/dockerfile",
}

func TestMacOSGetsNoPartOfTheServer(t *testing.T) {
	testenv.NeedPrograms(t, "go")
	list := exec.Command("go", "list", "-deps", "../cmd/sublet")
	list.Env, list.Stderr = append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0"), os.Stderr
	packages, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for imported := range strings.FieldsSeq(string(packages)) {
		if name, ours := strings.CutPrefix(imported, module); ours && !within(name, macOSMayImport...) {
			t.Errorf("the CLI for macOS has %s; import the server only from files for Linux", name)
		}
	}
}
