package build

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

// A site is a mount at its place in one execution.
type site struct {
	mount
	// index is its place in the list of mounts, and at its target with no link in it.
	index int
	at    string
	// files are those of a bind or a cache, on the host.
	files    string
	isFolder bool
	// inner are the sites whose mount points are in this one.
	inner []*site
}

// place gives the working folder, and each mount that is in no other, its place in a scaffold.
func (e *execution) place(files *rootfs.Files, scaffold *image.Scaffold) error {
	workDir, err := catalog.Resolve(files, e.WorkDir)
	if err == nil {
		err = cmp.Or(scaffold.Place(workDir, true), e.findSites(files))
	}
	if err != nil {
		return err
	}
	root := &site{}
	for i, s := range e.sites {
		outer := root
		for _, earlier := range e.sites[:i] {
			if disk.Within(s.at, earlier.at) {
				outer = earlier
			}
		}
		if outer != root {
			if err := outer.checkCanHold(s); err != nil {
				return err
			}
		}
		outer.inner = append(outer.inner, s)
	}
	return root.placeInner(scaffold)
}

// findSites lists each after those that it lies in.
func (e *execution) findSites(files *rootfs.Files) error {
	for i, m := range e.Mounts {
		if m.Target == "" || m.Type == instructions.MountTypeSecret && !m.Given {
			continue
		}
		at, err := catalog.Resolve(files, m.Target)
		if err != nil {
			return err
		}
		isWithin := func(folder string) bool { return disk.Within(at, folder) }
		if at == "/" || slices.ContainsFunc([]string{"/dev", "/proc", "/sys", guestapi.OwnFolder}, isWithin) {
			return fmt.Errorf("nothing can be mounted at %.256q", m.Target)
		}
		s := &site{mount: m, index: i, at: at, isFolder: m.Type != instructions.MountTypeSecret}
		switch m.Type {
		case instructions.MountTypeCache:
			s.files = e.caches[m.cacheID()].Folder
		case instructions.MountTypeBind:
			info, err := os.Lstat(e.sources[i])
			if s.files, s.isFolder = e.sources[i], err == nil && info.IsDir(); !s.isFolder && !m.ReadOnly {
				return errors.New("a bind mount of one file with rw is not supported; mount its folder")
			}
		}
		e.sites = append(e.sites, s)
	}
	slices.SortFunc(e.sites, func(a, b *site) int { return strings.Compare(a.at, b.at) })
	return nil
}

func (s *site) isBind() bool {
	return s.Type == instructions.MountTypeBind || s.Type == instructions.MountTypeTmpfs
}

func (s *site) checkCanHold(inner *site) error {
	switch {
	case s.at == inner.at:
		return fmt.Errorf("two mounts have the target %.256q", s.Target)
	case !s.isFolder:
		return fmt.Errorf("nothing can be mounted inside the file %.256q", s.Target)
	case s.Type == instructions.MountTypeCache && inner.isBind(): // a cache is mounted after those
		return fmt.Errorf("a %s mount inside a cache mount is not supported; give it another target", inner.Type)
	}
	return nil
}

// placeInner makes the inner sites' mount points in a scaffold of this one's files.
func (s *site) placeInner(scaffold *image.Scaffold) (err error) {
	for _, inner := range s.inner {
		if at := strings.TrimPrefix(inner.at, s.at); inner.Type == instructions.MountTypeSecret {
			err = errors.Join(err, scaffold.Link(at, secretPath(inner.index)))
		} else {
			err = errors.Join(err, scaffold.Place(at, inner.isFolder))
		}
	}
	return err
}

func (e *execution) placeInnerIn(s *site, folder string) error {
	scaffold, err := image.OpenInnerScaffold(folder, e.workshop.Owner)
	if err != nil {
		return err
	}
	defer scaffold.Close()
	return fileMistake(s.placeInner(scaffold), folder)
}

// binds gives the sites that are in others their places, and returns what the image is to mount.
func (e *execution) binds() (binds []image.Bind, err error) {
	for _, s := range e.sites {
		switch {
		case s.isBind():
			var bind image.Bind
			bind, err = e.bindOf(s)
			binds = append(binds, bind)
		case s.inner != nil:
			err = e.placeInnerIn(s, s.files)
		}
		if err != nil {
			return nil, err
		}
	}
	return binds, nil
}

func (e *execution) bindOf(s *site) (image.Bind, error) {
	bind := image.Bind{At: s.at, Writable: !s.ReadOnly}
	if s.files != "" {
		bind.Layers = []string{s.files}
	}
	if s.inner == nil {
		return bind, nil
	}
	folder, err := os.MkdirTemp(e.folder, "bind-")
	if err != nil {
		return bind, err
	}
	places, err := e.workshop.Amend(s.files, folder, func(files *rootfs.Files) error {
		return e.placeInnerIn(s, files.Path())
	})
	bind.Layers = slices.Insert(bind.Layers, 0, places)
	return bind, err
}

func (e *execution) cacheFolders() (folders []sandbox.Workspace) {
	limit := func() int64 { return int64(e.Work.Resources.DiskMB) << 20 }
	for _, s := range e.sites {
		if s.Type == instructions.MountTypeCache {
			folder := runtime.Folder{Path: s.files, At: s.at, ReadOnly: s.ReadOnly}
			folders = append(folders, sandbox.Workspace{Folder: folder, MaxBytes: limit})
		}
	}
	return folders
}

// unlinkSecrets takes out of the caches what is at the targets of secrets. The search finds any that it cannot.
func (e *execution) unlinkSecrets() {
	for _, s := range e.sites {
		for _, inner := range s.inner {
			if s.Type != instructions.MountTypeCache || inner.Type != instructions.MountTypeSecret {
				continue
			}
			if root, err := os.OpenRoot(s.files); err == nil {
				_ = root.RemoveAll(strings.TrimPrefix(inner.at, s.at+"/"))
				root.Close()
			}
		}
	}
}
