package store

import (
	"context"
	"time"
)

// A Line is the queue for a project's slots of one kind, which the nodes share.
type Line struct{ Kind, Project string }

func (l *Line) fields() []any { return []any{&l.Kind, &l.Project} }

// A Share is one node's part of a line.
type Share struct {
	Node          string
	Held, Waiting int
	// Since is when the first of those who wait came.
	Since time.Time
}

func (s *Share) fields() []any { return []any{&s.Node, &s.Held, &s.Waiting, instant{&s.Since}} }

const selectOtherShares = `SELECT node, held, waiting, waiting_since FROM slots
	WHERE kind = $1 AND project_id = $2 AND node <> $3 AND held + waiting > 0 ORDER BY waiting_since, node`

// OtherShares returns the other nodes' shares, with the one that has waited longest first.
func (s *Store) OtherShares(ctx context.Context, l Line) ([]Share, error) {
	return all[Share](ctx, s, selectOtherShares, l.Kind, l.Project, s.node)
}

// ProjectsWithShares returns the projects in whose lines of one kind this node holds or awaits slots.
func (s *Store) ProjectsWithShares(ctx context.Context, kind string) (projects []string, err error) {
	err = scan(ctx, s, func(l Line) bool {
		projects = append(projects, l.Project)
		return true
	}, "SELECT kind, project_id FROM slots WHERE kind = $1 AND node = $2 AND held + waiting > 0", kind, s.node)
	return projects, err
}

// SetShare stores the share that decide chooses for this node. The others cannot change meanwhile.
func (s *Store) SetShare(l Line, decide func(others []Share) Share) error {
	return s.transact(txOptions{transient: true, lock: l.Kind + " " + l.Project}, func(tx transaction) error {
		others, err := all[Share](context.Background(), tx, selectOtherShares, l.Kind, l.Project, s.node)
		if err != nil {
			return err
		}
		own := decide(others)
		own.Node = s.node
		// FOR KEY SHARE waits for DeclareDown, which would otherwise miss this share. It does not wait for a heartbeat.
		return require(tx, change{`INSERT INTO slots (node, held, waiting, waiting_since, kind, project_id)
			SELECT name, $2, $3, $4, $5, $6 FROM nodes WHERE name = $1 AND state <> 'down' FOR KEY SHARE
			ON CONFLICT (kind, project_id, node) DO UPDATE SET
				held = excluded.held, waiting = excluded.waiting, waiting_since = excluded.waiting_since`,
			append(own.fields(), l.Kind, l.Project)}, ErrDeclaredDown)
	})
}
