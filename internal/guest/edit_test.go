package guest

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

func TestAnEditKeepsAttributes(t *testing.T) {
	name, want := filepath.Join(t.TempDir(), "file"), map[string]string{"origin": "upload", "empty": ""}
	_, err := writeFile(name, &guestapi.Write{Attributes: want}, strings.NewReader("before"))
	if errors.Is(err, unix.ENOTSUP) {
		t.Skip("the temporary folder has no extended attributes")
	} else if err != nil {
		t.Fatal(err)
	}
	edit := &guestapi.Edit{Replacement: guestapi.Replacement{Old: "before", New: "after"}}
	if _, err := editFile(name, edit); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, attributesOf(name, unix.Listxattr, unix.Getxattr)); diff != "" {
		t.Errorf("attributes (-want +got):\n%s", diff)
	}
}
