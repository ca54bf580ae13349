package sandbox

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/seccomp"
)

// WorkDir returns the folder that /work is, or leads to.
func (s *Sandbox) WorkDir() string { return cmp.Or(s.work, guestapi.WorkDir) }

// foldersOf returns all the folders of a claim, each with its place, and after those that it lies in.
func (s *Sandbox) foldersOf(c Claim) []Workspace {
	folders := slices.Clone(c.Mounts)
	if c.Workspace != nil {
		folders = append(folders, *c.Workspace)
	}
	for i := range folders {
		folders[i].At = cmp.Or(folders[i].At, s.WorkDir())
	}
	slices.SortFunc(folders, func(a, b Workspace) int { return strings.Compare(a.At, b.At) })
	return folders
}

// WritesToHost reports whether a sandbox can change a live folder.
func (c Claim) WritesToHost() bool {
	return writesToHost(c.Mounts) || c.Workspace != nil && writesToHost([]Workspace{*c.Workspace})
}

func writesToHost(folders []Workspace) bool {
	return slices.ContainsFunc(folders, func(w Workspace) bool { return w.Foreign && !w.ReadOnly })
}

// prepareFor gives the guest what it must have for some folders, before any command runs.
func (s *Sandbox) prepareFor(ctx context.Context, folders []Workspace, spec runtime.Spec) error {
	if writesToHost(folders) {
		assemble := seccomp.SetIDFilter
		if spec.WritesToHost { // so the host has the last word, and commands can keep openat2, which bubblewrap needs
			assemble = seccomp.SetIDFilterForGVisor
		}
		filter, err := assemble()
		if err != nil {
			return err
		}
		if err := s.Guest.ForbidSetID(ctx, filter); err != nil {
			return err
		}
	}
	for _, folder := range folders {
		if folder.Keep != nil {
			if err := s.Guest.KeepSockets(ctx, "folder:"+folder.At, []*os.File{folder.Keep}); err != nil {
				return err
			}
		}
	}
	return nil
}

// mount takes the result of [Sandbox.foldersOf].
func (s *Sandbox) mount(folders []Workspace) error {
	for i, folder := range folders {
		if i > 0 && folder.At == folders[i-1].At {
			return image.RefusePlace(folder.At, "another is mounted there")
		}
		if err := s.instance.Mount(folder.Folder); err != nil {
			return err
		}
	}
	return nil
}

// watchDisk has the folders measured that the sandbox can write to, and that have a limit.
func (s *Sandbox) watchDisk(diskMB int, folders []Workspace) {
	s.manager.Monitor.Watch(s, "/", capacity.Area{
		Folder: s.folder,
		Limit:  api.LimitDisk,
		Bytes:  func() int64 { return int64(diskMB) << 20 },
		Hard:   s.Features().Volume,
	})
	for _, folder := range folders {
		if folder.ReadOnly || folder.MaxBytes == nil {
			s.manager.Monitor.Exempt(s, folder.At)
			continue
		}
		s.manager.Monitor.Watch(s, folder.At, capacity.Area{
			Folder:  folder.Path,
			Limit:   api.LimitWorkspace,
			Bytes:   folder.MaxBytes,
			Lasting: true,
		})
	}
}
