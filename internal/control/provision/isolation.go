package provision

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// CheckIsolation refuses an isolation that the machine cannot give.
func (m *Machine) CheckIsolation(isolation api.Isolation) error {
	if isolation != api.IsolationGVisor {
		return nil
	} else if m.CheckGVisor == nil {
		return api.Errorf(api.Unsupported, "gVisor is not installed on this server")
	} else if err := m.CheckGVisor(); err != nil {
		return api.Errorf(api.Unsupported, "%v", err)
	}
	return nil
}

// WantedIsolation returns the isolation that a call names, or else its default.
// It refuses one that is weaker than the project's minimum.
func (p *Provisioner) WantedIsolation(
	ctx context.Context, caller project.Caller, named api.Isolation,
) (api.Isolation, error) {
	least, err := p.AtLeastMinimum(ctx, caller.Project, named)
	switch {
	case err != nil:
		return "", err
	case named == "":
		return least.AtLeast(caller.Defaults.Isolation), nil
	case named != least:
		return "", api.Errorf(api.PermissionDenied, "isolation must be %s in this project; leave it out. "+
			"An operator can change that with: sublet project limits %s --min-isolation %s",
			least, caller.Project, named)
	}
	return named, nil
}

// Isolation is [Provisioner.WantedIsolation] for work that is to start on this machine.
func (p *Provisioner) Isolation(
	ctx context.Context, caller project.Caller, named api.Isolation,
) (api.Isolation, error) {
	isolation, err := p.WantedIsolation(ctx, caller, named)
	if err != nil {
		return "", err
	}
	return isolation, p.CheckIsolation(isolation)
}

// Resolve returns what a call's sandbox starts from, and its isolation.
// If the call names none, that is no weaker than its snapshot's.
func (p *Provisioner) Resolve(
	ctx context.Context, caller project.Caller, choice catalog.Choice, named api.Isolation,
) (store.Origin, api.Isolation, error) {
	isolation, err := p.Isolation(ctx, caller, named) // first, so that a refused call pulls no image
	if err != nil {
		return store.Origin{}, "", err
	}
	origin, err := p.Catalog.Resolve(ctx, caller, choice)
	if err != nil || named != "" || origin.Snapshot == "" {
		return origin, isolation, err
	}
	snapshot, err := p.Store.SnapshotByID(ctx, origin.Snapshot)
	if err != nil {
		return origin, "", err
	}
	isolation = isolation.AtLeast(snapshot.Isolation)
	return origin, isolation, p.CheckIsolation(isolation)
}

// AtLeastMinimum returns an isolation, or the project's minimum if that is stronger.
func (p *Provisioner) AtLeastMinimum(ctx context.Context, project string, own api.Isolation) (api.Isolation, error) {
	policy, err := p.Projects.Policy(ctx, project)
	if err != nil {
		return "", err
	}
	return own.AtLeast(policy.Limits.MinIsolation), nil
}

// IsolationNow returns the isolation for the next sandbox of work that was admitted earlier, since when the
// project's minimum may have been raised. It refuses one that the machine cannot give.
func (p *Provisioner) IsolationNow(ctx context.Context, project string, own api.Isolation) (api.Isolation, error) {
	isolation, err := p.AtLeastMinimum(ctx, project, own)
	if err != nil {
		return "", err
	}
	return isolation, p.CheckIsolation(isolation)
}
