package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Connection holds the hashes by which an OAuth client proves that it may act as a [Token].
type Connection struct {
	TokenID    string
	ClientHash string
	// Resource is the one URL at which its access tokens work.
	Resource string
	// FamilyHash is of the part that all its refresh tokens share.
	FamilyHash string
	// Salt is what the current tokens were derived with, from the refresh token before them.
	Salt        string
	RefreshHash string
	Access      AccessToken
	// PreviousAccess works until it expires, for requests that were sent as the client refreshed.
	PreviousAccess AccessToken
}

// An AccessToken is what is kept of one.
type AccessToken struct {
	Hash     string
	IssuedAt time.Time
}

var connections = newTable("oauth_connections", "token_id", "client_hash", "resource", "family_hash", "salt",
	"refresh_hash", "access_hash", "issued_at", "previous_access_hash", "previous_issued_at")

func (c *Connection) fields() []any {
	return []any{
		&c.TokenID, &c.ClientHash, &c.Resource, &c.FamilyHash, &c.Salt, &c.RefreshHash,
		&c.Access.Hash, instant{&c.Access.IssuedAt}, &c.PreviousAccess.Hash, instant{&c.PreviousAccess.IssuedAt},
	}
}

// The refusals of [Store.CreateConnection].
var (
	ErrConnectionExists   = errors.New("a connection with that id exists")
	ErrTooManyConnections = errors.New("the token has approved too many connections")
)

// CreateConnection stores a connection with its token,
// unless its approver already has limit connections that work in the project.
func (s *Store) CreateConnection(ctx context.Context, t Token, c Connection, limit int, event api.Event) error {
	options := txOptions{durable: true, lock: "connections"}
	return s.commit(options, []api.Event{event}, func(tx transaction) error {
		exists, err := value[bool](ctx, tx, "SELECT EXISTS (SELECT 1 FROM tokens WHERE id = $1)", t.ID)
		if err != nil || exists {
			return cmp.Or(err, ErrConnectionExists)
		}
		live, err := value[int](ctx, tx, `SELECT COUNT(*) FROM tokens
			WHERE project_id = $1 AND approved_by = $2 AND revoked_at IS NULL AND expires_at > $3`,
			t.Project, t.ApprovedBy, Now().UnixMicro())
		if err != nil || live >= limit {
			return cmp.Or(err, ErrTooManyConnections)
		}
		return applyAll(tx, insertToken(t), change{connections.insert, c.fields()})
	})
}

// RotateConnection stores a connection's next tokens.
// It returns [ErrNotFound] if the hash of its refresh token is no longer from.
func (s *Store) RotateConnection(from string, next Connection, event api.Event) error {
	return s.commit(txOptions{durable: true}, []api.Event{event}, func(tx transaction) error {
		return require(tx, change{
			`UPDATE oauth_connections SET previous_access_hash = access_hash, previous_issued_at = issued_at,
				salt = $3, refresh_hash = $4, access_hash = $5, issued_at = $6
				WHERE token_id = $1 AND refresh_hash = $2`,
			[]any{next.TokenID, from, next.Salt, next.RefreshHash, next.Access.Hash, instant{&next.Access.IssuedAt}},
		}, ErrNotFound)
	})
}

// ConnectionByFamily returns the connection of a refresh token, of any age.
func (s *Store) ConnectionByFamily(ctx context.Context, hash string) (Connection, error) {
	return one[Connection](ctx, s, connections.selectAll+"WHERE family_hash = $1", hash)
}

// ConnectionByAccess returns the connection that has an access token as its current or its previous one.
func (s *Store) ConnectionByAccess(ctx context.Context, hash string) (Connection, error) {
	return one[Connection](ctx, s, connections.selectAll+"WHERE access_hash = $1 OR previous_access_hash = $1", hash)
}

// ConnectionsApprovedBy returns the ids of the connections that a token has approved, with those that have ended.
func (s *Store) ConnectionsApprovedBy(ctx context.Context, id string) ([]string, error) {
	return texts(ctx, s, "SELECT id FROM tokens WHERE approved_by = $1", id)
}
