package image

import (
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// These are for the steps of a build, whose changes to an image become a layer.

// Bare returns an image of layers alone, topmost first, which has none of what [Furnish] adds.
func (i *Image) Bare(layers []Layer) *Image {
	return &Image{
		Folder: i.Folder, Needs: []string{}, WritableSystem: true, Sudo: i.Sudo, Building: true,
		Trees: []Tree{scratchTree("/", layers...), i.ownTree()},
	}
}

// Revision returns a text that changes when the host image does, as far as that can be told:
// with each start of the server, and each change of the host's packages.
func (i *Image) Revision() string {
	if info, err := os.Stat(packageDatabase + "/status"); err == nil {
		return i.Folder + info.ModTime().String()
	}
	return i.Folder
}

// FilesOnly returns the image as the server may work on it: without the plain mounts of the host's folders,
// in which the server could read more than a sandbox can.
func (i *Image) FilesOnly() *Image {
	only := *i
	only.Building = true
	only.Trees = slices.DeleteFunc(slices.Clone(i.Trees), func(t Tree) bool { return t.Scratch == "" && !t.Cover })
	return &only
}

// A Bind is a file or folder that one command sees, and whose changes are dropped.
type Bind struct {
	// At is from [Scaffold.Place].
	At string
	// Layers are topmost first, and have the sandbox's ids. Without any, it is an empty folder for everyone.
	Layers   []string
	Writable bool
}

// bindPrefix starts the name of a bind's upper layer.
const bindPrefix = "bind."

// WithBinds returns the image with further mounts, whose files have the given ids.
func (i *Image) WithBinds(binds []Bind, owner ids.Range) *Image {
	derived := *i
	derived.Trees = slices.DeleteFunc(slices.Clone(i.Trees), func(t Tree) bool {
		return slices.ContainsFunc(binds, func(b Bind) bool { return disk.Within(t.At, b.At) })
	})
	for n, bind := range binds {
		tree := Tree{At: bind.At, Mode: sharedMode}
		for _, layer := range bind.Layers {
			tree.Layers = append(tree.Layers, Layer{Path: layer, Owned: true})
		}
		if bind.Layers == nil || bind.Writable {
			tree.Scratch = bindPrefix + strconv.Itoa(n)
		}
		if bind.Layers != nil {
			if info, err := os.Lstat(bind.Layers[0]); err == nil { // or else the launch fails
				tree.Owner, tree.Mode = accessOf(info, owner, 0)
			}
		}
		derived.Trees = append(derived.Trees, tree)
	}
	sortTrees(derived.Trees)
	return &derived
}

// IsBindTree reports whether an entry of a scratch folder has what was written to a [Bind].
func IsBindTree(name string) bool { return strings.HasPrefix(name, bindPrefix) }

// upperPath returns where in a scratch folder the changes to a path go.
func (i *Image) upperPath(name string) string {
	for _, tree := range slices.Backward(i.Trees) {
		if tree.Scratch != "" && !tree.Optional && disk.Within(name, tree.At) {
			return path.Join(tree.Scratch, strings.TrimPrefix(name, tree.At))
		}
	}
	return ""
}

// PathOfUpper returns where a sandbox sees a path of its scratch folder, which has a slash at its start.
func (i *Image) PathOfUpper(upper string) string {
	name, rest, _ := strings.Cut(strings.TrimPrefix(upper, "/"), "/")
	for _, tree := range i.Trees {
		if tree.Scratch == name {
			return path.Join(tree.At, rest)
		}
	}
	return upper
}

// A Scaffold gives a system what one command of a build needs, and what must be in none of the build's layers.
// So write it to a layer of its own. Close it afterwards.
type Scaffold struct {
	furnisher
	// Files are those that it has added or replaced. Drop the command's changes to them.
	Files []string
}

// OpenScaffold adds the mount points and the files that every command needs. The system's files have the given ids.
func OpenScaffold(folder string, owner ids.Range) (*Scaffold, error) {
	s, err := OpenInnerScaffold(folder, owner)
	if err != nil {
		return nil, err
	}
	s.Files = slices.Clone(networkFiles)
	// An image without sudo must seem so, or a Dockerfile would not install it.
	if _, err := s.root.Lstat(usualSudo[1:]); err == nil {
		s.addSudo()
	}
	if err := s.addEssentials(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// OpenInnerScaffold is for the files of a mount that has others in it. It adds nothing by itself.
func OpenInnerScaffold(folder string, owner ids.Range) (*Scaffold, error) {
	root, err := os.OpenRoot(folder)
	return &Scaffold{furnisher: furnisher{root, owner.Host(0)}}, err
}

// DropScaffold takes the changes to a scaffold's files out of a scratch folder.
func (i *Image) DropScaffold(scratch string, files []string) error {
	root, err := os.OpenRoot(scratch)
	if err != nil {
		return err
	}
	defer root.Close()
	// A command may also have put a program of its own there.
	for _, name := range []string{sudoLink, usualSudo} {
		if target, _ := root.Readlink(i.upperPath(name)); target == guestapi.GuestPath {
			files = append(slices.Clone(files), name)
		}
	}
	for _, name := range files {
		if upper := i.upperPath(name); upper != "" {
			_ = root.RemoveAll(upper) // which fails only where the command has put something else on the way
		}
	}
	return nil
}

// Close leaves what has been added.
func (s *Scaffold) Close() error { return s.root.Close() }

// Place makes a mount point at a path that has no link in it.
func (s *Scaffold) Place(at string, isFolder bool) error {
	if isFolder {
		return s.folder(at)
	}
	if err := s.folder(path.Dir(at)); err != nil {
		return err
	}
	return s.write(at, "")
}

// Link puts a link at a path that has none on the way.
func (s *Scaffold) Link(at, target string) error {
	s.Files = append(s.Files, at)
	if err := errors.Join(s.folder(path.Dir(at)), s.root.RemoveAll(at[1:])); err != nil {
		return err
	}
	return errors.Join(s.root.Symlink(target, at[1:]), s.root.Lchown(at[1:], s.rootID, s.rootID))
}
