package archive

import (
	"archive/tar"
	"bytes"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Every name and link here aims at a folder beside the destination, within the test's own.
func TestNothingLeadsOutside(t *testing.T) {
	const soft, hard = tar.TypeSymlink, tar.TypeLink
	parent := openRoot(t, t.TempDir())
	absolute := filepath.Join(parent.Name(), "outside")
	must(t, parent.Mkdir("outside", 0o700), parent.WriteFile("outside/file", []byte("private"), 0o600))
	outside := snapshot(t, parent)
	for _, c := range []struct {
		name    string
		entries []tar.Header
		refused bool
	}{
		{"file above", []tar.Header{file("../outside/file")}, true},
		{"file above, by a detour", []tar.Header{file("a/../../outside/file")}, true},
		{"folder above", []tar.Header{folder("../outside/")}, true},
		{"the parent itself", []tar.Header{folder("../")}, true},
		{"absolute name", []tar.Header{file(absolute + "/file")}, false},
		{"file through a relative link", []tar.Header{link(soft, "l", "../outside"), file("l/file")}, true},
		{"file through an absolute link", []tar.Header{link(soft, "l", absolute), file("l/file")}, true},
		{"file through two links", []tar.Header{link(soft, "a", "."), link(soft, "b", "a/.."), file("b/outside/file")}, true},
		{"folder through a link", []tar.Header{link(soft, "l", absolute), folder("l/new/")}, true},
		{"folder onto a link", []tar.Header{link(soft, "l", absolute), folder("l/")}, true},
		{"link onto a folder", []tar.Header{folder("l/"), link(soft, "l", absolute)}, true},
		{"link turned before folders get their modes", []tar.Header{folder("d/"), link(soft, "l", "d"), folder("l/"), link(soft, "l", absolute)}, true},
		{"file onto a link", []tar.Header{link(soft, "l", absolute+"/file"), file("l")}, false},
		{"hard link above", []tar.Header{link(hard, "l", "../outside/file")}, true},
		{"absolute hard link", []tar.Header{link(hard, "l", absolute+"/file")}, true},
		{"hard link through a link", []tar.Header{link(soft, "l", absolute), link(hard, "h", "l/file")}, true},
		{"hard link to a link", []tar.Header{link(soft, "l", absolute+"/file"), link(hard, "h", "l")}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			must(t, parent.RemoveAll("inside"), parent.Mkdir("inside", 0o700))
			inside := openRoot(t, filepath.Join(parent.Name(), "inside"))
			if _, err := Unpack(archiveOf(t, c.entries...), inside); (err != nil) != c.refused {
				t.Errorf("got %v, want refused: %v", err, c.refused)
			}
			got := snapshot(t, parent)
			maps.DeleteFunc(got, func(name, _ string) bool { return strings.HasPrefix(name, "inside") })
			if diff := cmp.Diff(outside, got); diff != "" {
				t.Errorf("files outside (-want +got):\n%s", diff)
			}
			var packed bytes.Buffer
			must(t, PackFolder(&packed, inside))
			if strings.Contains(packed.String(), "private\x00") {
				t.Error("packing the folder again read a file outside it")
			}
		})
	}
}
