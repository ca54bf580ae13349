package masks

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A Sandbox describes the sandbox of a lease or a job.
type Sandbox struct {
	Project, ID string
	Mounts      []Mount
	// Adopted says that it has run before, so that there may be masks under its id.
	Adopted bool
	// Tell has the guest mask values, which have no variables.
	Tell func([]guestapi.Secret) error
}

// A Member is a live sandbox, as far as masks go. It is safe for concurrent use.
type Member struct {
	sandbox Sandbox
	group   *group
	// current is set while the guest is known to have all its masks.
	current atomic.Bool
	// telling is held while the guest is called, so that nobody takes it for told too early.
	telling sync.Mutex

	// The group's lock guards these. The sets are replaced, never changed.
	loaded bool // the masks of its mounts are in known
	known  set
	untold set // the part of known that the guest may lack
}

// Join adds a sandbox. From now on its Tell can be called at any time.
func (k *Keeper) Join(s Sandbox) *Member {
	m := &Member{sandbox: s, group: k.group(s.Project)}
	if len(s.Mounts) > 0 {
		m.group.mu.Lock()
		defer m.group.mu.Unlock()
		m.group.members[m] = true
	}
	return m
}

// Leave removes a sandbox that has ended. The member may be nil.
func (m *Member) Leave() {
	if m != nil && len(m.sandbox.Mounts) > 0 {
		m.group.mu.Lock()
		defer m.group.mu.Unlock()
		delete(m.group.members, m)
	}
}

// Start is [Member.Give] for a sandbox that has no record yet. A lease stores [Member.Own] with its record.
func (m *Member) Start(ctx context.Context, secrets []guestapi.Secret) error {
	return m.give(ctx, secrets, false)
}

// Give returns when it is safe to give the sandbox these secrets: their masks are stored for every
// holder that they can reach, and every other sandbox that they can reach masks them. The sandbox
// itself then masks all but these, which the caller sends with the command. There may be no secrets.
func (m *Member) Give(ctx context.Context, secrets []guestapi.Secret) error {
	return m.give(ctx, secrets, !m.writes())
}

func (m *Member) give(ctx context.Context, secrets []guestapi.Secret, storeOwn bool) error {
	if len(secrets) == 0 && m.current.Load() {
		return nil
	}
	given := setOf(secrets)
	others, err := m.group.spread(ctx, m, given, storeOwn)
	if err != nil {
		return err
	}
	errs := make([]error, len(others))
	var telling sync.WaitGroup
	for i, other := range others {
		telling.Go(func() { errs[i] = other.tellAsNeighbour() })
	}
	err = m.tell(given)
	telling.Wait()
	return errors.Join(append(errs, err)...)
}

// tell sends the guest the masks that it may lack, apart from some.
func (m *Member) tell(except set) error {
	m.telling.Lock()
	defer m.telling.Unlock()
	g := m.group
	g.mu.Lock()
	due := m.untold.without(except)
	g.mu.Unlock()
	if len(due) > 0 {
		if err := m.sandbox.Tell(due.secrets()); err != nil {
			return err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	m.untold = m.untold.without(due)
	m.current.Store(m.loaded && len(m.untold) == 0)
	return nil
}

// tellAsNeighbour is tell on behalf of another sandbox's command, whose caller gets the error.
func (m *Member) tellAsNeighbour() error {
	err := m.tell(nil)
	if err == nil || api.CodeOf(err) == api.SandboxEnded {
		return nil
	}
	return api.Errorf(api.Unavailable,
		"%s shares the workspace and could not be made to mask a secret first, so nothing ran; "+
			"try again, or end %[1]s. The cause: %v", m.sandbox.ID, err)
}

func (m *Member) writes() bool {
	return slices.ContainsFunc(m.sandbox.Mounts, func(mount Mount) bool { return mount.Writable })
}

// Own returns what to store with the record of a new sandbox, so that a later server knows what it was given.
// That is nothing if it can write to a holder, which has those masks already.
func (m *Member) Own(given []guestapi.Secret) []vault.Text {
	if len(given) == 0 || m.writes() {
		return nil
	}
	return []vault.Text{{SealedID: m.group.recordOf(Holder(m.sandbox.ID)), Content: setOf(given).encode()}}
}

// CopyTo gives a new holder all the sandbox's masks. Call it after the files have been
// copied, and before the durable write of the holder's record, which covers this write too.
func (m *Member) CopyTo(ctx context.Context, h Holder) error {
	g := m.group
	if _, err := g.spread(ctx, m, nil, false); err != nil {
		return err
	}
	g.mu.Lock()
	known := m.known
	g.mu.Unlock()
	if len(known) == 0 {
		return nil
	}
	return g.vault.Seal(g.store.PutSealed, vault.Text{SealedID: g.recordOf(h), Content: known.encode()})
}
