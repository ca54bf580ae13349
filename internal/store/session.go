package store

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// SessionStage returns the newest event of a session, which has no other record.
func (s *Store) SessionStage(ctx context.Context, id string) (api.Event, error) {
	e, err := one[event](ctx, s, "SELECT body FROM events WHERE subject_id = $1 ORDER BY id DESC LIMIT 1", id)
	return e.Event, err
}

// AdvanceSession records a session's next event, or returns [ErrNotFound] if its newest is not of the kind from.
func (s *Store) AdvanceSession(ctx context.Context, from api.Kind, next api.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.transact([]api.Event{next}, func() error {
		// No other event can be written until this one is.
		stage, err := s.SessionStage(ctx, next.SessionID)
		if err == nil && stage.Kind != from {
			return ErrNotFound
		}
		return err
	})
}

// TokenByID returns one token, of any project or the admin's.
func (s *Store) TokenByID(ctx context.Context, id string) (Token, error) {
	return one[Token](ctx, s, selectTokens+"WHERE id = $1", id)
}
