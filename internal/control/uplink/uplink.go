// Package uplink is all that the server does on behalf of a running sandbox: it
// relays its connections, swaps its placeholders, and answers as its SSH agents.
//
// A lease or a job holds one [Link] for its sandbox's life. The link goes by the
// project's policy and secrets as they are at each moment, and audits what it does.
// What it must remember is in the sandbox's folder, for a later server.
package uplink

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/sshrun"
	"github.com/sublet-sh/sublet/internal/node/files"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/intercept"
	"github.com/sublet-sh/sublet/internal/store"
)

// A sandbox can add events to the trail by itself, so past this pace it has to wait.
const (
	eventsPerSecond = 500
	eventBurst      = 2000
)

// A Service makes links. It is safe for concurrent use.
type Service struct {
	Projects  *project.Directory
	Gate      *admission.Gate
	Audit     *audit.Trail
	Authority *intercept.Authority
	// ServerPorts are those that the server itself listens on.
	ServerPorts []uint16

	mu     sync.Mutex
	relays map[*egress.Relay]string // with their projects
}

// A Link serves one sandbox. It is safe for concurrent use.
type Link struct {
	service *Service
	jail    *jail.Jail
	// subject has the ids that its events carry.
	subject api.Event
	pace    *rate.Limiter

	network
	loans
	blocks
}

// Open returns the link of a new sandbox, which it makes ready for its first command.
// The subject says whose the sandbox is. Call [Link.Close] even after an error.
func (s *Service) Open(ctx context.Context, j *jail.Jail, subject api.Event, reach store.Reach) (*Link, error) {
	l := s.newLink(j, subject)
	if err := l.pinHostKeys(ctx); err != nil {
		return l, err
	}
	return l, l.SetNetwork(ctx, reach, nil)
}

// Resume returns the link of a sandbox that an earlier server started, and which may be nil or dead.
func (s *Service) Resume(ctx context.Context, j *jail.Jail, subject api.Event, reach store.Reach) *Link {
	l := s.newLink(j, subject)
	if reach.Network {
		l.logFailure("cannot recall a sandbox's blocked hosts", l.recallBlocks(ctx))
	}
	if j == nil || !j.Alive() {
		return l
	}
	l.logFailure("cannot recall what a sandbox was lent", l.recallLoans())
	own, err := policyOf(reach)
	l.logFailure("cannot recall a sandbox's network", err)
	l.own.Store(own)
	l.takeOver("cannot take over a sandbox's network", func() error { return l.resumeRelay(ctx, reach.Network) })
	return l
}

// takeOver runs a step of taking over the sandbox, in the background if its guest is slow.
func (l *Link) takeOver(failure string, step func() error) {
	l.jail.Recover(func() error {
		err := step()
		if !errors.Is(err, jail.ErrStalled) {
			l.logFailure(failure, err)
		}
		return err
	})
}

func (s *Service) newLink(j *jail.Jail, subject api.Event) *Link {
	return &Link{service: s, jail: j, subject: subject, pace: rate.NewLimiter(eventsPerSecond, eventBurst)}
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
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.relays)), func(relay *egress.Relay) bool { return !match(s.relays[relay]) })
}

func (s *Service) remember(relay *egress.Relay, project string) {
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

// Close ends the link of a sandbox that has ended. A nil link has nothing to end.
func (l *Link) Close() {
	if l != nil {
		l.closeNetwork()
	}
}

// pinHostKeys writes the keys of the project's SSH hosts to known_hosts.
func (l *Link) pinHostKeys(ctx context.Context) error {
	policy, err := l.service.Projects.Policy(ctx, l.subject.ProjectID)
	if err != nil || len(policy.SSHHosts) == 0 {
		return err
	}
	var lines strings.Builder
	for _, host := range policy.SSHHosts {
		keys, err := sshrun.ParseHostKeys(host.HostKey)
		if err != nil {
			return err
		}
		lines.WriteString(keys.KnownAs(host.Address))
	}
	_, err = files.Upload(ctx, l.jail, api.UploadFileRequest{AtPath: api.AtPath{Path: image.KnownHosts}}, strings.NewReader(lines.String()))
	return err
}

// record adds an event about the sandbox to the trail.
func (l *Link) record(e api.Event) error {
	time.Sleep(l.pace.Reserve().Delay())
	e.ProjectID, e.TokenID, e.SandboxID, e.JobID = l.subject.ProjectID, l.subject.TokenID, l.subject.SandboxID, l.subject.JobID
	err := l.service.Audit.Store.Record(l.service.Audit.Scrub(e))
	l.logFailure("cannot record what a sandbox does", err)
	return err
}

func (l *Link) logFailure(message string, err error) {
	if err != nil {
		slog.Error(message, "of", l.subject.SandboxID+l.subject.JobID, "error", err)
	}
}
