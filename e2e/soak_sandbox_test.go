package e2e

import (
	"fmt"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const (
	sandboxesPerClient = 2
	// longLeaseS outlasts any run.
	longLeaseS = 80_000
)

type soakSandbox struct {
	api.InSandbox
	// told is the sandbox as the latest change left it.
	told           api.Sandbox
	work           *soakFolder
	running, ended []*soakCommand
	// switchable is false where an ordinary user's server could not add a first network after a restart.
	switchable bool
}

func idOfSandbox(s api.Sandbox) string { return s.SandboxID }

func (b *soakSandbox) id() string { return b.SandboxID }

func (c *soakClient) hasSandbox() bool        { return len(c.sandboxes) > 0 }
func (c *soakClient) hasRoomForSandbox() bool { return len(c.sandboxes) < sandboxesPerClient }
func (c *soakClient) canTryToConnect() bool   { return c.hasSandbox() && c.soak.echoHost != "" }

// sandboxesThat returns the live sandboxes of which something holds.
func (c *soakClient) sandboxesThat(holds func(*soakSandbox) bool) []*soakSandbox {
	return slices.DeleteFunc(slices.Clone(c.sandboxes), func(b *soakSandbox) bool { return !holds(b) })
}

func (c *soakClient) createSandbox() { c.rent(pick(c, []*soakFolder{c.workspace, {}})) }

func (c *soakClient) rent(work *soakFolder) *soakSandbox { return c.rentFrom("", work) }

func (c *soakClient) rentFrom(snapshot string, work *soakFolder) *soakSandbox {
	r := api.CreateSandboxRequest{SnapshotID: snapshot, TimeoutS: longLeaseS, Workspace: work.workspace, Metadata: c.labels(), Repeatable: api.Repeatable{IdempotencyKey: c.newName()}}
	if c.oneIn(3) {
		r.Name, r.Renew = c.newName(), new(false) // so that its deadline is what it was told
	}
	uses := []api.GrantName{api.GrantRent}
	if r.Network = new(c.oneIn(3)); *r.Network {
		uses = append(uses, api.GrantEgress)
	}
	told := askOnce(c, c.project.CreateSandbox, r, idOfSandbox, uses...)
	equal(c.t, "a new sandbox", []any{told.State, told.Workspace, told.Network}, []any{api.StateRunning, r.Workspace, *r.Network})
	b := &soakSandbox{InSandbox: api.InSandbox{SandboxID: told.SandboxID}, told: told, work: work, switchable: told.Network || c.soak.server.mode == asRoot}
	c.sandboxes = append(c.sandboxes, b)
	c.project.expectEvents(api.Event{SandboxID: b.SandboxID}, api.KindSandboxCreate, api.KindSandboxEnd)
	return b
}

func (c *soakClient) getSandbox() { c.checkSandbox(pick(c, c.sandboxes)) }

func (c *soakClient) checkSandbox(b *soakSandbox) {
	c.t.Helper()
	got := ask(c, c.project.GetSandbox, b.InSandbox)
	got.Usage, got.Blocked, got.Note = b.told.Usage, b.told.Blocked, b.told.Note // which change by themselves
	equal(c.t, "the sandbox "+b.SandboxID, got, b.told)
}

func (c *soakClient) listSandboxes() { c.checkListed("", c.sandboxes) }

func (c *soakClient) checkListed(state api.State, want []*soakSandbox) {
	listed := everyPage(func(page api.Page) api.List[api.Sandbox] {
		return ask(c, c.project.ListSandboxes, api.ListSandboxesRequest{State: state, Metadata: c.labels(), Page: page})
	})
	sameIDs(c.t, "the list of sandboxes", listed, idOfSandbox, want, (*soakSandbox).id)
}

func (c *soakClient) extendLease() {
	b, seconds, sent := pick(c, c.sandboxes), longLeaseS+c.random.IntN(5000), time.Now().Truncate(time.Millisecond)
	b.told.TimeoutAt = ask(c, c.project.ExtendSandbox, api.ExtendSandboxRequest{InSandbox: b.InSandbox, TimeoutS: seconds}).TimeoutAt
	if from := b.told.TimeoutAt.Add(-time.Duration(seconds) * time.Second); from.Before(sent) || from.After(time.Now()) {
		c.t.Errorf("a lease that was extended at %v counts from %v", sent, from)
	}
}

func (b *soakSandbox) canSetNetwork() bool { return b.switchable }

func (c *soakClient) canSetNetwork() bool {
	return len(c.sandboxesThat((*soakSandbox).canSetNetwork)) > 0
}

func (c *soakClient) setNetwork() {
	b := pick(c, c.sandboxesThat((*soakSandbox).canSetNetwork))
	var uses []api.GrantName
	if b.told.Network = !b.told.Network; b.told.Network {
		uses = append(uses, api.GrantEgress)
	}
	c.spend(uses, func() error {
		return errorOf(persist(c, c.project.SetSandboxNetwork, api.SetSandboxNetworkRequest{InSandbox: b.InSandbox, Network: b.told.Network}))
	})
	c.checkSandbox(b)
}

// connect checks that the network is as the record says.
func (c *soakClient) connect() {
	b, phase, diskPhase := pick(c, c.sandboxes), c.soak.phase.Load(), c.soak.diskPhase.Load()
	cmd := c.newCommand(b.work, fmt.Sprintf("timeout 20 bash -c 'head -1 </dev/tcp/%s/%s' 2>/dev/null", c.soak.echoHost, c.soak.echoPort))
	result := c.execIn(b, cmd)
	// A kill breaks connections, and one that a full disk keeps out of the audit trail is refused.
	if b.told.Network && (c.soak.upSince(phase) && c.soak.roomSince(diskPhase) || len(result.Stdout) > len(cmd.output)) {
		cmd.output += "hello\n"
	}
	c.checkEnd(cmd, result.Outcome, result.Stdout+result.Stderr)
}

func (c *soakClient) terminateSandbox() { c.terminate(pick(c, c.sandboxes)) }

func (c *soakClient) terminate(b *soakSandbox) {
	c.checkFolder(b)
	c.sandboxEnded(b, ask(c, c.project.TerminateSandbox, b.InSandbox), api.EndTerminated)
}

func (b *soakSandbox) isPlain() bool { return !b.sleeps() }

func (c *soakClient) hasPlainLease() bool { return len(c.sandboxesThat((*soakSandbox).isPlain)) > 0 }

func (c *soakClient) letLeaseRunOut() {
	b := pick(c, c.sandboxesThat((*soakSandbox).isPlain))
	c.checkFolder(b)
	_, err := persist(c, c.project.ExtendSandbox, api.ExtendSandboxRequest{InSandbox: b.InSandbox, TimeoutS: 1})
	if !c.interrupted || api.CodeOf(err) != api.SandboxEnded {
		check(c.t, err)
	}
	time.Sleep(time.Second)
	eventually(c.t, "the lease has run out", func() bool { return ask(c, c.project.GetSandbox, b.InSandbox).State != api.StateRunning })
	// Terminating changes nothing now, but returns only when the slot is free.
	c.sandboxEnded(b, ask(c, c.project.TerminateSandbox, b.InSandbox), api.EndTimeout)
}

func (c *soakClient) sandboxEnded(b *soakSandbox, told api.Sandbox, reason api.EndReason) {
	equal(c.t, "the end of "+b.SandboxID, []any{told.State, told.EndReason}, []any{api.StateTerminated, reason})
	for len(b.running) > 0 {
		c.processEnded(b, b.running[0], api.Outcome{Reason: api.ReasonSandboxEnded})
	}
	b.told = told
	c.sandboxes, c.endedBoxes = without(c.sandboxes, b), append(c.endedBoxes, b)
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(all, func(each T) bool { return each == one })
}

func (c *soakClient) rereadSandboxes() {
	c.checkListed("all", c.endedBoxes)
	for _, b := range c.endedBoxes {
		c.checkSandbox(b)
		c.rereadProcesses(b)
	}
}
