package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

var impatient = []string{"--lost-after", "6s"}

func (b box) state(t *testing.T) api.Sandbox {
	t.Helper()
	return must(b.GetSandbox(t.Context(), b.InSandbox))(t)
}

func (s *server) hasNoWork() bool {
	folders, _ := os.ReadDir(s.state.Path("sandboxes"))
	return len(folders) == 0
}

func TestWorkOfADeadNodeIsLostAndItsFilesWait(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	alive, doomed := f.add(t, "alive", impatient...), f.add(t, "doomed", "--spares", "0")
	alive.limit(t, api.Limits{MaxSandboxes: new(2), MaxJobs: new(1)})
	neighbour, b := alive.rent(t, api.CreateSandboxRequest{}), doomed.rent(t, api.CreateSandboxRequest{Workspace: "kept"}).via(alive)
	b.sh(t, "echo before > file")
	snapshot, p := b.snapshot(t), b.start(t, "sleep 600")
	running := doomed.submit(t, api.RunJobRequest{Command: "sleep 600", Ephemeral: true})
	queued, waiting := doomed.submit(t, api.RunJobRequest{Command: "true", Ephemeral: true}), alive.submit(t, api.RunJobRequest{Command: "echo ran", Ephemeral: true})

	doomed.stop(t, syscall.SIGKILL)
	alive.awaitState(t, doomed, api.NodeDown)
	equal(t, "the sandbox", b.state(t).EndReason, api.EndLost)
	equal(t, "its process, and the jobs", []api.Reason{p.wait(t).Reason, alive.poll(t, running, 0).Reason, alive.poll(t, queued, 0).Reason}, []api.Reason{api.ReasonLost, api.ReasonLost, api.ReasonLost})
	refused(t, errorOf(b.try(t, script("true"))), api.SandboxEnded)
	equal(t, "its end on record", len(alive.events(t, api.EventFilter{Kind: api.KindSandboxEnd, SandboxID: b.SandboxID})), 1)
	equal(t, "a job that waited for its slot", alive.poll(t, waiting, 60).Output, "ran\n")
	alive.rent(t, api.CreateSandboxRequest{})
	neighbour.sh(t, "true")
	refused(t, errorOf(alive.tryJob(t, api.RunJobRequest{Command: "true", Workspace: "kept"})), api.Unavailable, "doomed")
	refused(t, errorOf(alive.tryJob(t, api.RunJobRequest{Command: "true", SnapshotID: snapshot, Ephemeral: true})), api.Unavailable, "doomed")
	refused(t, errorOf(alive.CreateWorkspace(t.Context(), api.CreateWorkspaceRequest{InWorkspace: api.InWorkspace{InProject: alive.project, Name: "kept"}})), api.Unavailable)
	refused(t, errorOf(alive.admin(t).DeleteProject(t.Context(), api.DeleteProjectRequest{InProject: alive.project, Terminate: true})), api.Unavailable)

	doomed.start(t)
	equal(t, "the workspace, with its node back", alive.job(t, api.RunJobRequest{Command: "cat file", Workspace: "kept"}).Output, "before\n")
	eventually(t, "what was declared lost is ended", doomed.hasNoWork)
	refused(t, errorOf(alive.admin(t).DeleteNode(t.Context(), api.InNode{Name: "doomed"})), api.Conflict)

	doomed.stop(t, syscall.SIGTERM)
	equal(t, "giving it up", finish(t, alive.cli("node", "rm", "doomed", "--yes")).status, 0)
	equal(t, "the name, now free", alive.job(t, api.RunJobRequest{Command: "ls; echo empty", Workspace: "kept"}).Output, "empty\n")
	contains(t, finish(t, doomed.cli("serve")).stderr, "does not know")
}

func TestNodeThatWasCutOffEndsWhatWasDeclaredLost(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	judge, island := f.add(t, "judge", impatient...), f.add(t, "island", append([]string{"--spares", "0"}, impatient...)...)
	b := island.rent(t, api.CreateSandboxRequest{})
	job := island.submit(t, api.RunJobRequest{Command: "sleep 600", Ephemeral: true})
	island.cut()
	judge.awaitState(t, island, api.NodeDown)
	refused(t, errorOf(b.GetSandbox(t.Context(), b.InSandbox)), api.Unavailable, "database")
	equal(t, "it kills nothing while it cannot know", island.hasNoWork(), false)

	island.mend()
	eventually(t, "it has ended its work", island.hasNoWork)
	island.awaitState(t, island, api.NodeUp)
	equal(t, "the sandbox and the job", []string{string(b.state(t).EndReason), string(island.poll(t, job, 0).Reason)}, []string{"lost", "lost"})
	equal(t, "new work", island.job(t, api.RunJobRequest{Command: "echo again"}).Output, "again\n")
}

func TestOutageOfTheDatabaseRefusesWorkAndKillsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	one, two := f.add(t, "one", impatient...), f.add(t, "two", impatient...)
	b := two.rent(t, api.CreateSandboxRequest{Workspace: "w"})
	lasting := b.startWithStdin(t, "cat")
	// It ends during the outage, which it makes longer than a node may be silent.
	brief := two.submit(t, api.RunJobRequest{Command: "until [ -e go ]; do sleep 0.1; done; sleep 7; echo ended | tee done", Workspace: "w"})

	one.grant(t, api.GrantRent, api.SetGrantRequest{Limit: new(5)})
	one.cutAtCommit("in doubt")
	refused(t, errorOf(one.CreateSandbox(t.Context(), api.CreateSandboxRequest{Metadata: map[string]string{"is": "in doubt"}})), api.Unavailable, "database")
	two.cut()
	check(t, os.WriteFile(two.state.Path("workspaces/default/w/go"), nil, 0o644))
	eventually(t, "the job has ended", func() bool { return errorOf(os.Stat(two.state.Path("workspaces/default/w/done"))) == nil })
	refused(t, errorOf(b.try(t, script("true"))), api.Unavailable, "database")
	refused(t, errorOf(two.tryJob(t, api.RunJobRequest{Command: "true"})), api.Unavailable, "database")
	equal(t, "health", two.http(t, "GET", "/healthz", "").StatusCode, 503)

	one.mend()
	two.mend()
	eventually(t, "the records have caught up", func() bool {
		jobs, _ := one.ListJobs(t.Context(), api.ListJobsRequest{InProject: one.project, Status: api.StatusDone})
		sandboxes, _ := one.ListSandboxes(t.Context(), api.ListSandboxesRequest{State: "all"})
		return len(jobs.Data) == 1 && len(sandboxes.Data) == 1
	})
	equal(t, "uses left, with the one in doubt given back", one.left(t, api.GrantRent), 5)
	equal(t, "the job", one.poll(t, brief, 0).Output, "ended\n")
	must(lasting.send(t, api.Input{Data: "still here"}))(t)
	lasting.await(t, "still here")
}

func TestNodeThatHasMetAStandbyFindsThePrimaryAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	primary, err := testenv.StartPostgres("fsync=off")
	t.Cleanup(func() { _ = primary.Stop() })
	check(t, err)
	f.database = must(primary.NewDatabase())(t)
	n := f.add(t, "one")
	b := n.rent(t, api.CreateSandboxRequest{})
	standby, err := primary.StartStandby()
	t.Cleanup(func() { _ = standby.Stop() })
	check(t, err)

	n.leadTo(standby.Socket())
	n.cut()
	n.mend()
	eventually(t, "the node has connected to the standby", func() bool { return n.connections() > 0 })
	refused(t, errorOf(b.try(t, script("true"))), api.Unavailable, "database")

	n.leadTo(primary.Socket())
	eventually(t, "the node takes work again", func() bool { return errorOf(b.try(t, script("true"))) == nil })
}

func TestNodeDrainsAndARestartAdopts(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	staying, leaving := f.add(t, "staying"), f.add(t, "leaving", "--drain-time", "10m", "--node-capacity", "1")
	b := leaving.rent(t, api.CreateSandboxRequest{Workspace: "w"})
	overflow := leaving.rent(t, api.CreateSandboxRequest{}).via(staying)
	leaving.crash(t)
	b.via(staying).sh(t, "true")

	check(t, leaving.process.Process.Signal(syscall.SIGTERM))
	staying.awaitState(t, leaving, api.NodeDraining)
	equal(t, "health", leaving.http(t, "GET", "/healthz", "").StatusCode, 503)
	equal(t, "new work goes elsewhere", leaving.job(t, api.RunJobRequest{Command: "echo ran"}).Output, "ran\n")
	refused(t, errorOf(staying.tryJob(t, api.RunJobRequest{Command: "true", Workspace: "w"})), api.Unavailable, "about to stop")
	b.sh(t, "true")
	must(staying.TerminateSandbox(t.Context(), b.InSandbox))(t)
	<-leaving.exited
	equal(t, "its state", must(staying.admin(t).ListNodes(t.Context()))(t).Data[0].State, api.NodeDown)
	overflow.sh(t, "true")
	contains(t, finish(t, leaving.cli("node", "ls")).stderr, "starts only by")
}

func TestMigrationMakesAMachineTheFirstNode(t *testing.T) {
	t.Parallel()
	f, s := newFleet(t), startServer(t, ownMode())
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "kept", Env: s.secret(t, "service/key", "a-dummy-value")})
	p := b.startWithStdin(t, "echo file > file; cat")
	f.key = must(s.state.ReadLine("master.key"))(t)
	first := f.enlist(t, s, "first")
	contains(t, finish(t, s.cli("migrate")).stderr, "sublet stop")
	s.stop(t, syscall.SIGTERM)
	contains(t, finish(t, s.cli("serve")).stderr, "sublet migrate")
	contains(t, finish(t, s.cli("migrate")).stdout, "Moved")

	alone := *s
	alone.prepare = nil
	contains(t, finish(t, alone.cli("serve")).stderr, "SUBLET_DATABASE_URL")
	contains(t, finish(t, s.cli("serve", "--node-name", "renamed")).stderr, "cannot change")
	s.start(t)
	f.first = first
	second := f.add(t, "second")
	must(b.via(second).process(p.ProcessID).send(t, api.Input{Data: "adopted"}))(t)
	p.await(t, "adopted")
	equal(t, "a workspace and a secret", second.job(t, api.RunJobRequest{Command: "cat file; echo ${#S}", Workspace: "kept", Env: map[string]string{"S": "vault://service/key"}}).Output, "file\n13\n")

	contains(t, finish(t, f.enlist(t, newServer(t, ownMode()), "first").cli("serve")).stderr, "running already")
	f.key = "A" + f.key[1:len(f.key)-5] + "AAAA="
	contains(t, finish(t, second.cli("serve", "--state", ownMode().folder(t))).stderr, "master key")
	f.key = must(s.state.ReadLine("master.key"))(t)
}
