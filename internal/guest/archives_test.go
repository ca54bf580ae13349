package guest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestUnpackingMakesNoFolderByWayOfProc(t *testing.T) {
	name := filepath.Join(t.TempDir(), "new")
	if _, err := unpack(strings.NewReader(""), "/proc/self/root"+name); !errors.Is(err, unix.ELOOP) {
		t.Errorf("unpacking gave %v, want ELOOP", err)
	}
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the refused folder was made (%v)", err)
	}
}
