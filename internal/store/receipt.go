package store

import (
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Receipt is all that is written with a new sandbox, process or job. Being one
// transaction, nothing runs uncounted or unrecorded, and a refusal counts nothing.
type Receipt struct {
	Key    Key
	Uses   []Use
	Events []api.Event
	Sealed SealedBatch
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

// writeWithReceipt applies a change of an object along with its receipt. It can return a [SpentError].
func (s *Store) writeWithReceipt(object change, id string, r Receipt, more ...change) error {
	// The trail has the end of one command before the start of the next.
	return s.commitAfterDeferred(txOptions{fenced: true}, s.withReceipt(object, id, r, more...))
}

func (s *Store) withReceipt(object change, id string, r Receipt, more ...change) Write {
	write := func(tx transaction) error {
		if err := r.Key.claim(tx, id); err != nil {
			return err
		}
		for _, use := range r.Uses {
			if err := require(tx, use.take(), &SpentError{use}); err != nil {
				return err
			}
		}
		if err := s.putSealed(tx, r.Sealed); err != nil {
			return err
		}
		return applyAll(tx, append([]change{object}, more...)...)
	}
	return inOrder(write, recording(r.Events...))
}

// create is writeWithReceipt for a new object. The caller runs nothing after an error,
// so a commit whose outcome is unknown is undone in the background.
func (s *Store) create(insert, remove change, id string, r Receipt, more ...change) error {
	err := s.writeWithReceipt(insert, id, r, more...)
	if errors.Is(err, errInDoubt) {
		s.retryLater(func() error {
			return s.transact(txOptions{exclusive: true}, func(tx transaction) error {
				if removed, err := tx.apply(remove); err != nil || removed == 0 {
					return err
				}
				return applyAll(tx, append(r.undo(), deleteSealed(id))...)
			})
		})
	}
	return err
}

// take checks and counts in one statement. A call that began in the period before counts toward the new one.
func (u Use) take() change {
	const usedAfter = "CASE WHEN used_since < $4 THEN 0 ELSE used END + $3"
	return change{
		"UPDATE grants SET used = " + usedAfter +
			", used_since = CASE WHEN used_since < $4 THEN $4 ELSE used_since END" +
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
