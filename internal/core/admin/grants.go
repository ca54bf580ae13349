package admin

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/grant"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// SetGrant gives a grant, or replaces its terms.
func (s *Service) SetGrant(ctx context.Context, caller project.Caller, r api.SetGrantRequest) (api.Grant, error) {
	record := store.Grant{Project: r.ProjectID, Name: r.Grant, Limit: r.Limit, Period: r.Period, Secrets: r.Secrets, ExpiresAt: r.ExpiresAt}
	err := grant.Check(record)
	if err == nil {
		err = s.Projects.Change(ctx, r.ProjectID, func(*project.Policy) error {
			return s.Store.PutGrant(record, r.Reset, caller.Event(api.KindAdminGrant))
		})
	}
	if err != nil {
		return api.Grant{}, err
	}
	return s.Grant(ctx, r.InGrant)
}

// DeleteGrant takes a grant away. What was started under it runs on.
func (s *Service) DeleteGrant(ctx context.Context, caller project.Caller, at api.InGrant) (deleted api.Grant, err error) {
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
		err = api.Errorf(api.NotFound, `the project does not have the grant %s; "sublet grant ls" shows those that it has`, at.Grant)
	}
	return grant.Show(record), err
}

// ListGrants returns a project's grants. They are so few that one page holds them.
func (s *Service) ListGrants(ctx context.Context, id string) (api.List[api.Grant], error) {
	records, err := s.Store.Grants(ctx, id)
	return store.Show(api.List[store.Grant]{Data: records}, grant.Show), err
}
