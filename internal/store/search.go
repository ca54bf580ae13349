package store

import (
	"context"
	"fmt"

	"github.com/sublet-sh/sublet/api"
)

// A search is for those of a project's sandboxes or jobs that are in a state and have some labels.
type search struct {
	table   table
	index   labelIndex
	project string
	// live and ended, if one is set, narrow it. Each has an index.
	live, ended bool
	// column must have the value state, unless that is empty.
	column, state string
	labels        Labels
}

// find returns one page of them. Among ended records, it reads those with the rarest label.
func find[T any, R listed[T]](
	ctx context.Context, s *Store, q search, p api.Page, labelsOf func(T) Labels,
) (api.List[T], error) {
	from := q.table.selectAll
	where := "WHERE project_id = $1"
	order := "id"
	args := []any{q.project}
	equal := func(column string, value any) {
		args = append(args, value)
		where += fmt.Sprintf(" AND %s = $%d", column, len(args))
	}
	if q.live {
		where += " AND ended_at IS NULL"
	} else if q.ended {
		where += " AND ended_at IS NOT NULL"
	}
	if q.state != "" {
		equal(q.column, q.state)
	}
	if !q.live && len(q.labels) > 0 {
		digest, err := q.index.rarest(ctx, s, q.labels.digests(q.project))
		if err != nil {
			return api.List[T]{}, err
		}
		from = from + "JOIN " + string(q.index) + " ON owner = id "
		order = "owner"
		equal("digest", digest)
	}
	keep := func(record T) bool { return labelsOf(record).Has(q.labels) }
	return pageBy[T, R](ctx, s, order, p, keep, from+where, args...)
}
