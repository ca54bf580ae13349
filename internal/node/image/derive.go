package image

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// WithRoot returns an image of a whole system that [Furnish] has made ready. Its layers are topmost first.
// Of the host image, it takes only Sublet's own files.
func (i *Image) WithRoot(id string, root []Layer) *Image {
	derived := &Image{
		Folder: i.Folder, Needs: []string{id}, WritableSystem: true,
		Sudo: i.Sudo, Env: map[string]string{"PATH": SystemPath},
	}
	derived.Trees = append(rootTrees(root), i.ownTree())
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
			tree.Optional = false
			tree.Owner, tree.Mode = accessOf(info, owner, tree.Owner)
			if trees.Replaces(folder) {
				tree.Layers = nil
			}
			if !disk.Empty(folder) {
				tree.Layers = slices.Concat([]Layer{{Path: folder, Owned: true}}, tree.Layers)
			}
		}
		tree.Seeds = seedsAbove(*tree, areas, owner)
	}
	return &derived
}

// seedsAbove returns the seeds of a tree that no snapshot has, and the folders that those lie in.
func seedsAbove(tree Tree, areas []string, owner ids.Range) (needed []Seed) {
	for _, seed := range slices.Backward(tree.Seeds) {
		var saved fs.FileInfo
		for _, area := range areas {
			if saved = entryIn(area, "/"+tree.Scratch+seed.At); saved != nil {
				break
			}
		}
		if saved != nil && seed.At == guestapi.WorkDir && saved.Mode()&fs.ModeCharDevice != 0 {
			saved = nil // a whiteout: it was removed, and a workspace needs it to be mounted on
		} else if saved != nil {
			seed.Owner, seed.Mode = accessOf(saved, owner, seed.Owner)
		}
		isWithin := func(inner Seed) bool { return disk.Within(inner.At, seed.At) }
		if saved == nil || slices.ContainsFunc(needed, isWithin) {
			needed = slices.Insert(needed, 0, seed)
		}
	}
	return needed
}

// accessOf returns the owner that a sandbox sees for a folder, or else the given one, and its mode.
func accessOf(info fs.FileInfo, owner ids.Range, otherwise int) (int, fs.FileMode) {
	mode := info.Mode() & (fs.ModePerm | fs.ModeSticky | fs.ModeSetgid)
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return owner.Inside(int(stat.Uid), otherwise), mode
	}
	return otherwise, mode
}
