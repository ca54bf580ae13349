package catalog

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

// A memory image is stored like a layer, named after its owner: a snapshot, or a sandbox that hibernates.
// Its key rests under the master key, in a description that this package does not read.
// The sweep deletes both once the snapshot is deleted, or the sandbox has woken or ended.
const memoryPrefix = "memory-"

// MemoryLayer returns the name of the memory image of a sandbox or a snapshot.
func MemoryLayer(owner string) string { return memoryPrefix + owner }

// IsMemoryLayer tells such a name from a layer's.
func IsMemoryLayer(name string) bool { return strings.HasPrefix(name, memoryPrefix) }

// A MemorySource is a sandbox's memory at one moment.
type MemorySource interface {
	// Bytes is about what it will take of the disk.
	Bytes() int64
	// Write fills an empty folder, and returns the description.
	Write(ctx context.Context, folder string) ([]byte, error)
}

// A stagedMemory is an image that has no name yet. Discard it afterwards.
type stagedMemory struct {
	*trees.Staged
	description []byte
}

func (c *Catalog) stageMemory(ctx context.Context, from MemorySource) (*stagedMemory, error) {
	staged, err := c.Trees.Prepare()
	if err != nil {
		return nil, err
	}
	description, err := from.Write(ctx, staged.Path)
	if err != nil {
		staged.Discard()
		return nil, err
	}
	return &stagedMemory{staged, description}, nil
}

// commitMemory needs the layer pinned. The description lasts once a later durable write has returned.
func (c *Catalog) commitMemory(staged *stagedMemory, project, owner string, lasting bool) error {
	key := trees.Layer(MemoryLayer(owner))
	commit := staged.CommitUnsynced
	if lasting {
		commit = staged.Commit
	}
	err := c.Trees.Remove(key) // an earlier one of a sandbox's
	if err == nil {
		err = commit(key)
	}
	if err != nil {
		return err
	}
	return c.Vault.Seal(c.Store.PutSealed, vault.Text{SealedID: store.MemoryOf(project, owner), Content: staged.description})
}

// SaveMemory stores the image of a sandbox that is to hibernate, if its project has room for that and for so many more
// bytes. Call release, also after an error, once the sandbox's record says so.
func (c *Catalog) SaveMemory(
	ctx context.Context, project, sandbox string, from MemorySource, moreBytes int64,
) (release func(), err error) {
	room, err := c.reserveFor(ctx, project)
	if err != nil {
		return func() {}, err
	}
	room.what = "it"
	room.count(moreBytes) // which are on the disk already
	if err := room.take(ctx, from.Bytes(), withinLimits); err != nil {
		return room.release, err
	}
	unpin, err := c.PutMemory(ctx, project, sandbox, from)
	return func() {
		unpin()
		room.release()
	}, err
}

// PutMemory is [Catalog.SaveMemory] with no regard to room, which an image that is stored already does not need.
func (c *Catalog) PutMemory(
	ctx context.Context, project, sandbox string, from MemorySource,
) (release func(), err error) {
	release = c.Keep(MemoryLayer(sandbox))
	staged, err := c.stageMemory(ctx, from)
	if err != nil {
		return release, err
	}
	defer staged.Discard()
	return release, c.commitMemory(staged, project, sandbox, true)
}

// OpenMemory returns the folder of an image, which stays until release is called, also after an error.
// That can be [store.ErrNotFound], or [vault.ErrReset].
func (c *Catalog) OpenMemory(
	ctx context.Context, project, owner string,
) (folder string, description []byte, release func(), err error) {
	release = c.Keep(MemoryLayer(owner))
	description, err = c.Vault.Unseal(ctx, store.MemoryOf(project, owner))
	return c.path(MemoryLayer(owner)), description, release, err
}

// MemoryBytes returns the size of the image of a sandbox or a snapshot, or 0 if it has none.
func (c *Catalog) MemoryBytes(owner string) int64 { return ImageBytes(c.path(MemoryLayer(owner))) }

// ImageBytes returns the size of the memory image in a folder.
func ImageBytes(folder string) (bytes int64) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		// All images share those.
		if info, err := entry.Info(); err == nil && !image.IsKeptProgram(entry.Name()) {
			bytes += info.Size()
		}
	}
	return bytes
}

// backupMark is a file in each image that has come from a backup, and so may have been restored before.
const backupMark = "from-backup"

// MarkBackedUpMemory marks all images in a state folder.
func MarkBackedUpMemory(folder *os.Root) error {
	images, err := fs.Glob(folder.FS(), string(trees.Layer(MemoryLayer("*"))))
	for _, name := range images {
		err = errors.Join(err, folder.WriteFile(filepath.Join(name, backupMark), nil, 0o600))
	}
	return err
}

// IsFromBackup reports whether the image in a folder has that mark.
func IsFromBackup(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, backupMark))
	return err == nil
}

// MemoryDropped has the image of a sandbox deleted, now that its record has none.
func (c *Catalog) MemoryDropped() { c.wake() }

func (c *Catalog) forgetDescription(layer string) error {
	owner := strings.TrimPrefix(layer, memoryPrefix)
	return c.Store.ForgetMemory(owner, c.MemoryBytes(owner))
}
