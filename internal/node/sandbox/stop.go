package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// CheckpointFile is where a sandbox's folder has what its next snapshot starts from.
const CheckpointFile = "checkpoint"

// lasting are the entries of a sandbox's folder that a restart keeps.
var lasting = []string{stateFile, CheckpointFile, network.StandInsFile, rootfs.Scratch, rootfs.VolumeFile}

// Stop kills the sandbox, and gives back all but its folder. It returns, even with an error, the stopped
// sandbox that has the folder from now on, and whose guest has exited. That can be closed, or restarted.
func (s *Sandbox) Stop() (*Sandbox, error) {
	err := s.instance.Stop()
	s.disown()
	s.Close()
	return &Sandbox{
		Name: s.Name, Guest: guestclient.Exited(), Link: s.Link, manager: s.manager, folder: s.folder, ownsFolder: true,
		instance: s.manager.Runtime.Load(s.folder, s.instance.State()), ids: s.ids, work: s.work,
		adopted: true, stopped: true,
	}, err
}

// HoldMounts makes [Sandbox.Stop] take the same time whatever the sandbox has done; see [runtime.Instance].
func (s *Sandbox) HoldMounts() (release func()) { return s.instance.HoldMounts() }

func (s *Sandbox) disown() {
	s.undoMu.Lock()
	defer s.undoMu.Unlock()
	s.ownsFolder = false
}

// Stopped reports whether the sandbox is one that [Sandbox.Stop] has returned.
func (s *Sandbox) Stopped() bool { return s.stopped }

// HasFolder reports whether anything is left of the sandbox.
func (s *Sandbox) HasFolder() bool { return s.folder != "" }

// restart launches a sandbox in the folder of a stopped one, which is as it was if that fails.
func (m *Manager) restart(ctx context.Context, stopped *Sandbox, r Request) (*Sandbox, error) {
	if err := stopped.prepareRestart(ctx, r.Spec.IDs); err != nil {
		return nil, err
	}
	r.Spec.Volume = stopped.has(rootfs.VolumeFile)
	return m.pool.limit(ctx, func() (*Sandbox, error) {
		s := m.newSandbox(stopped.Name, r.Spec)
		s.adopted = true
		if err := s.startFor(r); err != nil {
			return nil, errors.Join(err, s.instance.Stop())
		}
		return s, nil
	})
}

// TakeFolder is for a restarted sandbox that is ready. Until then, the folder is the stopped one's.
func (s *Sandbox) TakeFolder(stopped *Sandbox) {
	stopped.disown()
	stopped.Close()
	s.undoMu.Lock()
	defer s.undoMu.Unlock()
	s.ownsFolder = true
}

// Abandon is [Sandbox.Close] for one that [Manager.Create] has returned, and that is not wanted after all.
func (s *Sandbox) Abandon() {
	if s.adopted {
		_ = s.instance.Stop() // the next restart tries again, and reports
	}
	s.Close()
}

func (s *Sandbox) prepareRestart(ctx context.Context, owner ids.Range) error {
	// The last try may have failed, and a restart since may have been cut short.
	saved, _ := readState(s.folder)
	if err := s.manager.Runtime.Load(s.folder, saved.Runtime).Stop(); err != nil {
		return err
	}
	entries, err := os.ReadDir(s.folder)
	for _, entry := range entries {
		if !slices.Contains(lasting, entry.Name()) && !slices.Contains(format1StateFiles, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(s.Path(entry.Name())))
		}
	}
	if had, known := ids.ParseRange(saved.IDs); err == nil && known && had != owner {
		saved.IDs = owner.String()
		err = s.changeOwners(ctx, had, owner, saved)
	}
	return err
}

// changeOwners is for files that were restored from a backup, or whose server has other ids now.
func (s *Sandbox) changeOwners(ctx context.Context, from, to ids.Range, next savedState) error {
	scratch, err := s.instance.OpenScratch()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer scratch.Close()
	copied := s.Path(rootfs.Scratch + ".new")
	defer os.RemoveAll(copied)
	copier := trees.Copier{
		From: from, To: to, Admit: s.manager.Monitor.AdmitBytes,
		Skip: func(name string) bool { return !rootfs.IsTree(name) },
	}
	if err := copier.Copy(ctx, scratch, copied); err != nil {
		return err
	}
	if err := errors.Join(trees.Sync(copied), os.MkdirAll(s.Path(rootfs.Scratch), 0o700)); err != nil {
		return err
	}
	err = unix.Renameat2(unix.AT_FDCWD, copied, unix.AT_FDCWD, s.Path(rootfs.Scratch), unix.RENAME_EXCHANGE)
	if err != nil {
		return err
	}
	s.ids = to
	return errors.Join(next.write(s.folder, true), os.RemoveAll(s.Path(rootfs.VolumeFile)))
}

func (s *Sandbox) has(file string) bool {
	_, err := os.Lstat(s.Path(file))
	return err == nil
}

// Sync returns when the files of a sandbox that is frozen or stopped would survive a power cut.
func (s *Sandbox) Sync() error {
	if s.Features().Volume && !s.stopped {
		scratch, err := s.instance.OpenScratch()
		if err != nil {
			return s.unlessGone(err)
		}
		defer scratch.Close()
		if err := unix.Syncfs(int(scratch.Fd())); err != nil {
			return err
		}
	}
	return trees.Sync(s.folder)
}

// MoveScratch calls move with the scratch space of a stopped sandbox that has no volume, for it to take that away.
func (s *Sandbox) MoveScratch(move func(folder string) error) error {
	if err := os.MkdirAll(s.Path(rootfs.Scratch), 0o700); err != nil {
		return err
	}
	if err := rootfs.RemoveWorkFolders(s.Path(rootfs.Scratch)); err != nil {
		return err
	}
	return move(s.Path(rootfs.Scratch))
}

// ClearScratch deletes the files of a stopped sandbox, and returns when that would survive a power cut.
func (s *Sandbox) ClearScratch(files *trees.Store) error {
	if err := os.RemoveAll(s.Path(CheckpointFile)); err != nil {
		return err
	}
	// Also for a volume, since this syncs the sandbox's folder.
	if err := files.RemoveFolder(s.Path(rootfs.Scratch)); err != nil || !s.Features().Volume {
		return err
	}
	scratch, err := s.instance.OpenScratch()
	if err != nil {
		return err
	}
	defer scratch.Close()
	names, err := scratch.Readdirnames(0)
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(rootfs.PathOf(scratch), name)))
	}
	return errors.Join(err, unix.Syncfs(int(scratch.Fd())))
}
