package store

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// UsedSecrets returns the names of the secrets that the audit trail shows a project to have used.
// The answer is complete only if the trail still reaches back to the project's creation.
func (s *Store) UsedSecrets(ctx context.Context, p Project) (used map[string]bool, complete bool, err error) {
	complete, err = value[bool](ctx, s, "SELECT EXISTS (SELECT 1 FROM events WHERE id < $1)",
		firstID(eventPrefix, p.CreatedAt))
	if err != nil {
		return nil, false, err
	}
	used = map[string]bool{}
	// In batches, since a query of PostgreSQL has a timeout.
	const query = "SELECT body FROM events WHERE project_id = $1 AND kind = $2 AND id > $3 ORDER BY id LIMIT 5000"
	for after := ""; ; {
		events, err := all[event](ctx, s, query, p.ID, api.KindSecretUse, after)
		if err != nil || len(events) == 0 {
			return used, complete, err
		}
		for _, e := range events {
			used[e.Secret] = true
			after = e.EventID
		}
	}
}
