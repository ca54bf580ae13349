package masks

import (
	"context"
	"errors"
	"maps"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// Forget drops the masks of a secret's earlier values from all the project's holders, on every node.
// Its present value, if it has one, stays. So do the masks that live guests have.
func (k *Keeper) Forget(ctx context.Context, at api.InSecret, event api.Event) (api.ForgottenMasks, error) {
	present, err := k.vault.Open(ctx, at.ProjectID, at.Name())
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return api.ForgottenMasks{}, err
	}
	g := k.group(at.ProjectID)
	g.mu.Lock()
	defer g.mu.Unlock()
	forgotten := set{}
	err = k.vault.Rewrite(at.ProjectID, store.SealedMasks, event, func(content []byte) ([]byte, error) {
		masks, err := decode(content)
		maps.DeleteFunc(masks, func(v value, _ bool) bool {
			if v.name == at.Name() && v.text != string(present.Value) {
				forgotten[v] = true
			}
			return forgotten[v]
		})
		return masks.encode(), err
	})
	if err != nil {
		return api.ForgottenMasks{}, err
	}
	// If one of them comes back, it must count as new and be stored again.
	for m := range g.members {
		m.known = m.known.without(forgotten)
	}
	return api.ForgottenMasks{Values: len(forgotten)}, nil
}
