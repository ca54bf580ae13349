package e2e

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// grantStep is small, so that clients often race for a grant's last use.
const grantStep = 5

var soakGrants = []api.GrantName{api.GrantRent, api.GrantRun, api.GrantSecrets, api.GrantEgress}

// A soakProject keeps its own books of the grants that its clients share, and of the events that they cause.
type soakProject struct {
	*server
	operator *client.Client

	mu       sync.Mutex // held while a limit is raised
	accounts map[api.GrantName]*soakAccount
	events   []api.Event
}

type soakAccount struct {
	limit int
	// asked counts the uses of calls that were sent, and used of those that were acknowledged.
	asked, used int
}

func (s *soak) newProject(t *testing.T) *soakProject {
	p := &soakProject{server: s.server.newProject(t), operator: s.server.admin(t), accounts: map[api.GrantName]*soakAccount{}}
	p.operator.Retry = client.Retry{} // persist must see every failure, to tell whether a kill explains it
	for _, name := range soakGrants {
		p.accounts[name] = &soakAccount{limit: grantStep}
		p.grant(t, name, api.SetGrantRequest{Limit: new(grantStep)})
	}
	// There is no slot to spare, so one that leaks gets a call refused.
	p.limit(t, api.Limits{MaxSandboxes: new(clientsPerProject * sandboxesPerClient), MaxJobs: new(2)})
	if s.echoHost != "" {
		must(p.operator.SetNetwork(t.Context(), api.SetNetworkRequest{InProject: p.project, Network: api.Network{AllowHosts: []string{s.echoHost}}}))(t)
	}
	return p
}

// spend makes a call that takes uses, and raises each limit that refuses it.
func (c *soakClient) spend(uses []api.GrantName, call func() error) {
	c.t.Helper()
	limits := map[api.GrantName]int{}
	c.project.book(uses, func(name api.GrantName, a *soakAccount) {
		a.asked++
		limits[name] = a.limit
	})
	for err := call(); err != nil; err = call() {
		spent := slices.IndexFunc(uses, func(name api.GrantName) bool { return strings.Contains(err.Error(), string(name)) })
		if api.CodeOf(err) != api.QuotaExceeded || spent < 0 {
			c.t.Fatal(err)
		}
		c.soak.count("calls refused for a spent grant")
		c.project.book(uses[spent:spent+1], func(name api.GrantName, a *soakAccount) {
			if a.asked <= limits[name] {
				c.t.Fatalf("only %d of %d uses were asked for: %v", a.asked, limits[name], err)
			}
			if a.limit == limits[name] {
				a.limit += grantStep
				ask(c, c.project.operator.SetGrant, api.SetGrantRequest{InGrant: api.InGrant{InProject: c.project.project, Grant: name}, Limit: &a.limit})
			}
			limits[name] = a.limit
		})
	}
	c.project.book(uses, func(name api.GrantName, a *soakAccount) {
		if a.used++; a.used > a.limit {
			c.t.Errorf("%s gave %d uses of %d", name, a.used, a.limit)
		}
	})
}

func (p *soakProject) book(uses []api.GrantName, enter func(api.GrantName, *soakAccount)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range uses {
		enter(name, p.accounts[name])
	}
}

// expectEvents notes that the audit trail must have one event of each kind about the subject.
func (p *soakProject) expectEvents(subject api.Event, kinds ...api.Kind) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, subject.Kind = range kinds {
		p.events = append(p.events, subject)
	}
}

// checkBooks compares the project's books with the server's, once every client has finished.
func (p *soakProject) checkBooks(t *testing.T) {
	for name, a := range p.accounts {
		// What is left of an overdrawn grant reads as 0, so first raise it.
		const ample = 1_000_000
		equal(t, "uses left of "+string(name), p.left(t, name), a.limit-a.used)
		equal(t, "uses of "+string(name), ample-*p.grant(t, name, api.SetGrantRequest{Limit: new(ample)}).Remaining, a.used)
	}
	room := must(p.Overview(t.Context(), p.project))(t).Limits
	equal(t, "sandboxes, running jobs and queued jobs", [3]int{room.Sandboxes, room.RunningJobs, room.QueuedJobs}, [3]int{})

	var recorded []api.Event
	for _, kind := range []api.Kind{api.KindSandboxCreate, api.KindSandboxEnd, api.KindCommandStart, api.KindCommandEnd, api.KindSecretUse} {
		recorded = append(recorded, p.server.events(t, api.EventFilter{Kind: kind})...)
	}
	subject := func(e api.Event) string { return string(e.Kind) + " of " + e.SandboxID + e.ProcessID + e.JobID }
	sameIDs(t, "the audit trail", recorded, subject, p.events, subject)
}
