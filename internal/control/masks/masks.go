// Package masks makes a secret's mask follow its value into whatever can hold it.
//
// A holder is a place where files outlive a sandbox: a workspace, a folder of the host or a snapshot.
// Its masks are the values that could have been written to it, and are stored under the master key.
// A sandbox masks what it was given and the masks of every holder that it mounts, and adds all of
// those to each holder that it can write to. Masks never pass from one project to another.
//
// For example, a job with the value V runs on the workspace W, where a sandbox S is live. Before the
// job's command starts, V is stored for W and the guest of S masks it. A snapshot of S then gets V,
// and so does a workspace that a sandbox from that snapshot mounts.
//
// Call [Keeper.Join] for each sandbox, [Member.Start] before its first command, [Member.Give] before
// each later one, and [Member.Leave] at its end.
package masks

import (
	"context"
	"fmt"
	"sync"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Keeper keeps the masks of one node's holders. It is safe for concurrent use.
type Keeper struct {
	store *store.Store
	vault *vault.Vault

	mu     sync.Mutex
	groups map[string]*group // by project
}

// A group is the sandboxes of one project, among which masks can flow.
type group struct {
	*Keeper
	project string

	// mu is held while masks are loaded or stored, and never while a guest is called.
	mu sync.Mutex
	// hasMasks is false until the project's first mask, and saves work without secrets every query.
	hasMasks bool
	members  map[*Member]bool // those that mount a holder
}

// Open returns the keeper of this node. Call it before any work.
func Open(ctx context.Context, s *store.Store, v *vault.Vault, projects *project.Directory) (*Keeper, error) {
	k := &Keeper{store: s, vault: v, groups: map[string]*group{}}
	if err := k.backfill(ctx, projects); err != nil {
		return nil, fmt.Errorf("giving masks to what is from before the upgrade: %w", err)
	}
	masked, err := s.ProjectsWithMasks(ctx)
	for _, id := range masked {
		k.group(id).hasMasks = true
	}
	return k, err
}

func (k *Keeper) group(project string) *group {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.groups[project] == nil {
		k.groups[project] = &group{Keeper: k, project: project, members: map[*Member]bool{}}
	}
	return k.groups[project]
}
