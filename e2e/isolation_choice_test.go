package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// hideGVisor has the server's commands run from a folder that holds no sublet-gvisor.
func (s *server) hideGVisor(t *testing.T) {
	t.Helper()
	if path, err := exec.LookPath("sublet-gvisor"); err == nil {
		t.Skipf("every server would find %s", path)
	}
	alone := filepath.Join(must(os.MkdirTemp(scratch, "alone"))(t), "sublet")
	check(t, os.Chmod(filepath.Dir(alone), 0o755))
	check(t, os.Link(binary, alone))
	earlier := s.prepare
	s.prepare = func(command *exec.Cmd) {
		if earlier != nil {
			earlier(command)
		}
		command.Args[slices.Index(command.Args, binary)] = alone
		if command.Path == binary {
			command.Path = alone
		}
	}
}

func TestGVisorIsRefusedWhereItIsMissing(t *testing.T) {
	onlyBubblewrap(t, "every project has it as its default already")
	t.Parallel()
	home := newServer(t, ownMode())
	home.hideGVisor(t)
	home.start(t)
	s, ctx := home.newProject(t, allGrants...), t.Context()
	testenv.Need(t, must(s.Overview(ctx, s.project))(t).Features.RootUser, "root or subordinate ids")
	for _, name := range []api.GrantName{api.GrantRent, api.GrantRun} {
		s.grant(t, name, api.SetGrantRequest{Limit: new(5)})
	}

	missing := func(err error) {
		t.Helper()
		refused(t, err, api.Unsupported, "make gvisor")
	}
	missing(errorOf(s.CreateSandbox(ctx, api.CreateSandboxRequest{Isolation: api.IsolationGVisor})))
	missing(errorOf(s.tryJob(t, api.RunJobRequest{Command: "true", Isolation: api.IsolationGVisor})))
	admin := s.admin(t)
	missing(errorOf(admin.SetDefaults(ctx, api.SetDefaultsRequest{
		InProject: s.project, Defaults: api.Defaults{Isolation: api.IsolationGVisor},
	})))
	overMCP := s.http(t, "POST", "/mcp?isolation=gvisor", toolCall("rent_create_sandbox", `{}`))
	contains(t, overMCP.body, `"isError":true`, "make gvisor")
	overE2B := s.http(t, "POST", "/e2b/sandboxes", `{"templateID":"base","metadata":{"sublet.isolation":"gvisor"}}`,
		"X-API-Key", s.Token)
	contains(t, overE2B.body, "make gvisor")
	equal(t, "the uses left", []int{s.left(t, api.GrantRent), s.left(t, api.GrantRun)}, []int{5, 5})
	equal(t, "sandboxes on record", len(must(s.ListSandboxes(ctx, api.ListSandboxesRequest{State: "all"}))(t).Data), 0)
	equal(t, "jobs on record", len(must(s.ListJobs(ctx, api.ListJobsRequest{InProject: s.project}))(t).Data), 0)

	for _, command := range [][]string{
		{"run", "--isolation", "gvisor", "--", "true"},
		{"sandbox", "create", "--isolation", "gvisor"},
		{"project", "defaults", "--isolation", "gvisor"},
		{"project", "limits", "--min-isolation", "gvisor"},
	} {
		contains(t, finish(t, home.cli(command...)).stderr, "make gvisor")
	}
	config := finish(t, home.cli("mcp", "--isolation", "gvisor", "--print-config")).stdout
	contains(t, config, "mcp --isolation gvisor", "/mcp?isolation=gvisor")
}

func TestBubblewrapIsOnRecordAndCopiesNoMemory(t *testing.T) {
	s, ctx := oneProject(t, allGrants...), t.Context()
	b := s.rent(t, api.CreateSandboxRequest{Name: "kept", Isolation: api.IsolationBubblewrap})
	shown := must(s.GetSandbox(ctx, b.InSandbox))(t)
	equal(t, "the sandbox's isolation", shown.Isolation, api.IsolationBubblewrap)
	equal(t, "memory_snapshot", shown.Features.MemorySnapshot, false)
	job := s.job(t, api.RunJobRequest{Command: "true", Isolation: api.IsolationBubblewrap})
	equal(t, "a job's isolation", job.Isolation, api.IsolationBubblewrap)

	refused(t, errorOf(s.SnapshotSandbox(ctx, api.SnapshotRequest{InSandbox: b.InSandbox, Memory: true})),
		api.Unsupported, "isolation: gvisor")
	refused(t, errorOf(s.ForkSandbox(ctx, api.ForkRequest{InSandbox: b.InSandbox, Memory: true})),
		api.Unsupported, "isolation: gvisor")
	refused(t, errorOf(s.CreateSandbox(ctx, api.CreateSandboxRequest{Name: "kept", Isolation: api.IsolationGVisor})),
		api.Conflict, "has isolation bubblewrap")
	refused(t, errorOf(s.CreateSandbox(ctx, api.CreateSandboxRequest{Isolation: "kvm"})),
		api.InvalidArgument, "bubblewrap", "gvisor")
}
