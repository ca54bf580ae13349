package draft

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/state"
)

func (s *session) buildLayer(plan layerPlan, layer string) error {
	if err := s.checkCopies(plan); err != nil {
		return err
	}
	staged, err := os.MkdirTemp(s.drafts.State.Path(state.Trash), "layer-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	owner := s.host.owner
	if s.drafts.Rootless {
		owner = account{}
	}
	top, err := openOwn(staged, owner)
	if err != nil {
		return err
	}
	defer top.close()
	err = errors.Join(top.top.Chown(owner.uid, owner.gid), top.writeText(pinFile, ""), top.makeFolder(treeName, 0o755))
	if err != nil {
		return err
	}
	files, err := top.sub(treeName)
	if err != nil {
		return err
	}
	defer files.close()
	if err := errors.Join(s.redirect(files, plan.redirected), s.linkAll(files, plan.linked)); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(layer), 0o700); err != nil {
		return err
	}
	return os.Rename(staged, layer)
}

func (s *session) checkCopies(plan layerPlan) error {
	if !s.mustCopy() {
		return nil
	}
	var total int64
	for name := range plan.linked {
		now, _ := s.host.status(name) // what has gone takes nothing
		total += now.Size
	}
	return s.checkSize(total)
}

func (s *session) redirect(layer tree, folders []string) error {
	if s.drafts.Rootless {
		return nil
	}
	// Otherwise a folder of the host that is named like the layer's top would show through.
	if err := unix.Fsetxattr(int(layer.top.Fd()), opaqueAttribute, []byte("y"), 0); err != nil {
		return fmt.Errorf("%w: %w", errNoOverlay, err)
	}
	for _, name := range folders {
		if err := s.makeLike(layer, name); err != nil {
			return err
		}
		err := unix.Setxattr(descriptorPath(layer.top)+"/"+name, redirectAttribute, []byte("/"+name), 0)
		if err != nil {
			return fmt.Errorf("%w: %w", errNoOverlay, err)
		}
	}
	return nil
}

// makeLike makes a folder with the permissions of the host's.
func (s *session) makeLike(layer tree, name string) error {
	now, err := s.host.status(name)
	if err == nil {
		err = layer.makeFolders(path.Dir(name))
	}
	if err != nil {
		return err
	}
	return layer.makeFolder(name, now.Perm)
}

func (s *session) linkAll(layer tree, linked map[string]child) error {
	byFolder := map[string][]string{}
	byDepth := map[int][]string{}
	for name, c := range linked {
		if c.isFolder {
			byDepth[depth(name)] = append(byDepth[depth(name)], name)
		} else {
			byFolder[path.Dir(name)] = append(byFolder[path.Dir(name)], name)
		}
	}
	for _, level := range slices.Sorted(maps.Keys(byDepth)) {
		folders := byDepth[level]
		slices.Sort(folders)
		err := inParallel(s.ctx, len(folders), func(i int) error { return s.makeLike(layer, folders[i]) })
		if err != nil {
			return err
		}
	}
	parents := sorted(byFolder)
	return inParallel(s.ctx, len(parents), func(i int) error {
		return layer.linkFolder(s.host, parents[i], byFolder[parents[i]])
	})
}

// linkFolder links files of one folder at the same paths. It leaves out those that have gone, or cannot be read.
func (t tree) linkFolder(source tree, folder string, names []string) error {
	from, err := source.open(folder, unix.O_PATH|unix.O_DIRECTORY)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer from.Close()
	if err := t.makeFolders(folder); err != nil {
		return err
	}
	return t.at(names[0], func(p place) error {
		for _, name := range names {
			p.name = path.Base(name)
			if err := p.linkFrom(source, from, name); err != nil && !isAbsent(err) && !errors.Is(err, unix.EACCES) {
				return err
			}
		}
		return nil
	})
}
