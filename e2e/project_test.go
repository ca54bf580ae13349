package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

func TestProjectsShareNoNameAndNoHostID(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		other, request := s.newProject(t, allGrants...), api.RunJobRequest{Workspace: "same", Repeatable: api.Repeatable{IdempotencyKey: "same"}}
		request.Command = "ls; touch mine; awk '{print $2}' /proc/self/uid_map"
		mine, theirs := s.job(t, request), other.job(t, request)
		if lacks(t, theirs.Output, "mine"); s.mode == asRoot && mine.Output == theirs.Output {
			t.Errorf("both projects have the host ids from %s", mine.Output)
		}
		refused(t, errorOf(other.tryJob(t, api.RunJobRequest{Command: "true", Env: s.secret(t, "only/mine", "dummy-value")})), api.NotFound, "only/mine")
	})
}

func TestProjectIDsAreChecked(t *testing.T) {
	s := oneProject(t)
	for _, id := range []string{"Capital", "../up", "a b", "-a", "admin"} {
		refused(t, errorOf(s.admin(t).CreateProject(t.Context(), api.InProject{ProjectID: id})), api.InvalidArgument, "project_id")
	}
	refused(t, errorOf(s.admin(t).CreateProject(t.Context(), s.project)), api.Conflict)
	for _, path := range []string{"", "/tokens", "/grants", "/secrets", "/limits", "/workspaces", "/jobs", "/audit"} {
		equal(t, path, s.asAdmin(t, "GET", "/v1/projects/nosuch"+path, "").StatusCode, 404)
		equal(t, path, s.asAdmin(t, "GET", "/v1/projects/"+s.project.ProjectID+path, "").StatusCode, 200)
	}
}

func TestProjectDefaults(t *testing.T) {
	s := oneProject(t, allGrants...)
	env := s.secret(t, "a/b", "dummy-value")
	env["A"], env["B"] = "project", "project"
	defaults := api.Defaults{Env: env, Workspace: "shared", TimeoutS: 1234, Renew: true, Isolation: api.Isolation(*isolation)}
	must(s.admin(t).SetDefaults(t.Context(), api.SetDefaultsRequest{InProject: s.project, Defaults: defaults}))(t)

	b := s.rent(t, api.CreateSandboxRequest{Env: map[string]string{"B": "sandbox"}})
	equal(t, "a silent call's", []any{b.sandbox.TimeoutAt.Sub(b.sandbox.CreatedAt), b.sandbox.Renew}, []any{1234 * time.Second, true})
	equal(t, "variables", b.sh(t, "echo $A $B $S; touch file"), "project sandbox [masked:a/b]\n")
	equal(t, "a job's", must(s.tryJob(t, command("echo $B; ls")))(t).Output, "project\nfile\n")
	equal(t, "an ephemeral job's", s.job(t, api.RunJobRequest{Command: "echo $S; ls", Env: map[string]string{"S": "own"}}).Output, "own\n")
	own := s.rent(t, api.CreateSandboxRequest{TimeoutS: 300, Renew: new(false), Workspace: "own"}).sandbox
	equal(t, "a call's own", []any{own.TimeoutAt.Sub(own.CreatedAt), own.Renew, own.Workspace}, []any{300 * time.Second, false, "own"})
	contains(t, s.http(t, "POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).body, "Default: 1234.", "Default: shared.")

	path := "/v1/projects/" + s.project.ProjectID
	for body, status := range map[string]int{`{"workspace":"../up"}`: 400, `{"env":{"A":"vault://x"}}`: 400, `{"image":"no name"}`: 400} {
		equal(t, body, s.asAdmin(t, "PUT", path+"/defaults", body).StatusCode, status)
	}
	equal(t, "after the refusals", decode[api.Defaults](t, s.asAdmin(t, "GET", path+"/defaults", "").body), defaults)
	s.asAdmin(t, "DELETE", path+"/defaults", "")
	equal(t, "once cleared", s.job(t, command("echo ${A-unset}")).Output, "unset\n")

	equal(t, "a bad host", s.asAdmin(t, "PUT", path+"/network", `{"allow_hosts":["https://example.com"]}`).StatusCode, 400)
	s.asAdmin(t, "PUT", path+"/network", `{"allow_hosts":["*.example.com:443"]}`)
	equal(t, "the policy", must(s.Overview(t.Context(), s.project))(t).AllowHosts, []string{"*.example.com:443"})
}

func TestLimitsHoldAndNoQueueStarvesAnother(t *testing.T) {
	t.Parallel()
	root := startServer(t, ownMode())
	s, other := root.newProject(t, allGrants...), root.newProject(t, allGrants...)
	s.limit(t, api.Limits{MaxSandboxes: new(1), MaxJobs: new(1)})
	s.rent(t, api.CreateSandboxRequest{})
	s.submit(t, command("sleep 600"))
	var last api.Job
	for range 100 {
		last = s.submit(t, command("true"))
	}
	root.crash(t)
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{})), api.QuotaExceeded, "sublet project limits "+s.project.ProjectID)
	equal(t, "another project's job", other.job(t, command("echo ok")).Output, "ok\n")
	room := must(s.Overview(t.Context(), s.project))(t).Limits
	equal(t, "the room", []int{room.MaxSandboxes, room.Sandboxes, room.MaxJobs, room.RunningJobs, room.QueuedJobs, int(room.LogCapBytes)}, []int{1, 1, 1, 1, 100, 64 << 20})
	s.limit(t, api.Limits{MaxJobs: new(3)})
	equal(t, "the queue once the limit is raised", s.poll(t, last, 120).Outcome, exited(0))
}

func TestRevokingATokenCutsItOffAtOnce(t *testing.T) {
	s := oneProject(t, allGrants...)
	agent, id := s.newToken(t, api.CreateTokenRequest{Name: "agent"})
	ours, theirs := s.rent(t, api.CreateSandboxRequest{}), agent.rent(t, api.CreateSandboxRequest{})
	ourProcess, ourJob := ours.start(t, "sleep 600"), s.submit(t, command("sleep 600"))
	s.limit(t, api.Limits{MaxJobs: new(2)})
	running, queued := agent.submit(t, command("sleep 600")), agent.submit(t, command("echo ran"))
	waiting := make(chan error)
	go func() {
		waiting <- errorOf(agent.Exec(t.Context(), api.ExecRequest{InSandbox: ours.InSandbox, Command: api.Command{Cmd: "touch began; sleep 600"}, TimeoutS: 600}))
	}()
	must(agent.Exec(t.Context(), api.ExecRequest{InSandbox: ours.InSandbox, Command: api.Command{Cmd: "nohup sleep 600 >/dev/null 2>&1 &"}}))(t)
	ours.sh(t, "until [ -e began ]; do sleep 0.02; done")

	must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: id}))(t)
	refused(t, <-waiting, api.Unauthenticated, "revoked")
	refused(t, errorOf(agent.Identity(t.Context())), api.Unauthenticated, "revoked")
	eventually(t, "all three run on", func() bool { return ours.sleepers(t) == "3" })

	ended := must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: id, Terminate: true}))(t)
	equal(t, "sandboxes, jobs and processes ended", [3]int{ended.Sandboxes, ended.Jobs, ended.Processes}, [3]int{1, 2, 1})
	equal(t, "its sandbox", must(s.GetSandbox(t.Context(), theirs.InSandbox))(t).State, api.StateTerminated)
	equal(t, "its jobs", []any{s.poll(t, running, 0).Reason, s.poll(t, queued, 0).StartedAt == nil}, []any{api.ReasonKilled, true})
	equal(t, "the other token's", []any{ours.sleepers(t), ourProcess.output(t, api.OutputQuery{}).Running, s.poll(t, ourJob, 0).Status}, []any{"1", true, api.StatusRunning})
	must(s.cancel(t, ourJob))(t)
}

func TestTokenExpires(t *testing.T) {
	s := oneProject(t, api.GrantRun)
	job := s.submit(t, command("sleep 600"))
	brief, _ := s.newToken(t, api.CreateTokenRequest{ExpiresAt: time.Now().Add(2 * time.Second)})
	refused(t, errorOf(brief.GetJob(t.Context(), api.GetJobRequest{InJob: s.inJob(job), JobView: api.JobView{Wait: 120}})), api.Unauthenticated, "expired")
	refused(t, errorOf(brief.Identity(t.Context())), api.Unauthenticated, "expired")
	must(s.cancel(t, job))(t)
}

func TestRestartGivesNothingBackToTheDefaultProject(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	other, _ := s.newToken(t, api.CreateTokenRequest{})
	must(s.admin(t).DeleteGrant(t.Context(), api.InGrant{InProject: s.project, Grant: api.GrantRun}))(t)
	must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: api.InToken{InProject: s.project, TokenID: must(s.Identity(t.Context()))(t).TokenID}}))(t)
	s.crash(t)
	refused(t, errorOf(other.tryJob(t, command("true"))), api.PermissionDenied)
	contains(t, finish(t, s.cli("job", "ls")).stderr, "default.token is revoked")
	must(s.admin(t).DeleteProject(t.Context(), api.DeleteProjectRequest{InProject: s.project}))(t)
	s.crash(t)
	equal(t, "the projects", must(s.admin(t).ListProjects(t.Context(), api.Page{}))(t).Data, []api.Project{})
}

func TestDeletedProjectLeavesOnlyItsTrail(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		env := s.secret(t, "a/b", "dummy-value")
		job := s.job(t, api.RunJobRequest{Workspace: "w", Command: "echo old | tee file"})
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		p := b.start(t, "sleep 600")
		refused(t, errorOf(s.admin(t).DeleteProject(t.Context(), api.DeleteProjectRequest{InProject: s.project})), api.Conflict, "terminate")
		must(s.admin(t).DeleteProject(t.Context(), api.DeleteProjectRequest{InProject: s.project, Terminate: true}))(t)
		for _, left := range []string{"logs/" + job.JobID, "logs/" + p.ProcessID, filepath.Join("workspaces", s.project.ProjectID)} {
			if _, err := os.Stat(s.state.Path(left)); err == nil {
				t.Errorf("%s is left", left)
			}
		}
		equal(t, "its trail", strings.Join(kindsOf(s.events(t, api.EventFilter{JobID: job.JobID})), " "), "command.start:started command.end:exited")

		must(s.admin(t).CreateProject(t.Context(), s.project))(t)
		refused(t, errorOf(s.Identity(t.Context())), api.Unauthenticated)
		heir, _ := s.newToken(t, api.CreateTokenRequest{})
		for _, name := range allGrants {
			refused(t, errorOf(s.admin(t).DeleteGrant(t.Context(), api.InGrant{InProject: s.project, Grant: name})), api.NotFound)
			heir.grant(t, name, api.SetGrantRequest{})
		}
		refused(t, errorOf(heir.GetSandbox(t.Context(), b.InSandbox)), api.NotFound)
		refused(t, errorOf(heir.tryJob(t, api.RunJobRequest{Command: "true", Env: env})), api.NotFound)
		equal(t, "a workspace of the same name", heir.job(t, api.RunJobRequest{Workspace: "w", Command: "ls"}).Output, "")
	})
}

func TestOverviewGivesARightFirstCall(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		s.secret(t, "git-hub/token", "dummy-value")
		s.secret(t, "other/key", "dummy-value")
		s.grant(t, api.GrantSecrets, api.SetGrantRequest{Secrets: []string{"git-hub/*"}, Limit: new(5), Period: api.PeriodMonth})
		job := s.job(t, api.RunJobRequest{Workspace: "w", Command: "true"})

		o := call[api.Overview](t, s, "executor_sandbox", `{"project_id":"`+s.project.ProjectID+`"}`)
		equal(t, "secrets and workspaces", append(o.Secrets, o.Workspaces...), []string{"vault://git-hub/token", "w"})
		equal(t, "jobs", o.Jobs, []api.JobSummary{job.JobSummary})
		equal(t, "what is left", []any{o.Grants[2].Grant, *o.Grants[2].Remaining, o.Grants[2].RenewsAt.Day()}, []any{api.GrantSecrets, 5, 1})
		equal(t, "tools that are missing", s.job(t, command("for tool in "+strings.Join(o.Tools, " ")+"; do command -v $tool >/dev/null || echo $tool; done")).Output, "")
		contains(t, strings.Join(o.Tools, " "), "bash", "tar")
		o.Recipes = slices.DeleteFunc(o.Recipes, func(r api.Recipe) bool { return r.Missing != nil })
		equal(t, "recipes that are ready", len(o.Recipes), 2)
		for _, r := range o.Recipes {
			equal(t, r.Name, s.job(t, api.RunJobRequest{Command: r.Arguments.Command, Env: r.Arguments.Env}).Outcome, exited(0))
		}
	})
}
