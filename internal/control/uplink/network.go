package uplink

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
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/intercept"
	"github.com/sublet-sh/sublet/internal/store"
)

// network is a link's relay. Once there is one it stays, and while the network is off it refuses everything.
type network struct {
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

// ReachOf returns what a request asks for, and the grants that this takes beside the given one.
func ReachOf(r api.Reach, base api.GrantName) (store.Reach, []api.GrantName) {
	// The lists are kept without a network too, for when it is turned on.
	reach := store.Reach{Network: r.Network != nil && *r.Network, AllowHosts: r.AllowHosts, DenyHosts: r.DenyHosts}
	if !reach.Network {
		return reach, []api.GrantName{base}
	}
	return reach, []api.GrantName{base, api.GrantEgress}
}

// SetNetwork changes what the sandbox may reach, and cuts the connections that are
// outside that. It calls save, unless nil, once only that can still fail.
func (l *Link) SetNetwork(ctx context.Context, reach store.Reach, save func() error) error {
	l.changing.Lock()
	defer l.changing.Unlock()
	if l.closed {
		return jail.ErrGone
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
func policyOf(reach store.Reach) (own *egress.Policy, err error) {
	if !reach.Network {
		return nil, nil //nolint:nilnil // the network is off
	}
	own = &egress.Policy{}
	if own.Denied, err = egress.ParseList(reach.DenyHosts); err == nil && reach.AllowHosts != nil {
		own.Own, err = egress.ParseList(reach.AllowHosts)
	}
	if err != nil {
		return nil, err
	}
	return own, nil
}

// resumeRelay serves the sockets that an earlier server has left in the sandbox, if any, under the policy as it is by now.
func (l *Link) resumeRelay(ctx context.Context, blocksRecalled bool) error {
	diverted, err := egress.Diverted(ctx, l.jail)
	if err != nil || !diverted {
		return err
	}
	l.changing.Lock()
	defer l.changing.Unlock()
	if l.closed || l.relay.Load() != nil {
		return nil
	}
	if !blocksRecalled {
		l.logFailure("cannot recall a sandbox's blocked hosts", l.recallBlocks(ctx))
	}
	if err := l.openRelay(ctx); err != nil {
		return err
	}
	l.relay.Load().Start()
	return nil
}

// Settle returns when the refusals so far are listed. A nil link has none.
func (l *Link) Settle() {
	if l != nil && l.relay.Load() != nil {
		l.relay.Load().Settle()
	}
}

func (l *Link) openRelay(ctx context.Context) error {
	if err := l.trustAuthority(ctx); err != nil {
		return err
	}
	k := &keeper{Link: l, proxy: intercept.NewProxy(l.service.Authority, l.credentials), crowding: rate.Sometimes{Interval: time.Minute}}
	// Cut short, it would leave sockets that nobody can serve or make again.
	relay, err := egress.Open(context.WithoutCancel(ctx), l.jail, k, l.service.ServerPorts)
	switch {
	case err == nil:
		l.relay.Store(relay)
		l.service.remember(relay, l.subject.ProjectID)
	case errors.Is(err, jail.ErrForeign):
		return api.Errorf(api.Unsupported, "this sandbox has never had a network, and a server that is not root cannot add one after a restart; create a new sandbox with network")
	case api.CodeOf(err) == "":
		l.logFailure("cannot give a sandbox a network", err)
		return api.Errorf(api.Unsupported, `the server cannot give a sandbox a network; its log and "sublet doctor" tell the operator why`)
	}
	return err
}

func (l *Link) trustAuthority(ctx context.Context) error {
	_, err := l.jail.Call(ctx, guestapi.Request{Defaults: image.TrustVariables()})
	return err
}

func (l *Link) closeNetwork() {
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
	policy, err := k.service.Projects.Policy(context.Background(), k.subject.ProjectID)
	if own == nil || err != nil {
		return egress.Policy{}
	}
	terms, err := policy.Grants.Find(api.GrantEgress)
	if err != nil {
		return egress.Policy{}
	}
	// Nothing announces an expiry. Each new connection and each review comes here, so the alarm is set while one is open.
	if !terms.ExpiresAt.IsZero() {
		k.expiry.ringBy(terms.ExpiresAt, func() { k.relay.Load().Review() })
	}
	return egress.Policy{Project: policy.Hosts, Own: own.Own, Denied: own.Denied}
}

func (k *keeper) Crowded() {
	k.crowding.Do(func() {
		message := fmt.Sprintf("The sandbox has the %d connections that it may have at once, and more are refused.", egress.MaxConnections)
		_ = k.record(api.Event{Kind: api.KindNetworkBlock, Outcome: string(api.QuotaExceeded), Message: message})
	})
}

func (k *keeper) Opened(c egress.Connection) error {
	return k.record(api.Event{Kind: api.KindNetworkConnect, Outcome: api.OutcomeStarted, Host: c.String(), Address: c.Dialled.String()})
}

func (k *keeper) Unreachable(to egress.Destination, cause error) {
	_ = k.record(api.Event{Kind: api.KindNetworkConnect, Outcome: string(api.Unavailable), Host: to.String(), Message: cause.Error()})
}

func (k *keeper) Closed(c egress.Connection) {
	outcome := api.OutcomeOK
	if c.Cut {
		outcome = string(api.PermissionDenied)
	}
	_ = k.record(api.Event{
		Kind: api.KindNetworkClose, Outcome: outcome, Host: c.String(), Address: c.Dialled.String(), SentBytes: &c.Sent, ReceivedBytes: &c.Received,
	})
}

func (k *keeper) Interceptor(to egress.Destination) egress.Interceptor {
	// On an error it is for the proxy to say so.
	if credentials, err := k.credentials(to); err == nil && credentials == nil {
		return nil
	}
	return k.proxy.For(to)
}
