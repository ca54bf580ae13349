package trees

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A Stack reads layers as the one tree that an overlay of them would show, without mounting it.
type Stack struct {
	Shape
	// Layers are the paths of the tree in each, topmost first. A layer that lacks the tree is passed over.
	Layers []string
	// Folder, if set, is the absolute path within the tree of all that is compared or restored.
	Folder string
}

// A view is one folder of a stack. Close it afterwards.
type view struct {
	stack *Stack
	// parts are the folders that join in it, topmost first.
	parts []part
	// beneath is the path of the folder that would join it from layers beneath the stack, or "" if none would.
	beneath string
}

type part struct {
	*os.File
	layer int
}

func (v *view) close() {
	for _, p := range v.parts {
		p.Close()
	}
}

// find returns the folder that the layers from the first on have at an absolute path. It may have no parts.
func (s *Stack) find(first int, at string) (*view, error) {
	v := &view{stack: s, beneath: at}
	for layer := first; layer < len(s.Layers) && v.beneath != ""; layer++ {
		top, err := os.Open(s.Layers[layer])
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = v.descend(part{top, layer})
		}
		if err != nil {
			v.close()
			return nil, err
		}
	}
	return v, nil
}

// descend follows the view's path through one layer, as the kernel does: each mark on the way changes
// the path for the next layer. It keeps or closes the folder.
func (v *view) descend(folder part) error {
	names := strings.FieldsFunc(v.beneath, func(r rune) bool { return r == '/' })
	next := "/"
	if v.stack.Overlay.markOf(folder.File).Opaque {
		next = ""
	}
	for i, name := range names {
		inner, err := openFolderIn(folder.File, name)
		folder.Close()
		switch {
		case errors.Is(err, unix.ENOENT):
			v.beneath = below(next, path.Join(names[i:]...))
			return nil
		case hasMoved(err):
			v.beneath = ""
			return nil
		case err != nil:
			return err
		}
		folder.File = inner
		next = v.stack.Overlay.markOf(inner).leadsTo(next, name)
	}
	v.parts = append(v.parts, folder)
	v.beneath = next
	return nil
}

// leadsTo returns where a folder joins the layers beneath, from its name and from where its parent does.
func (m Mark) leadsTo(parent, name string) string {
	switch {
	case m.Opaque:
		return ""
	case path.IsAbs(m.Redirect):
		return path.Clean(m.Redirect)
	case m.Redirect != "":
		return below(parent, m.Redirect)
	}
	return below(parent, name)
}

func below(parent, name string) string {
	if parent == "" {
		return ""
	}
	return path.Join(parent, name)
}

func openFolderIn(parent *os.File, name string) (*os.File, error) {
	if name == ".." || strings.Contains(name, "/") { // no kernel writes such a redirect
		return nil, unix.ENOTDIR
	}
	return openAt(int(parent.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY)
}

// open returns a folder in this one. For any other name, the result has no parts.
func (v *view) open(name string) (*view, error) {
	inner := &view{stack: v.stack}
	for _, p := range v.parts {
		folder, err := openFolderIn(p.File, name)
		switch {
		case errors.Is(err, unix.ENOENT):
			continue
		case hasMoved(err):
			return inner, nil
		case err != nil:
			inner.close()
			return nil, err
		}
		inner.parts = append(inner.parts, part{folder, p.layer})
		switch mark := v.stack.Overlay.markOf(folder); {
		case mark.Opaque:
			return inner, nil
		case path.IsAbs(mark.Redirect):
			rest, err := v.stack.find(p.layer+1, path.Clean(mark.Redirect))
			if err != nil {
				inner.close()
				return nil, err
			}
			rest.parts = append(inner.parts, rest.parts...)
			return rest, nil
		case mark.Redirect != "":
			name = mark.Redirect
		}
	}
	inner.beneath = below(v.beneath, name)
	return inner, nil
}

// names returns, in order, those of all its entries and whiteouts.
func (v *view) names() ([]string, error) {
	all := map[string]bool{}
	for _, p := range v.parts {
		names, err := p.Readdirnames(0)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			all[name] = true
		}
	}
	return slices.Sorted(maps.Keys(all)), nil
}

// An item is the topmost entry of a name. The zero item is none.
type item struct {
	part
	name string
	stat unix.Stat_t
}

func (v *view) lookUp(name string) (item, error) {
	for _, p := range v.parts {
		found := item{part: p, name: name}
		if err := unix.Fstatat(int(p.Fd()), name, &found.stat, unix.AT_SYMLINK_NOFOLLOW); !errors.Is(err, unix.ENOENT) {
			return found, err
		}
	}
	return item{}, nil
}

func (i *item) exists() bool { return i.File != nil && !isWhiteout(&i.stat) }

func (i *item) entryIn(to *os.File, at string) *entry {
	return &entry{from: int(i.Fd()), to: int(to.Fd()), name: i.name, path: at, stat: i.stat}
}
