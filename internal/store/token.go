package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Token is a credential, of which only a hash is kept.
type Token struct {
	ID        string
	Project   string // empty for the admin's
	Name      string
	Hash      string
	CreatedAt time.Time
	ExpiresAt time.Time
	RevokedAt time.Time
	// OAuthClient and ApprovedBy, a token's id, are set only for the token of a [Connection].
	OAuthClient string
	ApprovedBy  string
}

// revokedAt counts a connection as revoked with the token that approved it, however that was revoked.
const revokedAt = `COALESCE(revoked_at,
	(SELECT approver.revoked_at FROM tokens AS approver WHERE approver.id = tokens.approved_by))`

const selectTokens = "SELECT id, COALESCE(project_id, ''), name, hash, created_at, expires_at, " + revokedAt +
	", oauth_client, approved_by FROM tokens "

func (t *Token) fields() []any {
	return []any{
		&t.ID, &t.Project, &t.Name, &t.Hash, instant{&t.CreatedAt}, instant{&t.ExpiresAt}, instant{&t.RevokedAt},
		&t.OAuthClient, &t.ApprovedBy,
	}
}

func (t *Token) key() string { return t.ID }

// CreateToken stores a token. With replace, it revokes the others of the same name and project.
func (s *Store) CreateToken(t Token, replace bool, event api.Event) error {
	return s.administer(event,
		change{
			`UPDATE tokens SET revoked_at = $3
				WHERE $4 AND COALESCE(project_id, '') = $1 AND name = $2 AND approved_by = '' AND revoked_at IS NULL`,
			[]any{t.Project, t.Name, instant{&t.CreatedAt}, replace},
		},
		insertToken(t))
}

func insertToken(t Token) change {
	return change{`INSERT INTO tokens
		(id, project_id, name, hash, created_at, expires_at, revoked_at, oauth_client, approved_by)
		VALUES ($1, NULLIF($2, ''), $3, $4, $5, $6, $7, $8, $9)`, t.fields()}
}

// RevokeTokens revokes one of a project's tokens, or all of them if id is empty.
func (s *Store) RevokeTokens(project, id string, event api.Event) error {
	return s.administer(event, change{
		"UPDATE tokens SET revoked_at = $3 WHERE project_id = $1 AND $2 IN (id, '') AND revoked_at IS NULL",
		[]any{project, id, Now().UnixMicro()},
	})
}

// Token returns one of a project's tokens.
func (s *Store) Token(ctx context.Context, project, id string) (Token, error) {
	return one[Token](ctx, s, selectTokens+"WHERE project_id = $1 AND id = $2", project, id)
}

// TokenByID returns one token, of any project or the admin's.
func (s *Store) TokenByID(ctx context.Context, id string) (Token, error) {
	return one[Token](ctx, s, selectTokens+"WHERE id = $1", id)
}

// TokenByHash returns one token.
func (s *Store) TokenByHash(ctx context.Context, hash string) (Token, error) {
	return one[Token](ctx, s, selectTokens+"WHERE hash = $1", hash)
}

// AnyAdminToken returns one of the admin's tokens. There is one from the first start on.
func (s *Store) AnyAdminToken(ctx context.Context) (Token, error) {
	return one[Token](ctx, s, selectTokens+"WHERE project_id IS NULL LIMIT 1")
}

// UnrevokedTokens returns every project's tokens that have not been revoked.
func (s *Store) UnrevokedTokens(ctx context.Context) ([]Token, error) {
	return all[Token](ctx, s, selectTokens+"WHERE project_id IS NOT NULL AND "+revokedAt+" IS NULL")
}

// UnrevokedTokenIDs returns the ids of the tokens that have not been revoked, the admin's among them.
func (s *Store) UnrevokedTokenIDs(ctx context.Context) (map[string]bool, error) {
	ids := map[string]bool{}
	return ids, scan(ctx, s, func(id scalar[string]) bool {
		ids[id.value] = true
		return true
	}, "SELECT id FROM tokens WHERE "+revokedAt+" IS NULL")
}

// Tokens lists a project's tokens.
func (s *Store) Tokens(ctx context.Context, project string, p api.Page) (api.List[Token], error) {
	return page[Token](ctx, s, p, nil, selectTokens+"WHERE project_id = $1", project)
}
