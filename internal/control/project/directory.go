package project

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/sublet-sh/sublet/api"

	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Directory holds the projects and tokens that are in use. It is safe for concurrent use.
type Directory struct {
	Store *store.Store
	// Changed, if set, is called after each change of a project's policy. [Directory.Refresh] needs it.
	Changed func(project string)

	// changing is held by a change and by a load, so that nothing stale is ever kept. A hit takes no lock.
	changing    sync.Mutex
	policies    cache[*Policy]     // by project
	credentials cache[*credential] // by hash
}

// ErrNoProject refuses the id of a project that does not exist.
var ErrNoProject = api.Errorf(api.NotFound,
	`there is no project with that project_id; "sublet project ls" shows those that exist`)

// Policy returns a project's policy.
func (d *Directory) Policy(ctx context.Context, id string) (*Policy, error) {
	if policy := d.policies.get(id); policy != nil {
		return policy, nil
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	return d.load(ctx, id)
}

// defaultIsolation is for projects that name none. The end-to-end tests set it as they link, to run under gVisor.
var defaultIsolation string

func (d *Directory) load(ctx context.Context, id string) (*Policy, error) {
	record, err := d.Store.Project(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrNoProject
	} else if err != nil {
		return nil, err
	}
	grants, err := d.Store.Grants(ctx, id)
	if err != nil {
		return nil, err
	}
	record.Defaults.Isolation = cmp.Or(record.Defaults.Isolation, api.Isolation(defaultIsolation))
	policy := &Policy{Project: record, Grants: Grants{Project: id, All: grants}}
	if policy.SSHHosts, err = d.Store.SSHHostsOf(ctx, id); err != nil {
		return nil, err
	}
	policy.Hosts, _ = egress.ParseList(record.Network.AllowHosts) // it was checked, and would otherwise allow nothing
	d.policies.Store(id, policy)
	return policy, nil
}

// Create stores a new project with its first grants.
func (d *Directory) Create(ctx context.Context, record store.Project, event api.Event, grants ...store.Grant) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	if _, err := d.load(ctx, record.ID); err == nil {
		return api.Errorf(api.Conflict,
			"a project with that project_id exists; choose another, or delete that one first")
	} else if !errors.Is(err, ErrNoProject) {
		return err
	}
	return d.Store.CreateProject(record, event, grants...)
}

// Change calls write, which changes the records of a project that exists.
func (d *Directory) Change(ctx context.Context, id string, write func(*Policy) error) error {
	if d.Changed != nil {
		defer d.Changed(id)
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	policy, err := d.load(ctx, id)
	if err != nil {
		return err
	}
	defer d.policies.Delete(id)
	return write(policy)
}

// Delete deletes a project's records.
func (d *Directory) Delete(ctx context.Context, id string, event api.Event) error {
	return d.Change(ctx, id, func(*Policy) error {
		defer d.withdraw(func(t store.Token) bool { return t.Project == id })
		return d.Store.DeleteProject(id, event)
	})
}

// Refresh reads again all that is in memory, which another node may have changed.
func (d *Directory) Refresh(ctx context.Context) error {
	var projects []string
	defer func() {
		for _, id := range projects {
			d.Changed(id)
		}
	}()
	d.changing.Lock()
	defer d.changing.Unlock()
	for key := range d.policies.Range {
		id, _ := key.(string)
		if _, err := d.load(ctx, id); errors.Is(err, ErrNoProject) {
			d.policies.Delete(id)
		} else if err != nil {
			return err
		}
		projects = append(projects, id)
	}
	valid, err := d.Store.UnrevokedTokenIDs(ctx)
	if err == nil {
		d.withdraw(func(t store.Token) bool { return !valid[t.ID] })
	}
	return err
}

type cache[T any] struct{ sync.Map }

func (c *cache[T]) get(key string) T {
	entry, _ := c.Load(key)
	value, _ := entry.(T)
	return value
}
