package image

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// WithRoot returns an image of a whole system that [Furnish] has made ready.
// Of the host image, it takes only Sublet's own files.
func (i *Image) WithRoot(name, id string, root Layer, env []string) *Image {
	derived := &Image{
		Name: name, Folder: i.Folder, Needs: []string{id}, WritableSystem: true,
		Sudo: i.Sudo, Env: map[string]string{"PATH": systemPath},
	}
	for _, variable := range env {
		if name, value, _ := strings.Cut(variable, "="); name != "" && !strings.Contains(variable, "\x00") {
			derived.Env[name] = value
		}
	}
	if i.Sudo && !slices.Contains(filepath.SplitList(derived.Env["PATH"]), filepath.Dir(sudoLink)) {
		derived.Env["PATH"] += ":" + filepath.Dir(guestapi.SudoPath)
	}
	derived.Trees = []Tree{scratchTree("/", 0, 0o755, root), i.ownTree()}
	for _, tree := range userTrees() {
		// Furnish has made sure that no link is on the way.
		if !disk.Empty(root.Path + tree.At) {
			tree.Layers = []Layer{{Path: root.Path + tree.At, Owned: root.Owned}}
		}
		derived.Trees = append(derived.Trees, tree)
	}
	sortTrees(derived.Trees)
	return derived
}

// WithSnapshots returns the image with copies of sandboxes' scratch areas on top, newest first.
// Their files have the given ids.
func (i *Image) WithSnapshots(id string, areas []string, owner ids.Range) *Image {
	derived := *i
	derived.Needs = append(slices.Clone(i.Needs), id)
	derived.Trees = slices.Clone(i.Trees)
	for n := range derived.Trees {
		tree := &derived.Trees[n]
		for _, area := range slices.Backward(areas) {
			folder := filepath.Join(area, tree.Scratch)
			info, err := os.Lstat(folder)
			if tree.Scratch == "" || err != nil || !info.IsDir() {
				continue
			}
			if stat, ok := info.Sys().(*syscall.Stat_t); ok {
				tree.Owner = owner.Inside(int(stat.Uid), tree.Owner)
				tree.Mode = info.Mode() & (fs.ModePerm | fs.ModeSticky | fs.ModeSetgid)
			}
			if trees.Replaces(folder) {
				tree.Layers = nil
			}
			if !disk.Empty(folder) {
				tree.Layers = slices.Concat([]Layer{{Path: folder, Owned: true}}, tree.Layers)
			}
		}
	}
	return &derived
}
