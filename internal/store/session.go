package store

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const selectSessionStage = "SELECT body FROM events WHERE subject_id = $1 ORDER BY id DESC LIMIT 1"

// SessionStage returns the newest event of a session, which has no other record.
func (s *Store) SessionStage(ctx context.Context, id string) (api.Event, error) {
	e, err := one[event](ctx, s, selectSessionStage, id)
	return e.Event, err
}

// AdvanceSession records a session's next event, or returns [ErrNotFound] if its newest is not of the kind from.
func (s *Store) AdvanceSession(ctx context.Context, from api.Kind, next api.Event) error {
	return s.commit(txOptions{lock: next.SessionID}, []api.Event{next}, func(tx transaction) error {
		stage, err := one[event](ctx, tx, selectSessionStage, next.SessionID)
		if err == nil && stage.Kind != from {
			return ErrNotFound
		}
		return err
	})
}
