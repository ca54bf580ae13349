package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func openRoot(t *testing.T, folder string) *os.Root {
	t.Helper()
	root, err := os.OpenRoot(folder)
	must(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

// snapshot describes each thing in a folder: its mode, and its content or target.
func snapshot(t *testing.T, root *os.Root) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := root.Lstat(name)
		must(t, err)
		content, _ := root.Readlink(name)
		if info.Mode().IsRegular() {
			data, err := root.ReadFile(name)
			must(t, err)
			content = string(data)
		}
		found[name] = strings.TrimSpace(fmt.Sprint(info.Mode(), " ", content))
		return nil
	}))
	return found
}

func wantFiles(t *testing.T, root *os.Root, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, snapshot(t, root)); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}

func file(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: 3}
}

func folder(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o777}
}

func link(kind byte, name, target string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: target}
}

// archiveOf returns an archive in which every file says "new".
func archiveOf(t *testing.T, entries ...tar.Header) *bytes.Buffer {
	t.Helper()
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, entry := range entries {
		must(t, w.WriteHeader(&entry))
		_, err := w.Write([]byte("new")[:entry.Size])
		must(t, err)
	}
	must(t, w.Close())
	return &packed
}

func TestRoundTrip(t *testing.T) {
	from, to := openRoot(t, t.TempDir()), openRoot(t, t.TempDir())
	long, then := "src/"+strings.Repeat("é", 120), time.Date(2020, 1, 2, 3, 4, 5, 999_000_000, time.UTC)
	must(t, from.MkdirAll("src/empty", 0o700), from.WriteFile(long, []byte("a\x00\xffb"), 0o600), from.WriteFile("line\nbreak", nil, 0o600),
		from.WriteFile("run", []byte("exit"), 0o700), from.Symlink("run", "near"), from.Symlink("/no/such/file", "far"),
		from.Chtimes("run", then, then), from.Chtimes("src", then, then))
	want := snapshot(t, from)
	must(t, from.Chmod("run", 0o700|fs.ModeSetuid), syscall.Mkfifo(from.Name()+"/fifo", 0o600)) // neither is copied

	var packed bytes.Buffer
	must(t, PackFolder(&packed, from))
	if first, err := tar.NewReader(bytes.NewReader(packed.Bytes())).Next(); err != nil || first.Name != Self {
		t.Errorf("the first entry is %+v, with the error %v", first, err)
	}
	totals, err := Unpack(&packed, to)
	if err != nil || totals != (Totals{Entries: 7, Bytes: 8}) {
		t.Errorf("got %+v and %v", totals, err)
	}
	wantFiles(t, to, want)
	for _, name := range []string{"run", "src"} {
		info, err := to.Stat(name)
		must(t, err)
		if !info.ModTime().Equal(then) {
			t.Errorf("%s has the time %v, want %v", name, info.ModTime(), then)
		}
	}
}

func TestUnpackAddsAndReplaces(t *testing.T) {
	root := openRoot(t, t.TempDir())
	must(t, root.WriteFile("kept", []byte("old"), 0o600), root.WriteFile("replaced", []byte("old"), 0o600), root.Symlink("kept", "link"))
	setID := file("set-id")
	setID.Mode = 0o6755
	_, err := Unpack(archiveOf(t, file("replaced"), file("link"), file("/absolute"), setID, link(tar.TypeLink, "hard", "replaced"),
		link(tar.TypeLink, "hard", "replaced"), tar.Header{Typeflag: tar.TypeChar, Name: "device"}, tar.Header{Typeflag: tar.TypeFifo, Name: "fifo"}), root)
	must(t, err)
	const written = "-rw-r--r-- new"
	wantFiles(t, root, map[string]string{
		"kept": "-rw------- old", "replaced": written, "link": written, "absolute": written, "hard": written, "set-id": "-rwxr-xr-x new",
	})
}

func TestBrokenArchivesReplaceNothing(t *testing.T) {
	whole := archiveOf(t, file("name")).Bytes()
	gone := openRoot(t, t.TempDir())
	gone.Close()
	var abandoned bytes.Buffer
	if PackFolder(&abandoned, gone) == nil {
		t.Fatal("a closed folder was packed")
	}
	for name, content := range map[string][]byte{
		"not an archive":          bytes.Repeat([]byte("text"), 500),
		"cut in a header":         whole[:100],
		"cut in a file":           whole[:513],
		"abandoned by its sender": abandoned.Bytes(),
	} {
		t.Run(name, func(t *testing.T) {
			root := openRoot(t, t.TempDir())
			must(t, root.WriteFile("name", []byte("old"), 0o600))
			if _, err := Unpack(bytes.NewReader(content), root); !errors.Is(err, ErrInvalid) {
				t.Errorf("got %v, want ErrInvalid", err)
			}
			wantFiles(t, root, map[string]string{"name": "-rw------- old"})
		})
	}
}
