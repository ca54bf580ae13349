// Package image describes the files that a sandbox starts with.
//
// An image is a list of trees, each mounted at its own path. [BuildHost] makes
// the host image, which shows the programs of the machine and nothing else of it.
// [Image.WithRoot] and [Image.WithSnapshots] derive the others from that.
package image

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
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
	// User and WorkDir, if set, take the place of the sandbox's user, and of a /work that is no workspace.
	User    *guestapi.Account
	WorkDir string
	// Building says that its changes are to become a layer of an image.
	Building bool
	// WritableSystem says whether the sandbox's root can change its system folders.
	WritableSystem bool
	// Sudo says whether any command can become root.
	Sudo bool
	// Toolchains names those that were found, for people.
	Toolchains []string

	// outline has the host image's folders and links outside /etc and the system folders, for [Image.ReadOnly].
	outline []Seed
	// keptPrograms, if set, has the programs in the place of this version's; see [Image.WithKeptPrograms].
	keptPrograms string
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
	// the tree is read-only.
	Scratch string
	// Owner and Mode are those of the top folder of a writable tree.
	Owner int
	Mode  fs.FileMode
	// Cover marks a tree that is there to hide what is at its place, if anything is.
	Cover bool
	// Optional marks a tree that is mounted only if the scratch area has its upper layer already.
	Optional bool
	// Seeds are made in the upper layer, unless that has their names. Each comes after the folder that it lies in.
	Seeds []Seed
}

// A Seed is an empty folder, or a link, that a writable tree starts with.
type Seed struct {
	// At is its path in the tree.
	At    string
	Owner int
	Mode  fs.FileMode
	// Link is where it leads, if it is one.
	Link string
}

// RootTree names the tree at "/" in a scratch area.
const RootTree = "system"

// sharedMode is that of a folder in which anyone can make files.
const sharedMode = 0o777 | fs.ModeSticky

// A Layer is a folder of the host. Its root's files are the sandbox's root's.
type Layer struct {
	Path string
	// Shared marks a folder that is the host's own. A sandbox can read only those
	// of its files that any user of the host can.
	Shared bool
	// Owned marks a folder whose files have the sandbox's host ids already.
	Owned bool
	// RootID is the host id of its root's files otherwise.
	RootID int
}

func scratchTree(at string, layers ...Layer) Tree {
	name := strings.ReplaceAll(strings.Trim(at, "/"), "/", "-")
	if name == "" {
		name = RootTree
	}
	return Tree{At: at, Layers: layers, Scratch: name, Mode: 0o755}
}

func readOnlyTree(at, source string) Tree { return Tree{At: at, Layers: []Layer{{Path: source}}} }

// ownTree keeps the guest's binary as it is, or a snapshot could bring along another.
func (i *Image) ownTree() Tree {
	return readOnlyTree(guestapi.OwnFolder, filepath.Join(i.Folder, generatedLayer, guestapi.OwnFolder))
}

// userFolders are writable in every sandbox. They lie in one mount, since no file can be renamed out of its own.
var userFolders = []Seed{
	{At: path.Dir(guestapi.UserHome), Mode: 0o755},
	{At: guestapi.UserHome, Owner: guestapi.UserID, Mode: 0o755},
	{At: guestapi.WorkDir, Owner: guestapi.UserID, Mode: 0o755},
	{At: "/tmp", Mode: sharedMode},
}

// rootTrees returns the tree at "/", and one for each folder that stored files may have apart from it,
// as those of earlier versions do.
func rootTrees(layers []Layer, apart ...string) []Tree {
	root := scratchTree("/", layers...)
	root.Seeds = userFolders
	all := []Tree{root}
	for _, at := range append(apart, guestapi.UserHome, guestapi.WorkDir, "/tmp") {
		tree := scratchTree(at) // the stored files have the owner and the mode
		tree.Optional = true
		for _, layer := range layers {
			if info := entryIn(layer.Path, at); info != nil && info.IsDir() && !disk.Empty(layer.Path+at) {
				layer.Path += at
				tree.Layers = append(tree.Layers, layer)
			}
		}
		all = append(all, tree)
	}
	return all
}

// entryIn describes what a layer has at a path, or the link or file that is in its way. It returns nil for neither.
func entryIn(layer, at string) (info fs.FileInfo) {
	for name := range strings.SplitSeq(strings.TrimPrefix(at, "/"), "/") {
		layer += "/" + name
		if info, _ = os.Lstat(layer); info == nil || !info.IsDir() {
			break
		}
	}
	return info
}

// ReadOnly returns the host image with system folders that cannot be changed, for a server that cannot make private
// copies of them. Its root is a plain folder of the scratch area, which needs neither an overlay nor mapped ids.
func (i *Image) ReadOnly() *Image {
	fixed := *i
	fixed.WritableSystem = false
	fixed.Trees = []Tree{readOnlyTree("/etc", filepath.Join(i.Folder, generatedLayer, "etc"))}
	for _, tree := range i.Trees {
		switch {
		case tree.At == packageDatabase:
			continue // of no use where nothing can be installed
		case tree.At == "/":
			tree.Layers = nil
			tree.Seeds = slices.Concat(tree.Seeds, i.outline)
		case tree.Optional:
			tree.Layers = nil
		default:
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
