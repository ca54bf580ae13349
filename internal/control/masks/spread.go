package masks

import (
	"context"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/vault"
)

// A flow is one call of [group.spread]. It changes nothing until all that it would change is known to fit.
type flow struct {
	*group
	stored map[Holder]set // as read so far
	grown  map[Holder]set // to be stored
}

// spread adds values, and on first use those of its mounts, to a sandbox and to all that they can reach from it.
// It returns the other sandboxes among those whose guests have yet to be told.
func (g *group) spread(ctx context.Context, from *Member, given set, storeOwn bool) (others []*Member, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.hasMasks && len(given) == 0 {
		from.loaded = true
		return nil, nil
	}
	f := &flow{group: g, stored: map[Holder]set{}, grown: map[Holder]set{}}
	values := given
	if !from.loaded {
		inherited, err := f.inheritedBy(ctx, from)
		if err != nil {
			return nil, err
		}
		values = inherited.with(given)
	}
	var reached []*Member
	if len(values) > 0 {
		reached = g.reachedFrom(from)
	}
	added := make([]set, len(reached))
	for i, m := range reached {
		added[i] = values.without(m.known)
		if err := f.add(ctx, m, added[i]); err != nil {
			return nil, err
		}
	}
	if own := given.without(from.known); storeOwn && len(own) > 0 {
		if err := f.grow(ctx, Holder(from.sandbox.ID), own); err != nil {
			return nil, err
		}
	}
	g.hasMasks = true
	if err := f.save(); err != nil {
		return nil, err
	}
	from.loaded = true
	for i, m := range reached {
		if len(added[i]) > 0 {
			m.known, m.untold = m.known.with(added[i]), m.untold.with(added[i])
			m.current.Store(false)
		}
		if m != from && len(m.untold) > 0 {
			others = append(others, m)
		}
	}
	return others, nil
}

// reachedFrom returns a sandbox, those that can read what it writes, and so on.
func (g *group) reachedFrom(from *Member) []*Member {
	reached := []*Member{from}
	seen := map[*Member]bool{from: true}
	searched := map[Holder]bool{}
	for i := 0; i < len(reached); i++ {
		for _, written := range reached[i].sandbox.Mounts {
			if !written.Writable || searched[written.Holder] {
				continue
			}
			searched[written.Holder] = true
			reads := func(mount Mount) bool { return mount.Holder.overlaps(written.Holder) }
			for m := range g.members {
				if !seen[m] && slices.ContainsFunc(m.sandbox.Mounts, reads) {
					reached = append(reached, m)
					seen[m] = true
				}
			}
		}
	}
	return reached
}

// inheritedBy returns the stored masks of all that a sandbox can read.
func (f *flow) inheritedBy(ctx context.Context, m *Member) (inherited set, err error) {
	var holders []Holder
	if m.sandbox.Adopted {
		holders = append(holders, Holder(m.sandbox.ID))
	}
	for _, mount := range m.sandbox.Mounts {
		overlapping, err := f.overlapping(ctx, mount.Holder)
		if err != nil {
			return nil, err
		}
		holders = append(holders, overlapping...)
	}
	for _, h := range holders {
		masks, err := f.read(ctx, h)
		if err != nil {
			return nil, err
		}
		if len(masks) > 0 {
			inherited = inherited.with(masks)
		}
	}
	return inherited, nil
}

func (f *flow) read(ctx context.Context, h Holder) (set, error) {
	if masks, found := f.stored[h]; found {
		return masks, nil
	}
	masks, err := f.load(ctx, h)
	f.stored[h] = masks
	return masks, err
}

// add checks that a sandbox has room for new values, and notes them for the holders that it writes to.
func (f *flow) add(ctx context.Context, m *Member, values set) error {
	if len(values) == 0 {
		return nil
	}
	for _, mount := range m.sandbox.Mounts {
		if !mount.Writable {
			continue
		}
		if err := f.grow(ctx, mount.Holder, values); err != nil {
			return err
		}
	}
	if !m.known.with(values).fits() {
		return api.Errorf(api.TooLarge,
			"a sandbox can mask %d different values of secrets, of %d MiB in all, and %s would have more, "+
				"with those of its workspace and snapshot; create a new one, if need be without them",
			maxValues, maxBytes>>20, m.sandbox.ID)
	}
	return nil
}

func (f *flow) grow(ctx context.Context, h Holder, values set) error {
	masks, err := f.read(ctx, h)
	if err != nil || len(values.without(masks)) == 0 {
		return err
	}
	f.grown[h] = masks.with(values).with(f.grown[h])
	if f.grown[h].fits() {
		return nil
	}
	return api.Errorf(api.TooLarge,
		"a workspace masks every value of a secret that was used in it, up to %d of %d MiB in all, "+
			`and this one has no room for another. `+
			`An operator can drop the earlier values of a secret with "sublet secret forget"`,
		maxValues, maxBytes>>20)
}

func (f *flow) save() error {
	if len(f.grown) == 0 {
		return nil
	}
	var texts []vault.Text
	for h, masks := range f.grown {
		texts = append(texts, vault.Text{SealedID: f.recordOf(h), Content: masks.encode()})
	}
	return f.vault.Seal(f.store.PutSealedDurably, texts...)
}
