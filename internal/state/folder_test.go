package state

import (
	"errors"
	"io/fs"
	"os"
	"testing"
)

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return info.Mode() &^ fs.ModeDir
}

func TestTokenFileAsAnEditorSavesIt(t *testing.T) {
	f := Folder(t.TempDir())
	if _, err := f.Token("p"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no file: got %v", err)
	}
	for _, content := range []string{"sbl_1", "sbl_1\n", "sbl_1\r\n", "\uFEFFsbl_1\r\n", "\n\n \tsbl_1 \n\n", "\uFEFF\r\nsbl_1\r\n\r\n"} {
		if err := os.WriteFile(f.TokenFile("p"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := f.Token("p"); got != "sbl_1" || err != nil {
			t.Errorf("%q: got %q and %v", content, got, err)
		}
	}
}

func TestWrittenTokenIsPrivate(t *testing.T) {
	f := Folder(t.TempDir())
	if err := errors.Join(os.WriteFile(f.TokenFile("p"), []byte("an older, longer one"), 0o644), f.WriteToken("p", "sbl_1")); err != nil {
		t.Fatal(err)
	}
	got, err := f.Token("p")
	files, _ := os.ReadDir(string(f))
	if mode := modeOf(t, f.TokenFile("p")); got != "sbl_1" || err != nil || mode != 0o600 || len(files) != 1 {
		t.Errorf("got %q and %v, with the mode %v, among %v", got, err, mode, files)
	}
}

func TestFolderIsForItsOwnerAlone(t *testing.T) {
	const shared = 0o777 | fs.ModeSticky
	for before, want := range map[fs.FileMode]fs.FileMode{0: 0o700, 0o755: 0o700, shared: shared} {
		f := Folder(t.TempDir() + "/state")
		if before != 0 {
			if err := errors.Join(os.Mkdir(string(f), 0o700), os.Chmod(string(f), before)); err != nil {
				t.Fatal(err)
			}
		}
		err := f.Create()
		if got := modeOf(t, string(f)); got != want || (err != nil) != (before == shared) {
			t.Errorf("from %v: got %v and %v, want %v", before, got, err, want)
		}
	}
}

func TestDeadServersAnnouncementIsIgnored(t *testing.T) {
	f := Folder(t.TempDir())
	lock, err := f.Lock()
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(f.Announce("http://sublet.invalid"), lock.Close()); err != nil {
		t.Fatal(err)
	}
	if url, running, err := f.Server(); url != "" || running || err != nil {
		t.Errorf("got %q, %v and %v", url, running, err)
	}
}
