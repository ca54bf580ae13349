package sandbox

import (
	"context"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// warmLifetime is how long a spare that has started its shell is kept. Its overlay holds on to the
// host's libraries as they were then, and a new sandbox must not miss an upgrade of long ago.
const warmLifetime = time.Minute

// warmUp gets a new spare ready for its first command, if its bucket is in use and calls are not waiting for it.
func (p *pool) warmUp(b *bucket, spare *Sandbox) {
	p.mu.Lock()
	worthwhile := len(b.spares) > 0 && time.Since(b.usedAt) < p.warmLifetime
	p.mu.Unlock()
	if !worthwhile {
		return
	}
	// Only the host's own shell may run unrecorded. An image's or a snapshot's could be any program.
	warmUp := guestapi.WarmUp{Shell: b.Image.IsHost()}
	_ = spare.Guest.WarmUp(context.Background(), warmUp) // a spare that has died is skipped when its turn comes
	if warmUp.Shell {
		name := spare.Name // the timer must not keep a sandbox that has been used in memory
		time.AfterFunc(p.warmLifetime, func() { p.replace(b, name) })
	}
}

// replace gives up a spare for a new one, unless it has left its bucket.
func (p *pool) replace(b *bucket, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(b.spares, func(s *Sandbox) bool { return s.Name == name }); i >= 0 {
		p.discardLocked(b.spares[i])
		b.spares = slices.Delete(b.spares, i, i+1)
		p.refill(b)
	}
}
