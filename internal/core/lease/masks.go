package lease

import (
	"context"
	"log/slog"

	"github.com/sublet-sh/sublet/internal/core/masks"
	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/host/jail"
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
func (l *lease) tellMasks(secrets []wire.Secret) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	terms := l.service.termsOf(l.record)
	terms.Env.Secrets = secrets
	_, err := l.jail.Call(context.Background(), wire.Request{Lease: terms})
	if err != nil && !isLive(l.record) {
		return jail.ErrGone
	}
	return err
}

// restoreMasks tells an adopted guest what an earlier server may not have. If that fails, the next call tries again.
func (l *lease) restoreMasks(ctx context.Context) {
	if err := l.masks.Give(ctx, nil); err != nil && l.jail.Alive() {
		slog.Warn("cannot give a sandbox its masks yet", "sandbox", l.id, "error", err)
	}
}
