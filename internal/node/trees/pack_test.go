package trees

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// A boundedArchive fails where a packer would write the zeros of a hole. It calls onWrite, if set, before each write.
type boundedArchive struct {
	content []byte
	onWrite func(p []byte)
}

func (a *boundedArchive) Write(p []byte) (int, error) {
	if len(a.content) > 256<<20 {
		return 0, errors.New("the archive is too large")
	}
	if a.onWrite != nil {
		a.onWrite(p)
	}
	a.content = append(a.content, p...)
	return len(p), nil
}

func (a *boundedArchive) pack(t *testing.T, folder string) {
	t.Helper()
	top, err := os.Open(folder)
	testenv.Check(t, err)
	defer top.Close()
	packer := NewPacker(a)
	testenv.Check(t, packer.AddTree(t.Context(), "tree", "note", top, Layout{}))
	testenv.Check(t, packer.Close())
}

func unpackAll(t *testing.T, archive []byte, folder string) error {
	t.Helper()
	root, err := os.OpenRoot(folder)
	testenv.Check(t, err)
	defer root.Close()
	unpacker := NewUnpacker(bytes.NewReader(archive), root)
	if _, _, err := unpacker.Next(); err != nil {
		return err
	}
	if _, err := unpacker.Tree(t.Context(), Layout{}); err != nil {
		return err
	}
	if _, _, err := unpacker.Next(); !errors.Is(err, io.EOF) {
		return errors.Join(errMisplaced, err)
	}
	return nil
}

func TestHolesAndAttributesComeBackThroughTheUnpackerAndGNUTar(t *testing.T) {
	testenv.NeedPrograms(t, "tar")
	// Its list of extents is longer than the megabyte that package tar would take.
	const name, attribute, size, extents = "GNU_sparse.\xff", "user.a=%3D", 1 << 30, 36_000
	source := t.TempDir()
	original, err := os.Create(filepath.Join(source, name))
	testenv.Check(t, err)
	defer original.Close()
	for i := range int64(extents) {
		_, err := original.WriteAt([]byte{byte(i) | 1}, 8192+i*16384)
		testenv.Check(t, err)
	}
	testenv.Check(t, original.Truncate(size))
	testenv.Check(t, unix.Fsetxattr(int(original.Fd()), attribute, []byte("\x00\n"), 0))
	var archive boundedArchive
	archive.pack(t, source)

	ours, theirs := t.TempDir(), t.TempDir()
	testenv.Check(t, unpackAll(t, archive.content, ours))
	gnu := exec.Command("tar", "--xattrs", "-xC", theirs)
	gnu.Stdin = bytes.NewReader(archive.content)
	if output, err := gnu.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, folder := range []string{ours, theirs} {
		file, err := os.Open(filepath.Join(folder, "tree", name))
		testenv.Check(t, err)
		defer file.Close()
		stat, err := statOf(int(file.Fd()), "")
		testenv.Check(t, err)
		testenv.Equal(t, "the size", stat.Size, size)
		testenv.Equal(t, "it has holes", stat.Blocks*512 < size/4, true)
		same, err := haveSameData(original, file, size)
		testenv.Check(t, err)
		testenv.Equal(t, "the same data", same, true)
		attributes, err := attributesOf(int(file.Fd()), isData)
		testenv.Check(t, err)
		testenv.Equal(t, "the attribute", attributes[attribute], "\x00\n")
	}
}

func TestFilesThatChangeAsTheyArePackedFailNoArchive(t *testing.T) {
	source, target := t.TempDir(), t.TempDir()
	at := func(name string) string { return filepath.Join(source, name) }
	for _, name := range []string{"a-shrinks", "b-vanishes", "c-becomes-a-fifo", "d-stays"} {
		testenv.Check(t, os.WriteFile(at(name), []byte("content"), 0o600))
	}
	archive := boundedArchive{onWrite: func(p []byte) {
		if bytes.Contains(p, []byte("a-shrinks")) {
			testenv.Check(t, errors.Join(os.Truncate(at("a-shrinks"), 3), os.Remove(at("b-vanishes")),
				os.Remove(at("c-becomes-a-fifo")), unix.Mkfifo(at("c-becomes-a-fifo"), 0o600)))
		}
	}}
	archive.pack(t, source)
	testenv.Check(t, unpackAll(t, archive.content, target))
	names, err := namesIn(filepath.Join(target, "tree"))
	testenv.Check(t, err)
	testenv.Equal(t, "the names", strings.Join(names, " "), "a-shrinks c-becomes-a-fifo d-stays")
	for name, want := range map[string]string{"a-shrinks": "con\x00\x00\x00\x00", "d-stays": "content"} {
		content, err := os.ReadFile(filepath.Join(target, "tree", name))
		testenv.Check(t, err)
		testenv.Equal(t, name, string(content), want)
	}
}

func TestAFolderThatIsTooDeepFailsNoArchive(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	testenv.Check(t, os.WriteFile(filepath.Join(from, "shallow"), nil, 0o644))
	folder, err := os.OpenRoot(from)
	testenv.Check(t, err)
	for range maxArchivePath/250 + 10 {
		name := strings.Repeat("a", 250)
		testenv.Check(t, folder.Mkdir(name, 0o755))
		inner, err := folder.OpenRoot(name)
		testenv.Check(t, errors.Join(err, folder.Close()))
		folder = inner
	}
	defer folder.Close()
	var archive boundedArchive
	archive.pack(t, from)

	root, err := os.OpenRoot(to)
	testenv.Check(t, err)
	defer root.Close()
	unpacker := NewUnpacker(bytes.NewReader(archive.content), root)
	_, _, err = unpacker.Next()
	testenv.Check(t, err)
	found, err := unpacker.Tree(t.Context(), Layout{})
	_, statErr := root.Stat("tree/shallow")
	if err != nil || statErr != nil || !found.TooDeep {
		t.Errorf("unpacked with %+v, %v, %v", found, err, statErr)
	}
}

func TestUnpackerRefusesWhatNoPackerWrites(t *testing.T) {
	outside := t.TempDir()
	victim := filepath.Join(outside, "victim")
	testenv.Check(t, os.WriteFile(victim, []byte("kept"), 0o600))
	link := tar.Header{Typeflag: tar.TypeSymlink, Name: "tree/link", Linkname: outside}
	hardLink := func(to string) tar.Header { return tar.Header{Typeflag: tar.TypeLink, Name: "tree/x", Linkname: to} }
	for what, headers := range map[string][]tar.Header{
		"a name that leads up":       {{Name: "tree/../../x"}},
		"an absolute name":           {{Name: outside + "/x"}},
		"a file through a link":      {link, {Name: "tree/link/x"}},
		"a folder over a link":       {link, {Typeflag: tar.TypeDir, Name: "tree/link"}, {Name: "tree/link/x"}},
		"a file over a link":         {{Typeflag: tar.TypeSymlink, Name: "tree/x", Linkname: victim}, {Name: "tree/x"}},
		"a hard link to outside":     {hardLink(victim)},
		"a hard link through a link": {link, hardLink("tree/link/victim")},
		"a character device":         {{Typeflag: tar.TypeChar, Name: "tree/x", Devmajor: 1, Devminor: 3}},
		"a block device":             {{Typeflag: tar.TypeBlock, Name: "tree/x"}},
		"a mark in a plain tree": {
			{Typeflag: tar.TypeDir, Name: "tree/x", Mode: 0o700, PAXRecords: map[string]string{redirectRecord: "/"}},
		},
	} {
		var archive bytes.Buffer
		entries := tar.NewWriter(&archive)
		for _, header := range append([]tar.Header{{Typeflag: tar.TypeDir, Name: "tree/", Mode: 0o700}}, headers...) {
			testenv.Check(t, entries.WriteHeader(&header))
		}
		testenv.Check(t, entries.Close())
		testenv.Equal(t, what+" is refused", unpackAll(t, archive.Bytes(), t.TempDir()) != nil, true)
		names, _ := namesIn(outside)
		stat, _ := statOf(unix.AT_FDCWD, victim)
		testenv.Equal(t, "outside, after "+what, len(names) == 1 && stat.Nlink == 1 && stat.Size == 4, true)
	}
}

func TestDamagedListsOfExtentsAreRefused(t *testing.T) {
	header := &tar.Header{PAXRecords: map[string]string{sparsePrefix + "realsize": "100"}}
	for _, list := range []string{"", "-1\n", "1\n0\n101\n", "2\n5\n5\n0\n5\n", "2\n0\n5\n", "1\n0\n50\n"} {
		file, err := os.Create(filepath.Join(t.TempDir(), "file"))
		testenv.Check(t, err)
		content := append([]byte(list), make([]byte, tarBlockBytes-len(list)+10)...)
		err = writeContent(file, header, bytes.NewReader(content), nil)
		testenv.Equal(t, list, errors.Is(err, errBadExtents), true)
		file.Close()
	}
}
