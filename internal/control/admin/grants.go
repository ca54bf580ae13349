package admin

import (
	"cmp"
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// SetGrant gives a grant, or changes the terms that the request names.
func (s *Service) SetGrant(ctx context.Context, caller project.Caller, r api.SetGrantRequest) (api.Grant, error) {
	err := s.Projects.Change(ctx, r.ProjectID, func(*project.Policy) error {
		apply := func(g *store.Grant) error { return applyTerms(g, r) }
		return s.Store.UpdateGrant(r.ProjectID, r.Grant, apply, r.Reset, caller.Event(api.KindAdminGrant))
	})
	if err != nil {
		return api.Grant{}, err
	}
	return s.Grant(ctx, r.InGrant)
}

// applyTerms keeps the terms that a request leaves out, so that nothing is lifted by omission.
func applyTerms(g *store.Grant, r api.SetGrantRequest) error {
	if r.Clear {
		*g = store.Grant{Project: g.Project, Name: g.Name}
	}
	g.Limit = cmp.Or(r.Limit, g.Limit)
	g.Period = cmp.Or(r.Period, g.Period, api.PeriodTotal)
	if r.Secrets != nil {
		g.Secrets = r.Secrets
	}
	if !r.ExpiresAt.IsZero() {
		g.ExpiresAt = r.ExpiresAt
	}
	if g.Limit == nil && r.Period != "" && r.Period != api.PeriodTotal {
		return api.Errorf(api.InvalidArgument, "a period needs a limit, and the grant has none; give both")
	}
	return project.CheckGrant(*g)
}

// DeleteGrant takes a grant away. What was started under it runs on.
func (s *Service) DeleteGrant(
	ctx context.Context, caller project.Caller, at api.InGrant,
) (deleted api.Grant, err error) {
	err = s.Projects.Change(ctx, at.ProjectID, func(*project.Policy) error {
		if deleted, err = s.Grant(ctx, at); err != nil {
			return err
		}
		return s.Store.DeleteGrant(at.ProjectID, at.Grant, caller.Event(api.KindAdminGrant))
	})
	return deleted, err
}

// Grant returns one grant.
func (s *Service) Grant(ctx context.Context, at api.InGrant) (api.Grant, error) {
	record, err := s.Store.Grant(ctx, at.ProjectID, at.Grant)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			`the project does not have the grant %s; "sublet grant ls" shows those that it has`, at.Grant)
	}
	return project.ShowGrant(record), err
}

// ListGrants returns a project's grants. They are so few that one page holds them.
func (s *Service) ListGrants(ctx context.Context, id string) (api.List[api.Grant], error) {
	records, err := s.Store.Grants(ctx, id)
	return store.Show(api.List[store.Grant]{Data: records}, project.ShowGrant), err
}
