package network

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/mask"
)

// maxBlocks is short, since the list goes into a model's context.
const maxBlocks = 32

// blocks are the newest destinations that were refused, oldest first.
type blocks struct {
	listing sync.Mutex
	listed  []block
}

type block struct {
	host string
	last time.Time
}

// BlockedSince returns the destinations that were refused from a time on.
func (l *Link) BlockedSince(since time.Time) (hosts []string) {
	l.listing.Lock()
	defer l.listing.Unlock()
	for _, b := range l.listed {
		if !b.last.Before(since) {
			hosts = append(hosts, b.host)
		}
	}
	return hosts
}

// list notes a refusal, and reports whether its host is new to the list.
func (b *blocks) list(host string, at time.Time) bool {
	b.listing.Lock()
	defer b.listing.Unlock()
	before := len(b.listed)
	b.listed = slices.DeleteFunc(b.listed, func(other block) bool { return other.host == host })
	b.listed = append(b.listed, block{host, at})
	isNew := len(b.listed) > before
	b.listed = b.listed[max(0, len(b.listed)-maxBlocks):]
	return isNew
}

// Blocked audits a host once while it is listed, since programs retry.
func (k *keeper) Blocked(host, reason string) {
	// A script that mixes up its variables can look up a secret.
	shown, err := k.controller.Mask(host)
	if err != nil {
		return
	}
	if !strings.Contains(shown, mask.MarkPrefix) {
		shown = strings.ToLower(shown)
	}
	if own := k.own.Load(); own == nil {
		reason = "The sandbox's network is off."
	} else if reason == "" && own.Own != nil {
		reason = "The sandbox has an allow_hosts of its own, which must allow it too."
	}
	if k.list(shown, time.Now()) {
		_ = k.record(api.Event{
			Kind: api.KindNetworkBlock, Outcome: string(api.PermissionDenied), Host: host, Message: reason,
		})
	}
}

func (l *Link) loadBlocks(ctx context.Context) error {
	events, err := l.controller.Blocks(ctx, maxBlocks)
	for _, e := range slices.Backward(events) {
		// The trail masks more than callers may learn of.
		if e.Host != "" && !strings.Contains(e.Host, mask.MarkPrefix) {
			l.list(strings.ToLower(e.Host), e.Time)
		}
	}
	return err
}
