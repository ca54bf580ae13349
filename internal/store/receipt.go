package store

import (
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Receipt is all that is written with a new sandbox, process or job. Being one
// transaction, nothing runs uncounted or unrecorded, and a refusal counts nothing.
type Receipt struct {
	Key    Key
	Uses   []Use
	Events []api.Event
}

// A Use takes from a grant that has a limit.
type Use struct {
	Project string
	Grant   api.GrantName
	Count   int
	// Since is the start of the period that it counts toward.
	Since time.Time
}

// A SpentError means that a grant has too little left for a use, or is gone.
type SpentError struct{ Use }

func (e *SpentError) Error() string { return "the grant " + string(e.Grant) + " is spent" }

// create inserts or changes an object along with its receipt. It can return a [SpentError].
func (s *Store) create(object change, id string, r Receipt) error {
	s.CatchUp() // so that the trail has the end of one command before the start of the next
	changes := append(r.Key.claim(id), object)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.transact(r.Events, func() error {
		for _, use := range r.Uses {
			if counted, err := s.apply(use.take()); err != nil {
				return err
			} else if counted == 0 {
				return &SpentError{use}
			}
		}
		return s.applyAll(changes)
	})
}

// take checks and counts in one statement. A call that began in the period before counts toward the new one.
func (u Use) take() change {
	const usedAfter = "CASE WHEN used_since < $4 THEN 0 ELSE used END + $3"
	return change{
		"UPDATE grants SET used = " + usedAfter + ", used_since = CASE WHEN used_since < $4 THEN $4 ELSE used_since END" +
			" WHERE project_id = $1 AND name = $2 AND (use_limit IS NULL OR " + usedAfter + " <= use_limit)",
		[]any{u.Project, u.Grant, u.Count, u.Since.UnixMicro()},
	}
}

// undo frees the key and gives the uses back.
func (r Receipt) undo() []change {
	changes := []change{r.Key.delete()}
	for _, u := range r.Uses {
		changes = append(changes, change{
			"UPDATE grants SET used = used - $3 WHERE project_id = $1 AND name = $2 AND used >= $3 AND used_since = $4",
			[]any{u.Project, u.Grant, u.Count, u.Since.UnixMicro()},
		})
	}
	return changes
}
