package lease

import (
	"context"

	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/store"
)

// joinMasks makes the sandbox one to which masks flow. From here on, only a holder of mu may change the record.
func (l *lease) joinMasks(workspace store.Workspace) {
	l.masks = l.service.Masks.Join(masks.Sandbox{
		Project: l.project, ID: l.id, Mounts: masks.MountsOf(l.record.Origin, workspace),
		Adopted: l.jail.Adopted(), Tell: l.tellMasks,
	})
}

// tellMasks sends the masks with the lease's present terms, which a guest of any version takes, paused or not.
func (l *lease) tellMasks(secrets []guestapi.Secret) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	terms := l.service.termsOf(l.record)
	terms.Env.Secrets = secrets
	_, err := l.jail.Call(context.Background(), guestapi.Request{Lease: terms})
	if err != nil && !isLive(l.record) {
		return jail.ErrGone
	}
	return err
}
