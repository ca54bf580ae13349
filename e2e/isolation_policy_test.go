package e2e

import (
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// whichKernel prints the isolation that it runs under.
const whichKernel = `case $(uname -r) in *gvisor*) echo -n gvisor ;; *) echo -n bubblewrap ;; esac`

// runsUnder checks both the sandbox's kernel and its record.
func (b box) runsUnder(t *testing.T, what string, want api.Isolation) {
	t.Helper()
	equal(t, what, api.Isolation(b.sh(t, whichKernel)), want)
	equal(t, what+", on record", must(b.GetSandbox(t.Context(), b.InSandbox))(t).Isolation, want)
}

func TestCopiesAreNoWeakerThanTheirSource(t *testing.T) {
	t.Parallel()
	s := sharedGVisorServer(t, ownMode()).newProject(t, allGrants...)
	parent := s.rent(t, api.CreateSandboxRequest{Isolation: api.IsolationGVisor})
	snapshot := parent.snapshot(t)
	parent.fork(t).runsUnder(t, "a fork", api.IsolationGVisor)
	s.from(t, snapshot).runsUnder(t, "a sandbox from its snapshot", api.IsolationGVisor)
	equal(t, "a job from it", s.job(t, api.RunJobRequest{Command: whichKernel, SnapshotID: snapshot}).Output, "gvisor")
	named := s.rent(t, api.CreateSandboxRequest{SnapshotID: snapshot, Isolation: api.IsolationBubblewrap})
	named.runsUnder(t, "one whose call names another", api.IsolationBubblewrap)

	must(s.admin(t).SetDefaults(t.Context(), api.SetDefaultsRequest{
		InProject: s.project, Defaults: api.Defaults{Isolation: api.IsolationGVisor},
	}))(t)
	named.fork(t).runsUnder(t, "its fork, under a stronger default", api.IsolationBubblewrap)
}

func TestRaisedMinimumReachesAllOfAProjectsCode(t *testing.T) {
	t.Parallel()
	s := sharedGVisorServer(t, ownMode()).newProject(t, allGrants...)
	weak := api.CreateSandboxRequest{Isolation: api.IsolationBubblewrap}
	rolled, frozen := s.rent(t, weak), s.rent(t, weak)
	testenv.Need(t, frozen.sandbox.Features.Pause, "a cgroup freezer")
	rolled.sh(t, "echo kept >~/file")
	frozen.sh(t, "echo kept >~/file")
	snapshot := rolled.snapshot(t)
	frozen.pause(t)
	s.limit(t, api.Limits{MinIsolation: api.IsolationGVisor})

	frozen.resume(t)
	fork := rolled.fork(t)
	rolled.rollBack(t, snapshot)
	for what, b := range map[string]box{
		"a woken sandbox": frozen, "a fork": fork, "one rolled back": rolled, "one from a snapshot": s.from(t, snapshot),
	} {
		b.runsUnder(t, what, api.IsolationGVisor)
		equal(t, "the file of "+what, b.sh(t, "cat ~/file"), "kept\n")
	}
	equal(t, "a job", s.job(t, command(whichKernel)).Output, "gvisor")
	w := workbench{s, "host", s.mode.folder(t)}
	w.build(t, "FROM host\nRUN { "+whichKernel+"; } >/kernel")
	equal(t, "a build's step", w.inApp(t, "cat /kernel"), "gvisor")
	created := s.http(t, "POST", "/e2b/sandboxes", `{"templateID":"base"}`, "X-API-Key", s.Token)
	equal(t, "a creation over E2B", created.StatusCode, 201)
	for _, listed := range must(s.ListSandboxes(t.Context(), api.ListSandboxesRequest{}))(t).Data {
		equal(t, "a listed sandbox", listed.Isolation, api.IsolationGVisor)
	}
	refused(t, errorOf(s.tryJob(t, api.RunJobRequest{Command: "true", Isolation: api.IsolationBubblewrap})),
		api.PermissionDenied, "--min-isolation")
}

func TestProjectUnderGVisorHasSparesFromItsFirstUse(t *testing.T) {
	t.Parallel()
	home := startGVisorServer(t, ownMode(), "--spares", "1")
	pool := func(name string) float64 { return figure(t, home.asAdmin(t, "GET", "/metrics", "").body, name) }
	eventually(t, "the first project has a spare", func() bool { return pool("sublet_pool_spares") == 1 })
	s := home.newProject(t, allGrants...)
	s.limit(t, api.Limits{MinIsolation: api.IsolationGVisor, MaxProcesses: new(99)})
	s.job(t, command("true"))
	eventually(t, "this one has too", func() bool { return pool("sublet_pool_spares") == 2 })
}

func TestWorkForGVisorGoesToANodeThatHasIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	able := f.enlist(t, newGVisorServer(t, ownMode(), "--node-capacity", "1"), "able")
	able.start(t)
	door := f.enlist(t, newServer(t, ownMode()), "door")
	door.hideGVisor(t)
	door.start(t)
	door.Token = able.Token
	eventually(t, "the nodes have said which has gVisor", func() bool {
		nodes := must(door.admin(t).ListNodes(t.Context()))(t).Data
		return len(nodes) == 2 && nodes[0].GVisor != nodes[1].GVisor
	})

	request := api.CreateSandboxRequest{Isolation: api.IsolationGVisor}
	door.rent(t, request).runsUnder(t, "a sandbox", api.IsolationGVisor)
	door.rent(t, request).runsUnder(t, "one for which that node has no room", api.IsolationGVisor)
	door.limit(t, api.Limits{MinIsolation: api.IsolationGVisor})
	equal(t, "a job", door.job(t, command(whichKernel)).Output, "gvisor")
}
