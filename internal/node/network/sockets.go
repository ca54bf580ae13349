package network

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

// relaySockets is the name under which the guest holds the relay's two sockets,
// since an ordinary user's next server could not make them again.
const relaySockets = "relay"

// keptSockets returns the sockets of an earlier server's relay, or nil if there was none.
// Its only error is [guestclient.ErrStalled].
func (l *Link) keptSockets(ctx context.Context) ([]*os.File, error) {
	if !l.adopted {
		return nil, nil
	}
	sockets, err := l.sandbox.Guest.FetchSockets(ctx, relaySockets, 2)
	if errors.Is(err, guestclient.ErrStalled) {
		return nil, err // the guest may well have them
	}
	return sockets, nil
}

// openSockets returns the sockets at which the sandbox's connections and DNS queries arrive. The caller closes them.
func (l *Link) openSockets(ctx context.Context) ([]*os.File, error) {
	if kept, err := l.keptSockets(ctx); kept != nil || err != nil {
		return kept, err
	}
	sockets, err := divert(l.sandbox.InNetwork)
	if err != nil {
		return nil, err
	}
	if err := l.sandbox.Guest.KeepSockets(ctx, relaySockets, sockets); err != nil {
		guestapi.CloseAll(sockets)
		return nil, err
	}
	return sockets, nil
}

func divert(inNetwork func(func() error) error) ([]*os.File, error) {
	sockets := make([]*os.File, 2)
	err := inNetwork(func() (err error) {
		sockets[0], sockets[1], err = egress.Divert()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("diverting the sandbox's connections: %w", err)
	}
	return sockets, nil
}

// Check reports why the connections of a sandbox that is for trials cannot be diverted to a relay, if they cannot.
func Check(inNetwork func(func() error) error) error {
	sockets, err := divert(inNetwork)
	guestapi.CloseAll(sockets)
	return err
}
