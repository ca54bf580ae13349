package admin

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// CreateToken issues a token.
func (s *Service) CreateToken(caller project.Caller, r api.CreateTokenRequest) (api.IssuedToken, error) {
	wanted := store.Token{Project: r.ProjectID, Name: r.Name, ExpiresAt: r.ExpiresAt}
	record, token, err := s.Projects.Issue(wanted, false, caller.Event(api.KindAdminToken))
	return api.IssuedToken{Token: showToken(record), Bearer: token}, err
}

// Token returns one token.
func (s *Service) Token(ctx context.Context, at api.InToken) (api.Token, error) {
	record, err := s.Store.Token(ctx, at.ProjectID, at.TokenID)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			`the project has no token with that token_id; "sublet token ls" shows a project's tokens`)
	}
	return showToken(record), err
}

// ListTokens returns a project's tokens, with those that no longer work.
func (s *Service) ListTokens(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Token], error) {
	records, err := s.Store.Tokens(ctx, r.ProjectID, r.Page)
	return store.Show(records, showToken), err
}

// RevokeToken revokes a token. It is safe to repeat.
func (s *Service) RevokeToken(
	ctx context.Context, caller project.Caller, r api.RevokeTokenRequest,
) (revoked api.RevokedToken, err error) {
	ctx = context.WithoutCancel(ctx)
	if _, err := s.Token(ctx, r.InToken); err != nil {
		return revoked, err
	}
	if err := s.Projects.Revoke(r.ProjectID, r.TokenID, caller.Event(api.KindAdminToken)); err != nil {
		return revoked, err
	}
	var ended Ended
	var endErr error
	if r.Terminate {
		ended, endErr = s.endWorkOf(ctx, r.TokenID)
	}
	revoked.Stopped = ended.Stopped
	revoked.Processes = ended.Processes
	revoked.Token, err = s.Token(ctx, r.InToken)
	return revoked, errors.Join(err, endErr)
}

// endWorkOf ends what a token has started, by itself or through the OAuth connections that it approved.
func (s *Service) endWorkOf(ctx context.Context, token string) (all Ended, err error) {
	connections, err := s.Store.ConnectionsApprovedBy(ctx, token)
	for _, id := range append([]string{token}, connections...) {
		ended, endErr := s.End(ctx, Ending{Token: id})
		all.add(ended)
		err = errors.Join(err, endErr)
	}
	return all, err
}

func showToken(t store.Token) api.Token {
	return api.Token{
		TokenID: t.ID, ProjectID: t.Project, Name: t.Name, OAuthClient: t.OAuthClient, ApprovedBy: t.ApprovedBy,
		CreatedAt: t.CreatedAt, ExpiresAt: store.Optional(t.ExpiresAt), RevokedAt: store.Optional(t.RevokedAt),
	}
}
