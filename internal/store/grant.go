package store

import (
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Grant is the record of a grant.
type Grant struct {
	Project   string
	Name      api.GrantName
	Limit     *int // nil if unlimited, and then uses are not counted
	Period    api.Period
	Secrets   []string // nil for all
	ExpiresAt time.Time
	// Used counts the uses in the period that began at UsedSince, in microseconds since 1970.
	Used      int
	UsedSince int64
}

var grants = newTable("grants",
	"project_id", "name", "use_limit", "period", "secrets", "expires_at", "used", "used_since")

func (g *Grant) fields() []any {
	return []any{
		&g.Project, &g.Name, &g.Limit, &g.Period, asJSON(&g.Secrets), instant{&g.ExpiresAt}, &g.Used, &g.UsedSince,
	}
}

// UpdateGrant stores the grant as apply changes it. For a new grant, apply gets only the project and the name.
// The count of uses is kept, unless reset is set, the period changes, or the grant had no limit.
func (s *Store) UpdateGrant(
	project string, name api.GrantName, apply func(*Grant) error, reset bool, event api.Event,
) error {
	return s.administerIf(func(tx transaction) error {
		g, err := one[Grant](context.Background(), tx,
			grants.selectAll+"WHERE project_id = $1 AND name = $2", project, name)
		if errors.Is(err, ErrNotFound) {
			g = Grant{Project: project, Name: name}
		} else if err != nil {
			return err
		}
		if err := apply(&g); err != nil {
			return err
		}
		return applyAll(tx, putGrant(g, reset))
	}, event)
}

func putGrant(g Grant, reset bool) change {
	const anew = "$9 OR grants.period <> excluded.period OR grants.use_limit IS NULL"
	return change{grants.insert + `ON CONFLICT (project_id, name) DO UPDATE SET
		use_limit = excluded.use_limit, period = excluded.period,
		secrets = excluded.secrets, expires_at = excluded.expires_at,
		used = CASE WHEN ` + anew + ` THEN 0 ELSE grants.used END,
		used_since = CASE WHEN ` + anew + ` THEN 0 ELSE grants.used_since END`,
		append(g.fields(), reset)}
}

// DeleteGrant takes a grant away.
func (s *Store) DeleteGrant(project string, name api.GrantName, event api.Event) error {
	return s.administer(event, deleteNamed("grants", project, string(name)))
}

// Grant returns one of a project's grants.
func (s *Store) Grant(ctx context.Context, project string, name api.GrantName) (Grant, error) {
	return one[Grant](ctx, s, grants.selectAll+"WHERE project_id = $1 AND name = $2", project, name)
}

// Grants returns a project's grants.
func (s *Store) Grants(ctx context.Context, project string) ([]Grant, error) {
	return all[Grant](ctx, s, grants.selectAll+"WHERE project_id = $1 ORDER BY name", project)
}
