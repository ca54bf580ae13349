// Package image describes the files that a sandbox starts with.
//
// An image is a list of trees, each mounted at its own path. [BuildHost] makes
// the host image, which shows the programs of the machine and nothing else of it.
// [Image.WithRoot] and [Image.WithSnapshots] derive the others from that.
package image

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// An Image is what to mount in a sandbox, and the environment that goes with it.
type Image struct {
	Name string
	// Folder holds the image's own files. It must outlive the sandboxes that use it.
	Folder string
	// Needs names the other folders that must: an unpacked image's, and a snapshot's.
	Needs []string
	// Trees are sorted so that each comes after the ones that it lies in.
	Trees []Tree
	Env   map[string]string
	// WritableSystem says whether the sandbox's root can change its system folders.
	WritableSystem bool
	// Sudo says whether any command can become root.
	Sudo bool
	// Toolchains names those that were found, for people.
	Toolchains []string
}

// IsHost reports whether the image is the machine's own programs, with no snapshot on top.
func (i *Image) IsHost() bool { return i.Needs == nil }

// A Tree is one mount: read-only layers, with the sandbox's changes on top.
type Tree struct {
	// At has no link in it.
	At string
	// Layers are the lower layers, topmost first.
	Layers []Layer
	// Scratch names the upper layer in the sandbox's scratch area. Without one,
	// the tree is read-only and has exactly one layer.
	Scratch string
	// Owner and Mode are those of the top folder of a writable tree.
	Owner int
	Mode  fs.FileMode
	// Cover marks a tree that is there to hide what is at its place, if anything is.
	Cover bool
}

// A Layer is a folder of the host. Its root's files are the sandbox's root's.
type Layer struct {
	Path string
	// Shared marks a folder that is the host's own. A sandbox can read only those
	// of its files that any user of the host can.
	Shared bool
	// Owned marks a folder whose files have the sandbox's host ids already.
	Owned bool
}

func scratchTree(at string, owner int, mode fs.FileMode, layers ...Layer) Tree {
	name := strings.ReplaceAll(strings.Trim(at, "/"), "/", "-")
	if name == "" {
		name = "system"
	}
	return Tree{At: at, Layers: layers, Scratch: name, Owner: owner, Mode: mode}
}

func readOnlyTree(at, source string) Tree { return Tree{At: at, Layers: []Layer{{Path: source}}} }

// ownTree keeps the guest's binary as it is, or a snapshot could bring along another.
func (i *Image) ownTree() Tree {
	return readOnlyTree(guestapi.OwnFolder, filepath.Join(i.Folder, generatedLayer, guestapi.OwnFolder))
}

// userTrees are writable in every sandbox.
func userTrees() []Tree {
	return []Tree{
		scratchTree(guestapi.UserHome, guestapi.UserID, 0o755),
		scratchTree(guestapi.WorkDir, guestapi.UserID, 0o755),
		scratchTree("/tmp", 0, 0o777|fs.ModeSticky),
	}
}

// ReadOnly returns the image with system folders that cannot be changed, for a
// server that cannot make private copies of them.
func (i *Image) ReadOnly() *Image {
	fixed := *i
	fixed.WritableSystem = false
	fixed.Trees = []Tree{scratchTree("/root", 0, 0o755), scratchTree("/var/tmp", 0, 0o777|fs.ModeSticky)}
	for _, tree := range i.Trees {
		if tree.At == packageDatabase || tree.At == guestapi.OwnFolder {
			continue // of no use where nothing can be changed
		}
		if len(tree.Layers) > 0 {
			tree.Scratch = ""
			tree.Layers = tree.Layers[len(tree.Layers)-1:]
		}
		fixed.Trees = append(fixed.Trees, tree)
	}
	sortTrees(fixed.Trees)
	return &fixed
}

func sortTrees(trees []Tree) {
	slices.SortStableFunc(trees, func(a, b Tree) int { return strings.Compare(a.At, b.At) })
}
