package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// The folder of a memory image has only plain files, none of which changes: the runtime's, the programs that the guest
// runs with, the names that programs have resolved, and this one.
const aboutFile = "about.json"

// about is what this package must know of an image. Later versions may only add to it.
type about struct {
	// Protocol is the version that its guest speaks.
	Protocol int `json:"protocol"`
}

// A Memory is an image to go on from. The sandbox's processes then stand still, and its guest awaits
// [guestclient.Client.Resume]. Its files must be as they were.
type Memory struct {
	runtime.MemoryImage
	// StandIns are those that its processes have.
	StandIns network.StandIns
	// Copy says that it was saved by another sandbox, or may be restored again.
	Copy bool
}

// A Suspension is a sandbox in which nothing runs, not even the guest. Close it afterwards.
type Suspension struct {
	guestclient.Suspended
	sandbox *Sandbox
	paused  runtime.Paused
}

// Suspend stops a sandbox whose features have Memory, so that its files, its logs and its memory are of one moment.
func (s *Sandbox) Suspend(ctx context.Context) (*Suspension, error) {
	kernel, ok := s.instance.(runtime.Pauser)
	if !ok {
		return nil, api.Errorf(api.Unsupported, "the sandbox has no kernel of its own, so its memory cannot be saved")
	}
	suspended, err := s.Guest.Suspend(ctx)
	if err != nil {
		return nil, err
	}
	paused, err := kernel.Pause(ctx)
	if err != nil {
		suspended.Close()
		return nil, err
	}
	return &Suspension{suspended, s, paused}, nil
}

// Close lets the sandbox go on.
func (u *Suspension) Close() error { return errors.Join(u.paused.Close(), u.Suspended.Close()) }

// Estimate returns about how large the image will be. It has the content of files that are deleted but still open.
func (u *Suspension) Estimate() int64 {
	const kernelBytes = 4 << 20
	bytes := kernelBytes + u.MemoryBytes
	for _, size := range u.sandbox.Unlinked("/", nil) {
		bytes += size
	}
	return bytes
}

// Save writes an image to an empty folder, and syncs nothing. The error can be a [runtime.MemoryError].
func (u *Suspension) Save(ctx context.Context, to runtime.MemoryImage) error {
	s := u.sandbox
	// What the kernel itself holds, such as the buffers of sockets, is in no estimate.
	const slack = 256 << 20
	if err := u.paused.Save(ctx, to, u.Estimate()*5/4+slack); err != nil {
		return err
	}
	saved, err := readState(s.folder)
	if err != nil {
		return err
	}
	content, err := json.Marshal(about{Protocol: saved.Protocol})
	return errors.Join(err,
		os.WriteFile(filepath.Join(to.Folder, aboutFile), content, 0o600),
		image.KeepPrograms(s.manager.State.Path(saved.Programs), to.Folder),
		copyNames(s.folder, to.Folder))
}

// copyNames carries over the addresses that stand for names, which programs keep.
func copyNames(from, to string) error {
	content, err := os.ReadFile(filepath.Join(from, egress.NamesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(to, egress.NamesFile), content, 0o600)
}

// protocol returns the version that the image's guest speaks.
func (m *Memory) protocol() (int, error) {
	content, err := os.ReadFile(filepath.Join(m.Folder, aboutFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	var saved about
	if err != nil || json.Unmarshal(content, &saved) != nil {
		return 0, &runtime.MemoryError{Why: "its image is gone or damaged"}
	} else if !guestclient.Supports(saved.Protocol) {
		return 0, &runtime.MemoryError{Why: "it was saved by another version of Sublet"}
	}
	return saved.Protocol, nil
}

// restore is [Sandbox.start] for a sandbox that goes on from an image. It mounts the folders too.
func (s *Sandbox) restore(r Request) error {
	folders := s.foldersOf(r.Claim)
	// Its processes would lack the filter that the folder needs.
	if r.Memory.Copy && writesToHost(folders) {
		return &runtime.MemoryError{Why: "the new sandbox can write to a live folder"}
	}
	protocol, err := r.Memory.protocol()
	if err != nil {
		return err
	}
	s.Guest = guestclient.New(s.folder, protocol)
	if err := copyNames(r.Memory.Folder, s.folder); err != nil {
		return err
	}
	mount := func() error { return s.mount(folders) }
	return s.start(r.Spec, runtime.Launch{From: &r.Memory.MemoryImage, MountFolders: mount})
}
