package catalog

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

// A snapshot's layer has a folder for each range of ids, with a tree for each mount. A copy of a workspace is at
// the place of /work. That of a draft lies beside those folders, since no sandbox mounts it.
const (
	// /work is a folder of the root's tree, unless the layers beneath have it as a tree of its own.
	workFolder = image.RootTree + guestapi.WorkDir
	workTree   = "work"
	DraftTree  = "draft"
	DraftNotes = "draft-notes"
)

// A Source is a sandbox to take a snapshot of. Only one call at a time may have it.
type Source struct {
	// Sandbox may be stopped.
	Sandbox *sandbox.Sandbox
	Origin  store.Origin
	Masks   *masks.Member
	// Work is zero unless /work is a workspace that the sandbox can change.
	Work workspace.Files
	// Env is what to seal with the snapshot, or nil.
	Env []byte
	// Suspend, if set, has the snapshot take the memory too. It stops the sandbox until resume is called.
	Suspend func(context.Context) (_ MemorySource, resume func(), _ error)
}

// whileStill calls f while the sandbox stands still. The memory is nil unless the snapshot is to have it.
func (s Source) whileStill(ctx context.Context, f func(scratch *os.File, memory MemorySource) error) error {
	if s.Suspend == nil {
		return s.Sandbox.WhileFrozen(ctx, func(scratch *os.File) error { return f(scratch, nil) })
	}
	memory, resume, err := s.Suspend(ctx)
	if err != nil {
		return err
	}
	defer resume()
	return s.Sandbox.WithScratch(func(scratch *os.File) error { return f(scratch, memory) })
}

// hasScratchWork reports whether /work is a folder of the scratch space, even if a read-only one covers it.
func (s Source) hasScratchWork() bool {
	return s.Work.Name == "" && s.Sandbox.WorkDir() == guestapi.WorkDir
}

// omits tells the entries of the scratch space that a capture leaves out.
func (s Source) omits(name string, onlyWork bool) bool {
	switch folder := filepath.Dir(name); {
	case name == workTree || name == workFolder:
		return !s.hasScratchWork()
	case folder == ".":
		return !rootfs.IsTree(name) || onlyWork && name != image.RootTree
	default:
		return onlyWork && folder == image.RootTree
	}
}

func (c *Catalog) overlay() trees.Overlay { return trees.OverlayFor(c.Space.Rootless()) }

func (c *Catalog) workShape(work store.SavedWork, owner ids.Range) trees.Shape {
	if work.Draft {
		return draft.HomeShape(c.overlay())
	}
	return trees.Shape{Overlay: c.overlay(), Owner: owner}
}

// A capture is what a sandbox has changed since an earlier snapshot, or since its start.
type capture struct {
	from Source
	// beneath is that snapshot or start. It is pinned until release is called.
	beneath store.Origin
	release func()
	// work and its folder are nil without a workspace.
	scratch, work             *trees.Delta
	scratchFolder, workFolder *os.File
	next                      checkpoint
	memory                    MemorySource
	// workIsTree says that what lies beneath has /work as a tree of its own.
	workIsTree bool
}

// capture calls use with the sandbox's changes while it stands still. With onlyWork, those are the changes to /work.
// Call release on the result afterwards, also after an error.
func (c *Catalog) capture(ctx context.Context, from Source, onlyWork bool, use func(*capture) error) (*capture, error) {
	k := &capture{from: from}
	last := c.lastCheckpoint(ctx, from)
	k.release = c.pin(from.Origin.Snapshot, from.Origin.Layer, last.Snapshot)
	defer last.unpin()
	err := from.whileStill(ctx, func(scratch *os.File, memory MemorySource) (err error) {
		k.scratchFolder, k.memory = scratch, memory
		if from.Work.Name != "" {
			if k.workFolder, err = os.Open(from.Work.Path); err != nil {
				return err
			}
			defer k.workFolder.Close()
		}
		if err := c.plan(ctx, k, last.checkpoint, onlyWork); err != nil {
			return err
		}
		if k.work != nil && !from.Work.Draft {
			beneath, err := c.stackerOf(ctx, k.beneath, from.Sandbox.IDs())
			if err != nil {
				return err
			}
			k.workIsTree = beneath.hasWorkTree()
		}
		return use(k)
	})
	return k, explainCapture(err)
}

func (c *Catalog) plan(ctx context.Context, k *capture, last checkpoint, onlyWork bool) (err error) {
	from := k.from
	scratch := trees.Shape{
		Overlay: c.overlay(), Upper: true, Owner: from.Sandbox.IDs(),
		Omits: func(name string) bool { return from.omits(name, onlyWork) },
	}
	if k.next.Scratch, err = scratch.Scan(ctx, k.scratchFolder); err != nil {
		return err
	}
	work := c.workShape(from.Work.SavedWork, from.Sandbox.IDs())
	if k.workFolder != nil {
		if k.next.Work, err = work.Scan(ctx, k.workFolder); err != nil {
			return err
		}
		if from.Work.Shared { // a write that is under way has set the file's times already
			k.next.Work.Distrust(time.Now().Add(-2 * time.Second))
		}
		k.work = work.Whole(k.next.Work)
	}
	k.beneath, k.scratch = from.Origin, scratch.Whole(k.next.Scratch)
	if last.Snapshot == "" {
		return nil
	}
	since := capture{beneath: from.Origin, scratch: k.scratch, work: k.work}
	since.beneath.Snapshot = last.Snapshot
	if last.Snapshot != from.Origin.Snapshot {
		since.scratch = scratch.Since(last.Scratch, k.next.Scratch)
	}
	if k.work != nil && last.Work != nil {
		since.work = work.Since(last.Work, k.next.Work)
	}
	// Where most is new, a snapshot is better off alone: the disk of the last one is then freed when that is deleted.
	if since.scratch != nil && since.bytes() < k.bytes()/2 {
		k.beneath, k.scratch, k.work = since.beneath, since.scratch, since.work
	}
	return nil
}

func (k *capture) bytes() int64 {
	if k.work == nil {
		return k.scratch.Bytes
	}
	return k.scratch.Bytes + k.work.Bytes + int64(len(k.from.Work.Notes))
}

func (k *capture) memoryBytes() int64 {
	if k.memory == nil {
		return 0
	}
	return k.memory.Bytes()
}

// write fills the folder of a layer.
func (k *capture) write(ctx context.Context, layer string) error {
	files := trees.CopyIn(layer, k.from.Sandbox.IDs())
	if err := k.scratch.Write(ctx, k.scratchFolder, files); err != nil || k.work == nil {
		return err
	}
	if !k.from.Work.Draft {
		return k.writeWorkspace(ctx, files)
	}
	if err := os.WriteFile(filepath.Join(layer, DraftNotes), k.from.Work.Notes, 0o600); err != nil {
		return err
	}
	return k.work.Write(ctx, k.workFolder, filepath.Join(layer, DraftTree))
}

func (k *capture) writeWorkspace(ctx context.Context, files string) error {
	if k.workIsTree {
		return k.work.Write(ctx, k.workFolder, filepath.Join(files, workTree))
	}
	// The root's tree is missing if nothing else has changed in it.
	root := filepath.Join(files, image.RootTree)
	err := os.Mkdir(root, 0o700)
	if err == nil {
		err = k.giveRootAccess(root)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return k.work.Write(ctx, k.workFolder, filepath.Join(files, workFolder))
}

// giveRootAccess gives a folder the owner and the mode of the sandbox's root.
func (k *capture) giveRootAccess(folder string) error {
	owner := uint32(k.from.Sandbox.IDs().Host(0))
	model := unix.Stat_t{Uid: owner, Gid: owner, Mode: 0o755}
	// There is none between a rollback and the next start.
	_ = unix.Fstatat(int(k.scratchFolder.Fd()), image.RootTree, &model, unix.AT_SYMLINK_NOFOLLOW)
	return errors.Join(os.Chown(folder, int(model.Uid), int(model.Gid)), unix.Chmod(folder, model.Mode&0o7777))
}

func explainCapture(err error) error {
	switch {
	case errors.Is(err, disk.ErrTooDeep):
		return api.Errorf(api.TooLarge, "the sandbox has folders nested more than %d deep; delete them", disk.MaxDepth)
	case errors.Is(err, trees.ErrTooMany):
		return api.Errorf(api.TooLarge,
			"the sandbox or its workspace has more than %d files and folders; delete some", trees.MaxEntries)
	case errors.Is(err, trees.ErrLongLink):
		return api.Errorf(api.TooLarge,
			"the sandbox has a file with hard links whose path is about 4,096 bytes or longer; move it or delete it")
	}
	return err
}
