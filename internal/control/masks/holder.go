package masks

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Holder is the id of a workspace, snapshot or sandbox, or the path of a folder of the host.
type Holder string

// A Mount is a holder whose files a sandbox can read.
type Mount struct {
	Holder   Holder
	Writable bool
}

// MountsOf returns the mounts of a sandbox with an origin, which may be zero, and workspaces.
// A workspace's ReadOnly must say how this sandbox has it.
func MountsOf(origin store.Origin, workspaces []store.Workspace) (mounts []Mount) {
	if origin.Snapshot != "" {
		mounts = append(mounts, Mount{Holder: Holder(origin.Snapshot)})
	}
	for _, workspace := range workspaces {
		mounts = append(mounts, Mount{Holder: holderOf(workspace), Writable: !workspace.ReadOnly})
	}
	return mounts
}

// Of returns the masks of a workspace, for what the server itself shows of its files.
func (k *Keeper) Of(ctx context.Context, w store.Workspace) (*mask.Set, error) {
	return k.group(w.Project).readBy(ctx, Sandbox{Mounts: []Mount{{Holder: holderOf(w)}}})
}

// With returns the masks of a sandbox and of one more holder, for what the server itself shows of their files.
func (m *Member) With(ctx context.Context, other Holder) (*mask.Set, error) {
	reader := m.sandbox
	reader.Adopted = true // so that it has what is stored under its id
	reader.Mounts = append(slices.Clone(reader.Mounts), Mount{Holder: other})
	return m.group.readBy(ctx, reader)
}

func (g *group) readBy(ctx context.Context, s Sandbox) (*mask.Set, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var secrets []mask.Secret
	if g.hasMasks {
		reader := &Member{sandbox: s}
		inherited, err := (&flow{group: g, stored: map[Holder]set{}}).inheritedBy(ctx, reader)
		if err != nil {
			return nil, err
		}
		for _, secret := range inherited.secrets() {
			secrets = append(secrets, secret.Secret)
		}
	}
	return mask.NewSet(secrets), nil
}

// holderOf goes by the path for a folder of the host and its drafts, whose files pass into each other.
func holderOf(w store.Workspace) Holder { return Holder(cmp.Or(w.Path, w.ID)) }

func (h Holder) isFolder() bool { return filepath.IsAbs(string(h)) }

// overlaps reports whether two holders have files in common.
func (h Holder) overlaps(other Holder) bool {
	if h.isFolder() && other.isFolder() {
		return disk.Within(string(h), string(other)) || disk.Within(string(other), string(h))
	}
	return h == other
}

// overlapping returns a holder and all others with masks that may overlap it.
func (g *group) overlapping(ctx context.Context, h Holder) ([]Holder, error) {
	holders := []Holder{h}
	if !h.isFolder() {
		return holders, nil
	}
	for above := string(h); above != "/"; {
		above = filepath.Dir(above)
		holders = append(holders, Holder(above))
	}
	below, err := g.store.MaskedFoldersBelow(ctx, g.project, string(h))
	for _, folder := range below {
		holders = append(holders, Holder(folder))
	}
	return holders, err
}

func (g *group) recordOf(h Holder) store.SealedID {
	return store.SealedID{Owner: string(h), Kind: store.SealedMasks, Project: g.project}
}

// load returns the stored masks of a holder.
func (g *group) load(ctx context.Context, h Holder) (set, error) {
	content, err := g.vault.Unseal(ctx, g.recordOf(h))
	if errors.Is(err, store.ErrNotFound) {
		return set{}, nil
	} else if err != nil {
		return nil, err
	}
	return decode(content)
}
