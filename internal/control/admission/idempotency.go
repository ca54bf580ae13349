package admission

import (
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// Idempotency makes a call that carries an idempotency key take effect once. It is safe for concurrent use.
type Idempotency struct {
	store *store.Store
	turns Turns
}

// NewIdempotency returns a guard that keeps its keys in s.
func NewIdempotency(s *store.Store) *Idempotency {
	return &Idempotency{store: s}
}

// Once calls create, which must store the key that it is given along with its
// object, unless the key is known: then it returns the id of the earlier object.
// With a key, ctx must come from [WithRequest].
func (g *Idempotency) Once(
	ctx context.Context, project, name string, create func(store.Key) error,
) (earlier string, err error) {
	if name == "" {
		return "", create(store.Key{})
	}
	request, described := ctx.Value(requestKey{}).(Request)
	if !described {
		return "", errors.New("an idempotency key has come without its request")
	}
	unlock, err := g.turns.Lock(ctx, project, name)
	if err != nil {
		return "", err
	}
	defer unlock()

	known, err := g.store.Key(ctx, project, name)
	switch {
	case errors.Is(err, store.ErrNotFound) || err == nil && time.Since(known.CreatedAt) > store.KeyLifetime:
		return "", create(store.Key{Project: project, Name: name, Fingerprint: request.fingerprint()})
	case err == nil && !request.repeats(name, known.Fingerprint):
		return "", api.Errorf(api.Conflict,
			"idempotency_key was used with other arguments; repeat those, or choose a new key")
	}
	return known.Object, err
}
