package e2e

import "github.com/sublet-sh/sublet/api"

func (c *soakClient) canPause() bool { return c.hasSandbox() && c.sandboxes[0].told.Features.Pause }

func (c *soakClient) pauseAndResume() {
	b := pick(c, c.sandboxes)
	paused := ask(c, c.project.PauseSandbox, b.InSandbox)
	b.told.State, b.told.PausedAt, b.told.TimeoutAt = api.StatePaused, paused.PausedAt, paused.TimeoutAt
	c.checkSandbox(b)
	resumed := ask(c, c.project.ResumeSandbox, api.ResumeSandboxRequest{InSandbox: b.InSandbox, TimeoutS: longLeaseS})
	b.told.State, b.told.PausedAt, b.told.TimeoutAt = api.StateRunning, nil, resumed.TimeoutAt
	c.checkSandbox(b)
}

// canSnapshot needs a sandbox whose /work is its own.
func (c *soakClient) canSnapshot() bool {
	return len(c.sandboxes) == 1 && c.sandboxes[0].work.workspace == ""
}

// startFromSnapshot checks that a copy has every file that was acknowledged.
func (c *soakClient) startFromSnapshot() {
	b := c.sandboxes[0]
	request := api.SnapshotRequest{InSandbox: b.InSandbox, Repeatable: api.Repeatable{IdempotencyKey: c.newName()}}
	id := askOnce(c, c.project.SnapshotSandbox, request, func(s api.Snapshot) string { return s.SnapshotID }).SnapshotID
	copied := c.rentFrom(id, &soakFolder{})
	if _, err := persist(c, c.project.DeleteSnapshot, api.InSnapshot{InProject: c.project.project, SnapshotID: id}); !c.interrupted || api.CodeOf(err) != api.NotFound {
		check(c.t, err)
	}
	for _, file := range b.work.files {
		c.checkFile(copied, file)
	}
	// It has the original's list of runs too, so it ends unchecked.
	c.sandboxEnded(copied, ask(c, c.project.TerminateSandbox, copied.InSandbox), api.EndTerminated)
}
