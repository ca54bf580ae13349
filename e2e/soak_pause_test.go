package e2e

import "github.com/sublet-sh/sublet/api"

func (c *soakClient) canPause() bool { return c.hasSandbox() && c.sandboxes[0].told.Features.Pause }

func (c *soakClient) pauseAndResume() {
	b := pick(c, c.sandboxes)
	c.pause(b, api.KeepMemory)
	c.resume(b)
}

func (c *soakClient) pause(b *soakSandbox, keep api.Keep) {
	paused := ask(c, c.project.PauseSandboxWith, api.PauseSandboxRequest{InSandbox: b.InSandbox, Keep: keep})
	b.told.State, b.told.Keep, b.told.PausedAt, b.told.TimeoutAt = api.StatePaused, keep, paused.PausedAt, paused.TimeoutAt
	if b.sleeps() { // then a call that this client has hung up on may still come, and wake it
		equal(c.t, "what the pause has kept", paused.Keep, keep)
		return
	}
	c.checkSandbox(b)
}

func (c *soakClient) resume(b *soakSandbox) {
	resumed := ask(c, c.project.ResumeSandbox, api.ResumeSandboxRequest{InSandbox: b.InSandbox, TimeoutS: longLeaseS})
	b.told.State, b.told.Keep, b.told.PausedAt, b.told.TimeoutAt = api.StateRunning, "", nil, resumed.TimeoutAt
	c.checkSandbox(b)
}

// loseProcesses is for a sandbox that gets a new guest.
func (c *soakClient) loseProcesses(b *soakSandbox) {
	b.switchable = b.told.Network || c.soak.server.mode == asRoot
	for len(b.running) > 0 {
		c.processEnded(b, b.running[0], api.Outcome{Reason: api.ReasonLost})
	}
}

func (c *soakClient) putOnDiskAndResume() {
	b := pick(c, c.sandboxes)
	c.pause(b, api.KeepFiles)
	c.loseProcesses(b)
	c.resume(b)
	c.checkFolder(b)
}

func (b *soakSandbox) sleeps() bool { return b.told.Sleeps }

func (c *soakClient) hasSleeper() bool { return len(c.sandboxesThat((*soakSandbox).sleeps)) > 0 }

// sleepAndWake lets a named sandbox fall asleep and go to disk by itself, and wakes it with the calls that check its files.
func (c *soakClient) sleepAndWake() {
	b := pick(c, c.sandboxesThat((*soakSandbox).sleeps))
	ask(c, c.project.ExtendSandbox, api.ExtendSandboxRequest{InSandbox: b.InSandbox, TimeoutS: 1})
	eventually(c.t, "it is on disk", func() bool { return ask(c, c.project.GetSandbox, b.InSandbox).Keep == api.KeepFiles })
	c.loseProcesses(b)
	c.checkFolder(b)
	c.resume(b)
}

// canRollBack needs a sandbox that has its /work to itself, and whose processes would not outdate the snapshot.
func (c *soakClient) canRollBack() bool {
	return len(c.sandboxes) == 1 && !c.hasJob() && !c.hasProcess()
}

// rollBackAndForth checks that a rollback takes away just what came after a snapshot, and that the way back returns it.
func (c *soakClient) rollBackAndForth() {
	b := c.sandboxes[0]
	at := api.AtPath{InSandbox: b.InSandbox, Path: "since-" + c.newName()}
	rollBack := func(to string, wantFile bool) string {
		request := api.RollbackRequest{InSandbox: b.InSandbox, SnapshotID: to, Repeatable: api.Repeatable{IdempotencyKey: c.newName()}}
		present := askOnce(c, c.project.RollBackSandbox, request, func(r api.RolledBack) string { return r.SnapshotID })
		b.told.SnapshotID, b.told.Template = to, to
		c.loseProcesses(b)
		c.checkSandbox(b)
		_, err := persist(c, c.project.ReadFile, api.ReadFileRequest{AtPath: at})
		equal(c.t, "the later file is there", err == nil, wantFile)
		return present.SnapshotID
	}
	early := c.snapshot(b)
	ask(c, c.project.WriteFile, api.WriteFileRequest{UploadFileRequest: api.UploadFileRequest{AtPath: at}, Content: "later"})
	late := rollBack(early, false)
	again := rollBack(late, true)
	c.deleteSnapshots(early, late, again, rollBack(again, false))
	c.checkFolder(b)
}

func (c *soakClient) snapshot(b *soakSandbox) string {
	request := api.SnapshotRequest{InSandbox: b.InSandbox, Repeatable: api.Repeatable{IdempotencyKey: c.newName()}}
	return askOnce(c, c.project.SnapshotSandbox, request, func(s api.Snapshot) string { return s.SnapshotID }).SnapshotID
}

func (c *soakClient) deleteSnapshots(ids ...string) {
	for _, id := range ids {
		if _, err := persist(c, c.project.DeleteSnapshot, api.InSnapshot{InProject: c.project.project, SnapshotID: id}); !c.interrupted || api.CodeOf(err) != api.NotFound {
			check(c.t, err)
		}
	}
}

func (c *soakClient) canSnapshot() bool { return len(c.sandboxes) == 1 }

// startFromSnapshot checks that a copy has every file that was acknowledged.
func (c *soakClient) startFromSnapshot() {
	b := c.sandboxes[0]
	id := c.snapshot(b)
	copied := c.rentFrom(id, &soakFolder{})
	c.deleteSnapshots(id)
	for _, file := range b.work.files {
		c.checkFile(copied, file)
	}
	// It has the original's list of runs too, so it ends unchecked.
	c.sandboxEnded(copied, ask(c, c.project.TerminateSandbox, copied.InSandbox), api.EndTerminated)
}
