package oauth

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

var errBadAccess = api.Errorf(api.Unauthenticated,
	"the access token has expired, or is for another resource; refresh it, or connect again")

// IsAccessToken tells an access token from a project's token.
func IsAccessToken(token string) bool { return strings.HasPrefix(token, project.AccessPrefix) }

// Authenticate returns as whom an access token acts at an issuer's resource. The caller stays valid for as long as the
// connection, so no call is cut off because the token that began it expires. A connection that has ended comes with
// the error, as in [project.Directory.Authenticate].
func (s *Service) Authenticate(ctx context.Context, issuer, token string) (project.Caller, error) {
	c, err := s.Store.ConnectionByAccess(ctx, project.Hash(token))
	if err != nil {
		return project.Caller{}, ifNotFound(err, errBadAccess)
	}
	access := c.Access
	if !matches(token, access.Hash) {
		access = c.PreviousAccess
	}
	if c.Resource != issuer+ResourcePath || time.Since(access.IssuedAt) > accessLifetime {
		return project.Caller{}, errBadAccess
	}
	caller, err := s.Projects.Impersonate(ctx, c.TokenID)
	if api.CodeOf(err) == api.Unauthenticated {
		err = errEnded
	}
	return caller, err
}

// Revoke ends the connection of an access or a refresh token, for its client.
// As RFC 7009 has it, a token that is not known is no error.
func (s *Service) Revoke(ctx context.Context, client Credentials, token string) error {
	if err := client.check(); err != nil {
		return err
	}
	if token == "" {
		return Errorf(InvalidRequest, "token is required")
	}
	find, key := s.Store.ConnectionByFamily, familyOf(token)
	if IsAccessToken(token) {
		find, key = s.Store.ConnectionByAccess, token
	}
	c, err := find(ctx, project.Hash(key))
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	case !matches(client.ID, c.ClientHash):
		return Errorf(InvalidGrant, "the token was given to another client")
	}
	return s.revoke(ctx, c.TokenID, "by_client")
}

// revoke ends a connection on every node, unless it has ended.
func (s *Service) revoke(ctx context.Context, id, reason string) error {
	record, err := s.Store.TokenByID(ctx, id)
	if err != nil || hasEnded(record) {
		return ifNotFound(err, nil)
	}
	if s.Cluster != nil {
		defer s.Cluster.Announce(ctx)
	}
	event := newEvent(ctx, api.KindOAuthRevoke, record.Project, id)
	event.Arguments = map[string]string{"reason": reason}
	return s.Projects.Revoke(record.Project, id, event)
}
