package store

import (
	"context"
	"time"
)

// A Project owns sandboxes, jobs and workspaces.
type Project struct {
	ID        string
	Slot      int
	CreatedAt time.Time
}

var projects = newTable("projects", "id", "slot", "created_at")

func (p *Project) fields() []any { return []any{&p.ID, &p.Slot, instant{&p.CreatedAt}} }

// EnsureProject creates a project unless it exists.
func (s *Store) EnsureProject(id string) error {
	return s.write(change{`INSERT INTO projects (id, slot, created_at)
		VALUES ($1, (SELECT COALESCE(MAX(slot) + 1, 0) FROM projects), $2) ON CONFLICT (id) DO NOTHING`,
		[]any{id, Now().UnixMicro()}})
}

// Project returns one project.
func (s *Store) Project(ctx context.Context, id string) (Project, error) {
	return one[Project](ctx, s, projects.selectAll+"WHERE id = $1", id)
}

// A Token is a credential, of which only a hash is kept.
type Token struct {
	ID        string
	Project   string // empty for the admin's
	Name      string
	Hash      string
	CreatedAt time.Time
}

func (t *Token) fields() []any {
	return []any{&t.ID, &t.Project, &t.Name, &t.Hash, instant{&t.CreatedAt}}
}

// ReplaceToken stores a token in place of any with the same name and project.
func (s *Store) ReplaceToken(t Token) error {
	return s.write(
		change{"DELETE FROM tokens WHERE COALESCE(project_id, '') = $1 AND name = $2", []any{t.Project, t.Name}},
		change{"INSERT INTO tokens (id, project_id, name, hash, created_at) VALUES ($1, NULLIF($2, ''), $3, $4, $5)", t.fields()})
}

// TokenByHash returns one token.
func (s *Store) TokenByHash(ctx context.Context, hash string) (Token, error) {
	return one[Token](ctx, s, "SELECT id, COALESCE(project_id, ''), name, hash, created_at FROM tokens WHERE hash = $1", hash)
}
