package draft

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// space is nil if an ordinary user can make no user namespace.
var space *ids.Space

func TestMain(m *testing.M) {
	if entered, err := ids.Enter(ids.DefaultFirst); err == nil {
		space = &entered
	}
	_ = flag.Set("rapid.seed", "1") // -rapid.seed=0 draws a new one
	_ = flag.Set("rapid.checks", "50")
	// So that a few files are borrowed.
	mostCopied, mostFollowed = size{2, 1 << 20}, size{2, 1 << 20}
	m.Run()
}

// A world is a folder and a state folder.
type world struct {
	t      tester
	top    string
	folder string
	drafts *Store
	opened []*Draft
}

func newWorld(t tester, parent string) *world {
	top, err := os.MkdirTemp(parent, "")
	w := &world{t: t, top: top, folder: top + "/folder", drafts: &Store{State: state.Folder(top + "/state")}}
	w.check(err)
	w.drafts.Rootless = space.Rootless()
	w.check(os.MkdirAll(w.drafts.State.Path(state.Trash), 0o700))
	w.check(os.Mkdir(w.folder, 0o755))
	return w
}

// worldParent does not mind files that are still being deleted in the background at the end.
func worldParent(t *testing.T) string {
	testenv.NeedPrograms(t, "git")
	testenv.Need(t, space != nil, "user namespaces")
	parent, err := os.MkdirTemp("", "drafts-")
	testenv.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(parent) })
	return parent
}

func (w *world) close() {
	for _, d := range w.opened {
		d.Close()
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) user() api.GitUser {
	return api.GitUser{GitEnv: map[string]string{"HOME": w.top, "GIT_CONFIG_NOSYSTEM": "1"}}
}

func (w *world) sh(in, script string) {
	w.t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = in
	command.Env = []string{
		"HOME=" + w.top, "PATH=" + os.Getenv("PATH"),
		"GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@world.test", "GIT_COMMITTER_NAME=A",
		"GIT_COMMITTER_EMAIL=a@world.test",
	}
	output, err := command.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v: %s", script, err, output)
	}
}

func (w *world) draft(frozen bool) *Draft {
	w.t.Helper()
	name := fmt.Sprint("d", len(w.opened))
	id := Identity{ID: name, Name: name, MaxBytes: func() int64 { return 1 << 30 }}
	home := w.drafts.State.Path(name)
	w.check(w.drafts.Create(w.t.Context(), home, id, Options{Folder: w.folder, GitUser: w.user(), Frozen: frozen}))
	d, err := w.drafts.Open(home, id)
	w.check(err)
	w.opened = append(w.opened, d)
	return d
}

// inside calls f with the path of the draft as a sandbox has it.
func (w *world) inside(d *Draft, f func(top string)) {
	w.t.Helper()
	mount, err := d.Mount(w.t.Context(), true, false)
	w.check(err)
	defer mount.Close()
	if mount.Detached == nil {
		f(d.Files())
	} else {
		f(descriptorPath(mount.Detached))
	}
}

func (w *world) apply(d *Draft) api.Applied {
	w.t.Helper()
	applied, err := d.Apply(w.t.Context(), ApplyOptions{Ignored: true})
	w.check(err)
	return applied
}

// contents describes every path below a folder, apart from .git.
func (w *world) contents(top string) map[string]string {
	w.t.Helper()
	all := map[string]string{}
	top += "/"
	w.check(filepath.WalkDir(top, func(name string, found fs.DirEntry, err error) error {
		if err != nil || name == top {
			return err
		}
		if found.Name() == ".git" {
			return fs.SkipDir
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		content, _ := os.Readlink(name)
		if info.Mode().IsRegular() {
			read, _ := os.ReadFile(name)
			content = string(read)
		}
		all[strings.TrimPrefix(name, top)] = info.Mode().String() + " " + content
		return nil
	}))
	return all
}

func (w *world) same(what string, got, want map[string]string) {
	w.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// An edit is one thing that a command might do to a tree. It does nothing where it does not fit.
type edit struct {
	Verb, Path, Other string
	Number            int
}

var (
	// Those in "out" and "node_modules", and the *.o, are ignored.
	somePath = rapid.Custom(func(t *rapid.T) string {
		part := rapid.SampledFrom([]string{"a", "a", "b", "out", "node_modules", "c.o", "odd \xff\n"})
		return filepath.Join(rapid.SliceOfN(part, 1, 3).Draw(t, "parts")...)
	})
	someEdit = rapid.Custom(func(t *rapid.T) edit {
		verbs := []string{"write", "write", "write", "line", "line", "binary", "remove", "rename", "chmod", "link",
			"folder"}
		return edit{
			rapid.SampledFrom(verbs).Draw(t, "verb"), somePath.Draw(t, "path"), somePath.Draw(t, "other"),
			rapid.IntRange(0, 19).Draw(t, "number"),
		}
	})
)

func edits(t *rapid.T, label string, least, most int) []edit {
	return rapid.SliceOfN(someEdit, least, most).Draw(t, label)
}

func makeEdits(top, mark string, all []edit) {
	for i, e := range all {
		e.make(top, fmt.Sprint(mark, i))
	}
}

func (e edit) make(top, mark string) {
	name := filepath.Join(top, e.Path)
	clearWay := func(path string) {
		for above := range upwards(filepath.Dir(path)) {
			if info, err := os.Lstat(filepath.Join(top, above)); err == nil && !info.IsDir() {
				_ = os.Remove(filepath.Join(top, above))
			}
		}
		_ = os.MkdirAll(filepath.Dir(filepath.Join(top, path)), 0o755)
		_ = os.RemoveAll(filepath.Join(top, path))
	}
	info, err := os.Lstat(name)
	switch e.Verb {
	case "write":
		clearWay(e.Path)
		var lines strings.Builder
		for i := range 20 {
			fmt.Fprintln(&lines, "line", i, "of", mark)
		}
		_ = os.WriteFile(name, []byte(lines.String()), 0o644)
	case "binary":
		clearWay(e.Path)
		_ = os.WriteFile(name, []byte("\x00"+mark), 0o644)
	case "link":
		clearWay(e.Path)
		_ = os.Symlink("/nowhere/"+mark, name)
	case "folder":
		clearWay(e.Path)
		_ = os.Mkdir(name, 0o755)
	case "remove":
		_ = os.RemoveAll(name)
	case "rename":
		if err == nil && !within(e.Path, e.Other) && !within(e.Other, e.Path) {
			clearWay(e.Other)
			// An ordinary user's overlay has mv copy a folder. The path of a descriptor is this process's alone.
			mv := exec.Command("mv", "--", e.Path, e.Other)
			mv.Dir = strings.Replace(top, "/self/", fmt.Sprint("/", os.Getpid(), "/"), 1)
			_ = mv.Run()
		}
	case "chmod":
		if err == nil && info.Mode().Type() != fs.ModeSymlink {
			_ = os.Chmod(name, []fs.FileMode{0o700, 0o755, 0o750}[e.Number%3])
		}
	case "line":
		if content, err := os.ReadFile(name); err == nil {
			lines := strings.Split(string(content), "\n")
			lines[e.Number%len(lines)] = "edited by " + mark
			_ = os.WriteFile(name, []byte(strings.Join(lines, "\n")), 0)
		}
	}
}

// populate gives the folder files, and perhaps a repository with some of them uncommitted.
func (w *world) populate(t *rapid.T) {
	w.check(os.WriteFile(w.folder+"/.gitignore", []byte("out/\nnode_modules/\n*.o\n"), 0o644))
	makeEdits(w.folder, "first", edits(t, "first", 5, 25))
	if rapid.Bool().Draw(t, "isRepository") {
		w.sh(w.folder, "git init -q --template=; git add -A; git commit -qm first")
		makeEdits(w.folder, "uncommitted", edits(t, "uncommitted", 0, 3))
	}
}

// A tester is what [testing.T] and rapid's T have in common.
type tester interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
	Context() context.Context
}
