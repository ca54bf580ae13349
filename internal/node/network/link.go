// Package network is all that the server does on behalf of a running sandbox: it
// relays its connections, swaps its placeholders, and answers as its SSH agents.
//
// Each sandbox has one [Link] for its life. The link keeps no policy and no stored secret: it asks its [Controller]
// at each connection, request and signature. What it must remember is in the sandbox's folder, for a later server.
package network

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/intercept"
	"github.com/sublet-sh/sublet/internal/node/network/rules"
)

// A sandbox can add events to the trail by itself, so past this rate it has to wait.
const (
	eventsPerSecond = 500
	eventBurst      = 2000
)

// A Controller decides for one sandbox, by its project's policy and secrets as they are at each moment.
// Its methods are called concurrently.
type Controller interface {
	// Egress returns the hosts that the project may reach, and when that expires, if ever. An error allows none.
	Egress() (hosts egress.List, expires time.Time, err error)
	// Secret returns a secret that has a placeholder. An [api.Error] means that it is gone, or no longer granted.
	Secret(name string) (Secret, error)
	// RuleSecret does so for a secret that a header rule names.
	RuleSecret(name string) (Secret, error)
	// HeaderRules returns the sandbox's stored rules.
	HeaderRules() (rules.Set, error)
	// AgentKey returns the key that an SSH agent is to sign with.
	AgentKey(name string) (ssh.Signer, error)
	// Mask hides the project's secrets in a text that came from the sandbox.
	Mask(text string) (string, error)
	// Record adds an event about the sandbox to the audit trail.
	Record(api.Event) error
	// Blocks returns the newest events of refused destinations, newest first.
	Blocks(ctx context.Context, limit int) ([]api.Event, error)
}

// A Sandbox is what a link needs of the sandbox that it serves.
type Sandbox struct {
	// ID is that of its lease or job, for the log.
	ID, Project string
	Folder      string
	Guest       *guestclient.Client
	// InNetwork calls a function on a thread whose new sockets belong to the sandbox's network.
	InNetwork func(func() error) error
}

// A Service makes links. It is safe for concurrent use.
type Service struct {
	Authority *intercept.Authority
	// ServerPorts are those that the server itself listens on.
	ServerPorts []uint16

	mu     sync.Mutex
	relays map[*egress.Relay]string // with their projects
}

// A Link serves one sandbox. It is safe for concurrent use.
type Link struct {
	service    *Service
	sandbox    Sandbox
	controller Controller
	adopted    bool
	events     *rate.Limiter

	relayState
	standIns
	headerRules
	blocks
}

// Open returns the link of a new sandbox, whose network is off. Close it afterwards.
func (s *Service) Open(sandbox Sandbox, controller Controller) *Link {
	events := rate.NewLimiter(eventsPerSecond, eventBurst)
	return &Link{service: s, sandbox: sandbox, controller: controller, events: events}
}

// Reopen is [Service.Open] for a sandbox that has been restarted. Its placeholders stay, since its files may have them.
func (s *Service) Reopen(ctx context.Context, sandbox Sandbox, controller Controller) *Link {
	l := s.Open(sandbox, controller)
	l.logFailure("cannot recall a sandbox's placeholders", l.loadStandIns())
	l.current.Agents = nil
	l.logFailure("cannot recall a sandbox's blocked hosts", l.loadBlocks(ctx))
	return l
}

// Adopt returns the link of a sandbox that an earlier server started, and whose guest may have exited.
func (s *Service) Adopt(ctx context.Context, sandbox Sandbox, controller Controller, reach Reach) *Link {
	l := s.Open(sandbox, controller)
	l.adopted = true
	if reach.Network {
		l.logFailure("cannot recall a sandbox's blocked hosts", l.loadBlocks(ctx))
	}
	if !sandbox.Guest.Alive() {
		return l
	}
	l.logFailure("cannot recall a sandbox's placeholders and agents", l.loadStandIns())
	own, err := policyOf(reach)
	l.logFailure("cannot recall a sandbox's network", err)
	l.own.Store(own)
	l.takeOver("cannot take over a sandbox's network", func() error { return l.resumeRelay(ctx, reach.Network) })
	return l
}

// takeOver runs a step of taking over the sandbox, in the background if its guest is slow.
func (l *Link) takeOver(failure string, step func() error) {
	l.sandbox.Guest.Recover(func() error {
		err := step()
		if !errors.Is(err, guestclient.ErrStalled) {
			l.logFailure(failure, err)
		}
		return err
	})
}

// Review cuts those of a project's connections that its policy no longer allows.
func (s *Service) Review(project string) {
	for _, relay := range s.relaysWhere(func(other string) bool { return other == project }) {
		relay.Review()
	}
}

// Close cuts all connections, and returns when they are on record.
func (s *Service) Close() {
	for _, relay := range s.relaysWhere(func(string) bool { return true }) {
		relay.Close()
	}
}

func (s *Service) relaysWhere(match func(project string) bool) []*egress.Relay {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Collect(maps.Keys(s.relays))
	return slices.DeleteFunc(all, func(relay *egress.Relay) bool { return !match(s.relays[relay]) })
}

func (s *Service) add(relay *egress.Relay, project string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.relays == nil {
		s.relays = map[*egress.Relay]string{}
	}
	s.relays[relay] = project
}

func (s *Service) drain(relay *egress.Relay) {
	relay.Drain()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.relays, relay)
}

// record adds an event about the sandbox to the trail.
func (l *Link) record(e api.Event) error {
	time.Sleep(l.events.Reserve().Delay())
	err := l.controller.Record(e)
	l.logFailure("cannot record what a sandbox does", err)
	return err
}

func (l *Link) logFailure(message string, err error) {
	if err != nil {
		slog.Error(message, "of", l.sandbox.ID, "error", err)
	}
}
