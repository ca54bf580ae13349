package network

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/intercept"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// relayState is a link's relay. Once there is one it stays, and while the network is off it refuses everything.
type relayState struct {
	// own is the sandbox's own part of its policy, or nil while the network is off.
	own atomic.Pointer[egress.Policy]

	changing sync.Mutex
	relay    atomic.Pointer[egress.Relay]
	closed   bool
}

// CheckHosts refuses an allow_hosts with an entry that is malformed.
func CheckHosts(entries []string) error {
	if _, err := egress.ParseList(entries); err != nil {
		return api.Errorf(api.InvalidArgument, "in allow_hosts, %v", err)
	}
	return nil
}

// CheckNarrowing is [CheckHosts] for both of a call's lists.
func CheckNarrowing(n api.Narrowing) error {
	if _, err := egress.ParseList(n.DenyHosts); err != nil {
		return api.Errorf(api.InvalidArgument, "in deny_hosts, %v", err)
	}
	return CheckHosts(n.AllowHosts)
}

// A Reach is what a sandbox may connect to, within its project's policy.
type Reach struct {
	Network    bool
	AllowHosts []string // nil for all that its project allows
	DenyHosts  []string
}

// SetNetwork changes what the sandbox may reach, and cuts the connections that are
// outside that. It calls save, unless nil, once only that can still fail.
func (l *Link) SetNetwork(ctx context.Context, reach Reach, save func() error) error {
	l.changing.Lock()
	defer l.changing.Unlock()
	if l.closed {
		return guestclient.ErrGone
	}
	own, err := policyOf(reach)
	if err == nil && reach.Network && l.relay.Load() == nil {
		err = l.openRelay(ctx)
	}
	if err == nil && save != nil {
		err = save()
	}
	if err != nil {
		return err
	}
	l.own.Store(own)
	if relay := l.relay.Load(); relay != nil {
		relay.Review()
		relay.Start()
	}
	return nil
}

// policyOf returns a sandbox's own part of its policy, or nil if it is to reach nothing.
func policyOf(reach Reach) (own *egress.Policy, err error) {
	if !reach.Network {
		return nil, nil //nolint:nilnil // the network is off
	}
	own = &egress.Policy{}
	own.Denied, err = egress.ParseList(reach.DenyHosts)
	if err == nil && reach.AllowHosts != nil {
		own.Own, err = egress.ParseList(reach.AllowHosts)
	}
	if err != nil {
		return nil, err
	}
	return own, nil
}

// resumeRelay serves the sockets that an earlier server has left in the sandbox,
// if any, under the policy as it is by now.
func (l *Link) resumeRelay(ctx context.Context, blocksLoaded bool) error {
	sockets, err := l.keptSockets(ctx)
	if sockets == nil {
		return err
	}
	guestapi.CloseAll(sockets) // a relay is needed even while the network is off
	l.changing.Lock()
	defer l.changing.Unlock()
	if l.closed || l.relay.Load() != nil {
		return nil
	}
	if !blocksLoaded {
		l.logFailure("cannot recall a sandbox's blocked hosts", l.loadBlocks(ctx))
	}
	if err := l.openRelay(ctx); err != nil {
		return err
	}
	l.relay.Load().Start()
	return nil
}

// Settle returns when the refusals so far are listed.
func (l *Link) Settle() {
	if relay := l.relay.Load(); relay != nil {
		relay.Settle()
	}
}

func (l *Link) newRelay(ctx context.Context) (*egress.Relay, error) {
	sockets, err := l.openSockets(ctx)
	if err != nil {
		return nil, err
	}
	defer guestapi.CloseAll(sockets)
	k := &keeper{
		Link:     l,
		proxy:    intercept.NewProxy(l.service.Authority, l.additions),
		crowding: rate.Sometimes{Interval: time.Minute},
	}
	return egress.Open(sockets[0], sockets[1], l.sandbox.Folder, k, l.service.ServerPorts)
}

func (l *Link) openRelay(ctx context.Context) error {
	if err := l.TrustAuthority(ctx); err != nil {
		return err
	}
	// Cut short, it would leave sockets that nobody can serve or make again.
	relay, err := l.newRelay(context.WithoutCancel(ctx))
	switch {
	case err == nil:
		l.relay.Store(relay)
		l.service.add(relay, l.sandbox.Project)
	case errors.Is(err, runtime.ErrOutOfReach):
		return api.Errorf(api.Unsupported, "this sandbox was started without a network, and a server that is not root "+
			"cannot add one after its own restart; pause the sandbox with keep: files, resume it and try again")
	case api.CodeOf(err) == "":
		l.logFailure("cannot give a sandbox a network", err)
		return api.Errorf(api.Unsupported,
			`the server cannot give a sandbox a network; its log and "sublet doctor" tell the operator why`)
	}
	return err
}

// TrustAuthority has later commands trust the certificates that the relay makes.
func (l *Link) TrustAuthority(ctx context.Context) error {
	set, err := l.loadRules() // whose failure each request reports
	intercepted := err != nil || len(set) > 0 || len(l.StandIns().byPlaceholder()) > 0
	return l.sandbox.Guest.Trust(ctx, guestapi.Trust{Intercepted: intercepted})
}

// Close ends the link of a sandbox that has ended.
func (l *Link) Close() {
	l.changing.Lock()
	defer l.changing.Unlock()
	if relay := l.relay.Load(); relay != nil && !l.closed {
		go l.service.drain(relay)
	}
	l.closed = true
}

// A keeper is a link as its relay sees it.
type keeper struct {
	*Link
	proxy    *intercept.Proxy
	crowding rate.Sometimes
	expiry   alarm
}

func (k *keeper) Policy() egress.Policy {
	own := k.own.Load()
	if own == nil {
		return egress.Policy{}
	}
	hosts, expires, err := k.controller.Egress()
	if err != nil {
		return egress.Policy{}
	}
	// Nothing announces an expiry.
	// Each new connection and each review comes here, so the alarm is set while one is open.
	if !expires.IsZero() {
		k.expiry.ringBy(expires, func() { k.relay.Load().Review() })
	}
	return egress.Policy{Project: hosts, Own: own.Own, Denied: own.Denied}
}

func (k *keeper) Crowded() {
	k.crowding.Do(func() {
		message := fmt.Sprintf("The sandbox has the %d connections that it may have at once, and more are refused.",
			egress.MaxConnections)
		_ = k.record(api.Event{Kind: api.KindNetworkBlock, Outcome: string(api.QuotaExceeded), Message: message})
	})
}

func addressOf(c egress.Connection) string {
	if !c.Dialled.IsValid() {
		return ""
	}
	return c.Dialled.String()
}

func (k *keeper) Opened(c egress.Connection) error {
	return k.record(api.Event{
		Kind: api.KindNetworkConnect, Outcome: api.OutcomeStarted, Host: c.String(), Address: addressOf(c),
	})
}

func (k *keeper) Unreachable(to egress.Destination, cause error) {
	_ = k.record(api.Event{
		Kind: api.KindNetworkConnect, Outcome: string(api.Unavailable), Host: to.String(), Message: cause.Error(),
	})
}

func (k *keeper) Closed(c egress.Connection) {
	outcome := api.OutcomeOK
	if c.Cut {
		outcome = string(api.PermissionDenied)
	}
	_ = k.record(api.Event{
		Kind: api.KindNetworkClose, Outcome: outcome, Host: c.String(),
		Address: addressOf(c), SentBytes: &c.Sent, ReceivedBytes: &c.Received,
	})
}

func (k *keeper) Interceptor(to egress.Destination) egress.Interceptor {
	// On an error it is for the proxy to say so.
	if additions, err := k.additions(to); err == nil && additions.Empty() {
		return nil
	}
	return k.proxy.For(to)
}
