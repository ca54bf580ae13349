package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func archiveOf(t *testing.T, manifest string, headers []tar.Header) *bytes.Buffer {
	t.Helper()
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	entries := tar.NewWriter(compressed)
	testenv.Check(t, entries.WriteHeader(&tar.Header{Name: manifestFile, Size: int64(len(manifest))}))
	_, err := entries.Write([]byte(manifest))
	for _, header := range headers {
		err = errors.Join(err, entries.WriteHeader(&header))
	}
	testenv.Check(t, errors.Join(err, entries.Close(), compressed.Close()))
	return &archive
}

func TestRestoreRefusesWhatNoBackupHasAndLeavesNothing(t *testing.T) {
	const first, second = `{"format": 1}`, `{"format": 2}`
	outside := t.TempDir()
	link := func(name string) tar.Header {
		return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: outside}
	}
	tree := func(name, note string) tar.Header {
		records := map[string]string{"comment": note}
		return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o700, PAXRecords: records}
	}
	for _, c := range []struct {
		manifest string
		headers  []tar.Header
		want     string
	}{
		{`{"format": 3}`, nil, "a newer Sublet"},
		{second, []tar.Header{{Name: "logs/job_1"}}, "not a whole archive"},
		{second, []tar.Header{{Name: "admin.token"}}, "no backup has"},
		{second, []tar.Header{{Name: "sandboxes/a/state.json"}}, "no backup has"},
		{second, []tar.Header{{Name: "logs/../../x"}}, "no backup has"},
		{second, []tar.Header{link("logs/job_1")}, "no backup has"},
		{second, []tar.Header{link(state.Database)}, "no backup has"},
		{second, []tar.Header{tree("workspaces/p", `{"kind": "workspace"}`)}, "no backup has"},
		{second, []tar.Header{tree("workspaces/p/w", `{"kind": "image"}`)}, "no backup has"},
		{second, []tar.Header{tree("workspaces/p/w", `{"kind": "workspace", "slot": -1}`)}, "no backup has"},
		{first, []tar.Header{{Name: state.Database}, link(state.Layers)}, "not a whole archive"},
		{first, []tar.Header{link(state.Database)}, "not a whole archive"},
	} {
		folder := state.Folder(t.TempDir())
		options := Options{Space: ids.Space{Mode: ids.Single}}
		_, err := Restore(t.Context(), folder, archiveOf(t, c.manifest, c.headers), options)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want %q", c.headers, err, c.want)
		}
		// The pattern is well formed.
		left, _ := filepath.Glob(folder.Path("*/*"))
		escaped, _ := filepath.Glob(outside + "/*")
		testenv.Equal(t, "what is left", strings.Join(append(left, escaped...), " "), "")
	}
}
