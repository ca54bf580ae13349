package trees

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func init() {
	_ = flag.Set("rapid.seed", "1") // -rapid.seed=0 draws a new one
	_ = flag.Set("rapid.checks", "60")
}

// A history is a tree that is changed at random, and its snapshots.
type history struct {
	*rapid.T
	Shape
	home  string
	names int
	// tree is what is changed, and scanned is that or its upper layer. origin is what lies beneath that.
	tree, scanned string
	origin        []string
	index         *Index
	last          []string
	snapshots     []taken
}

type taken struct {
	layers  []string
	content map[string]string
}

func newHistory(t *rapid.T, parent string, shape Shape) *history {
	home, err := os.MkdirTemp(parent, "")
	h := &history{T: t, Shape: shape, home: home}
	h.check(err)
	t.Cleanup(func() { h.check(os.RemoveAll(home)) })
	return h
}

func (h *history) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *history) newPath() string {
	h.names++
	return filepath.Join(h.home, fmt.Sprint(h.names))
}

func (h *history) newFolder() string {
	name := h.newPath()
	h.check(os.Mkdir(name, 0o755))
	return name
}

// change makes some changes, of which many fail, among so few names that they meet.
func (h *history) change(top string) {
	paths := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3), func(names []string) string {
		return top + "/" + strings.Join(names, "/")
	})
	for range rapid.IntRange(1, 12).Draw(h.T, "changes") {
		name := paths.Draw(h.T, "path")
		switch rapid.IntRange(0, 9).Draw(h.T, "kind") {
		case 0, 1:
			_ = os.MkdirAll(name, 0o755)
		case 2, 3:
			h.names++
			_ = os.MkdirAll(filepath.Dir(name), 0o755)
			_ = os.WriteFile(name, []byte{byte(h.names)}, 0o644)
			_ = unix.UtimesNano(name, make([]unix.Timespec, 2)) // so that neither size nor time tells
		case 4:
			_ = os.RemoveAll(name)
		case 5, 6:
			_ = unix.Rename(name, paths.Draw(h.T, "to"))
		case 7:
			_ = os.Link(name, paths.Draw(h.T, "to"))
		case 8:
			_ = os.Symlink("missing/file", name)
		case 9:
			_ = os.Chmod(name, 0o750)
			_ = unix.Lsetxattr(name, "user.note", []byte("set"), 0)
		}
	}
}

// contentOf describes each entry of a tree. With links, a file says which was the first of its names.
func (h *history) contentOf(top string, withLinks bool) map[string]string {
	content, first := map[string]string{}, map[uint64]string{}
	h.check(filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == top {
			return err
		}
		name := strings.TrimPrefix(path, top+"/")
		data, _ := os.ReadFile(path)
		note, _ := unix.Lgetxattr(path, "user.note", nil)
		content[name] = fmt.Sprintf("%v [%x] %d %d", info.Mode(), data, max(note, 0), info.ModTime().UnixNano())
		if stat, _ := info.Sys().(*syscall.Stat_t); withLinks {
			if first[stat.Ino] == "" {
				first[stat.Ino] = name
			}
			content[name] += first[stat.Ino]
		}
		return nil
	}))
	return content
}

func (h *history) same(what string, got, want map[string]string) {
	h.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		h.Fatalf("%s differs (-want +got):\n%s", what, diff)
	}
}

func (h *history) scan() *Index {
	top, err := os.Open(h.scanned)
	h.check(err)
	defer top.Close()
	index, err := h.Scan(context.Background(), top)
	h.check(err)
	return index
}

// snapshot writes a layer, merges some of the top ones, and returns those that have the tree.
func (h *history) snapshot() []string {
	index := h.scan()
	var delta *Delta
	if h.index != nil {
		delta = h.Since(h.index, index)
	}
	if delta == nil {
		delta, h.last = h.Whole(index), h.origin
	}
	top, err := os.Open(h.scanned)
	h.check(err)
	defer top.Close()
	layers := append([]string{h.newPath()}, h.last...)
	h.check(delta.Write(context.Background(), top, layers[0]))
	if count := rapid.IntRange(1, max(len(layers)-1, 1)).Draw(h.T, "merged"); count > 1 {
		merged := h.newPath()
		h.check(Stack{Shape: h.Shape, Layers: layers}.Merge(context.Background(), count, merged))
		h.check(os.RemoveAll(layers[0]))
		layers = append([]string{merged}, layers[count:]...)
	}
	h.index, h.last = index, layers
	h.snapshots = append(h.snapshots, taken{layers, h.contentOf(h.tree, !h.Upper)})
	return layers
}

type changedPaths struct{ paths *[]string }

func (c changedPaths) Enter(string, func(string) *Version) Visitor { return c }

func (c changedPaths) Changed(name string, _, _ *Version) error {
	*c.paths = append(*c.paths, name)
	return nil
}

// compareWithAny checks that a comparison of the newest snapshot names just the files that differ.
func (h *history) compareWithAny() {
	old := h.snapshots[rapid.IntRange(0, len(h.snapshots)-1).Draw(h.T, "compared")]
	now := h.snapshots[len(h.snapshots)-1]
	var got, want []string
	err := Stack{Shape: h.Shape, Layers: now.layers}.Compare(context.Background(), Stack{Shape: h.Shape, Layers: old.layers}, changedPaths{&got})
	h.check(err)
	modeAndData := func(description string) string {
		if before, _, _ := strings.Cut(description, "]"); !strings.HasPrefix(before, "d") {
			return before
		}
		return ""
	}
	all := maps.Clone(old.content)
	maps.Copy(all, now.content)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if modeAndData(old.content[name]) != modeAndData(now.content[name]) {
			want = append(want, name)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		h.Fatalf("the comparison names %q, and not %q", got, want)
	}
}

func TestAFolderIsRestoredToAnyOfItsSnapshots(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t, parent, Shape{Overlay: UserOverlay, Owner: ids.Plain})
		h.tree = h.newFolder()
		h.scanned = h.tree
		for range rapid.IntRange(1, 6).Draw(t, "steps") {
			h.change(h.tree)
			present := h.snapshot()
			h.compareWithAny()
			if rapid.Bool().Draw(t, "restores") {
				to := h.snapshots[rapid.IntRange(0, len(h.snapshots)-1).Draw(t, "target")]
				for range 2 { // as after a crash
					_, err := Stack{Shape: h.Shape, Layers: to.layers}.Restore(t.Context(), Stack{Shape: h.Shape, Layers: present}, h.tree, nil)
					h.check(err)
					h.same("the restored folder", h.contentOf(h.tree, true), to.content)
				}
				h.index, h.last = h.scan(), to.layers
			}
		}
	})
}

// mount mounts layers at a new folder, beneath a new upper one.
func (h *history) mount(layers []string) (tree, upper string) {
	tree, upper = h.newFolder(), h.newFolder()
	renaming := map[Overlay]string{RootOverlay: "redirect_dir=on", UserOverlay: "userxattr"}[h.Overlay]
	h.check(unix.Mount("overlay", tree, "overlay", 0, fmt.Sprintf(
		"lowerdir=%s,upperdir=%s,workdir=%s,index=off,metacopy=off,volatile,%s",
		strings.Join(layers, ":"), upper, h.newFolder(), renaming)))
	h.Cleanup(func() { h.check(unix.Unmount(tree, 0)) })
	return tree, upper
}

func TestTheKernelShowsASnapshotAsItsSandboxWas(t *testing.T) {
	testenv.NeedRoot(t)
	parent := t.TempDir()
	runtime.LockOSThread() // for good, so that the namespace ends with the test
	testenv.Check(t, unix.Unshare(unix.CLONE_NEWNS))
	testenv.Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	rapid.Check(t, func(t *rapid.T) {
		overlay := rapid.SampledFrom([]Overlay{RootOverlay, UserOverlay}).Draw(t, "overlay")
		h := newHistory(t, parent, Shape{Overlay: overlay, Upper: true, Owner: ids.Plain})
		h.origin = []string{h.newFolder()}
		h.change(h.origin[0])
		h.tree, h.scanned = h.mount(h.origin)
		for range rapid.IntRange(1, 6).Draw(t, "steps") {
			h.change(h.tree)
			started, upper := h.mount(h.snapshot())
			h.same("a start from the snapshot", h.contentOf(started, false), h.contentOf(h.tree, false))
			h.compareWithAny()
			if rapid.Bool().Draw(t, "goesOnThere") {
				h.tree, h.scanned, h.origin, h.index = started, upper, h.last, nil
			}
		}
	})
}
