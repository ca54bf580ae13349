package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// race makes 200 calls at once, and counts how each ended.
func race(do func(n int) error) map[api.Code]int {
	var mu sync.Mutex
	var racing sync.WaitGroup
	codes := map[api.Code]int{}
	for n := range 200 {
		racing.Go(func() {
			code := api.Code("ok")
			if err := do(n); err != nil {
				code = api.CodeOf(err)
			}
			mu.Lock()
			defer mu.Unlock()
			codes[code]++
		})
	}
	racing.Wait()
	return codes
}

func TestRacingCallsGetExactlyTheUses(t *testing.T) {
	s := oneProject(t, allGrants...)
	want, env := map[api.Code]int{"ok": 50, api.QuotaExceeded: 150}, s.secret(t, "a/b", "dummy-value")
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "default"})
	for _, name := range allGrants {
		s.grant(t, name, api.SetGrantRequest{Limit: new(50)})
	}
	equal(t, "jobs", race(func(int) error { return errorOf(s.tryJob(t, command("echo >>jobs"))) }), want)
	equal(t, "secrets", race(func(int) error {
		return errorOf(b.try(t, api.ExecRequest{Command: api.Command{Cmd: "echo >>execs", Env: env}}))
	}), want)
	labels := map[string]string{"racing": "yes"}
	equal(t, "sandboxes", race(func(int) error {
		return errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{Metadata: labels}))
	}), want)
	equal(t, "sandboxes made", len(must(s.TerminateSandboxes(t.Context(), api.TerminateSandboxesRequest{Metadata: labels}))(t).Data), 50)
	equal(t, "commands run, in a sandbox that outlasts the uses", b.sh(t, "wc -l <jobs; wc -l <execs"), "50\n50\n")
	equal(t, "audited starts of jobs and execs", len(s.events(t, api.EventFilter{Kind: api.KindCommandStart})), 101)
}

func TestCountingIsExactAcrossACrash(t *testing.T) {
	t.Parallel()
	root := startServer(t, ownMode())
	s := root.newProject(t, allGrants...)
	s.grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(50)})
	run := func(n int) error {
		return errorOf(s.RunJob(t.Context(), api.RunJobRequest{InProject: s.project, Command: fmt.Sprint("echo ", n, " >>runs"), Repeatable: key(t, strconv.Itoa(n))}))
	}
	var answered atomic.Int32
	race(func(n int) error {
		err := run(n)
		if answered.Add(1) == 10 {
			_ = root.process.Process.Signal(syscall.SIGKILL)
		}
		return err
	})
	<-root.exited
	root.start(t)
	jobs := func() []api.JobSummary {
		return must(s.ListJobs(t.Context(), api.ListJobsRequest{InProject: s.project}))(t).Data
	}
	equal(t, "jobs and uses left, together", len(jobs())+s.left(t, api.GrantRun), 50)

	equal(t, "the same calls again", race(run), map[api.Code]int{"ok": 50, api.QuotaExceeded: 150})
	done := 0
	for _, job := range jobs() {
		if s.poll(t, api.Job{JobSummary: job}, 120).Status == api.StatusDone {
			done++ // the others were caught between their record and their start
		}
	}
	equal(t, "jobs", len(jobs()), 50)
	equal(t, "runs, and different runs", s.rent(t, api.CreateSandboxRequest{Workspace: "default"}).sh(t, "wc -l <runs; sort -u runs | wc -l"), fmt.Sprintf("%d\n%[1]d\n", done))
}

func TestRefusedCallConsumesNothing(t *testing.T) {
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{})
	s.secret(t, "a/one", "dummy-one")
	s.secret(t, "a/two", "dummy-two")
	s.secret(t, "b/hidden", "dummy-hidden")
	s.grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(9)})
	s.grant(t, api.GrantSecrets, api.SetGrantRequest{Limit: new(3), Secrets: []string{"a/*"}})
	using := func(names ...string) api.RunJobRequest {
		r := api.RunJobRequest{Command: "true", Env: map[string]string{}, Repeatable: key(t, strings.Join(names, " "))}
		for i, name := range names {
			r.Env[fmt.Sprint("V", i)] = "vault://" + name
		}
		return r
	}
	left := func() [2]int { return [2]int{s.left(t, api.GrantRun), s.left(t, api.GrantSecrets)} }

	refused(t, errorOf(s.tryJob(t, using("a/one", "a/missing"))), api.NotFound, "sublet secret set a/missing")
	refused(t, errorOf(s.tryJob(t, using("a/one", "b/hidden"))), api.PermissionDenied, "--secrets 'a/*,b/hidden'")
	refused(t, errorOf(s.tryJob(t, using("b/missing"))), api.PermissionDenied)
	refused(t, errorOf(s.tryJob(t, using("malformed"))), api.InvalidArgument, "vault://service/key")
	refused(t, errorOf(b.try(t, api.ExecRequest{Command: api.Command{Cmd: "true", Cwd: "/no/such", Env: using("a/one").Env}})), api.InvalidArgument, "cwd")
	equal(t, "left after the refusals", left(), [2]int{9, 3})

	first := must(s.tryJob(t, using("a/one", "a/two", "a/one")))(t)
	equal(t, "left after two distinct secrets", left(), [2]int{8, 1})
	refused(t, errorOf(s.tryJob(t, using("a/one", "a/two"))), api.QuotaExceeded, "1 of its 3 uses left", "needs 2", "does not renew")
	equal(t, "a repeat", must(s.tryJob(t, using("a/one", "a/two", "a/one")))(t), first)
	equal(t, "left after those", left(), [2]int{8, 1})

	own := s.rent(t, api.CreateSandboxRequest{Env: using("a/one").Env})
	equal(t, "a sandbox's own secret, counted once", own.sh(t, "echo $V0")+own.sh(t, "echo $V0"), "[masked:a/one]\n[masked:a/one]\n")
	equal(t, "left at the end", left(), [2]int{8, 0})
}

func TestTermsOfAGrant(t *testing.T) {
	s := oneProject(t, allGrants...)
	path, env := "/v1/projects/"+s.project.ProjectID, s.secret(t, "a/b", "dummy-value")
	s.job(t, command("true"))
	s.grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(1), Period: api.PeriodMonth})
	s.job(t, command("true"))
	equal(t, "the same terms again", *s.grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(1), Period: api.PeriodMonth}).Remaining, 0)

	spent := s.http(t, "POST", path+"/jobs", `{"command":"true"}`)
	if wait, _ := strconv.Atoi(spent.Header.Get("Retry-After")); spent.StatusCode != http.StatusTooManyRequests || wait < 1 || wait > 31*86400 {
		t.Errorf("got %d with Retry-After %d", spent.StatusCode, wait)
	}
	_, advice, _ := strings.Cut(decode[api.ErrorBody](t, spent.body).Error.Message, "with: sublet ")
	equal(t, "the command in the refusal", finish(t, s.cli(strings.Fields(advice)...)).status, 0)
	equal(t, "left after it", s.left(t, api.GrantRun), 1)
	equal(t, "a reset", *s.grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(2), Period: api.PeriodMonth, Reset: true}).Remaining, 2)

	for _, none := range []string{`[]`, `""`} {
		s.asAdmin(t, "PUT", path+"/grants/secrets.use", `{"secrets":`+none+`}`)
		refused(t, errorOf(s.tryJob(t, api.RunJobRequest{Command: "true", Env: env})), api.PermissionDenied, "does not cover")
	}
	equal(t, "a right guess beyond the grant", s.job(t, command(": dummy-value")).Command, ": dummy-value")
	s.asAdmin(t, "PUT", path+"/grants/sandbox.rent", `{"limit":0}`)
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{})), api.QuotaExceeded, "0 of its 0")
	contains(t, s.http(t, "POST", path+"/jobs", `{"command":"true","network":true}`).body, "permission_denied", "network.egress")
	s.grant(t, api.GrantRun, api.SetGrantRequest{ExpiresAt: time.Now().Add(-time.Second)})
	refused(t, errorOf(s.tryJob(t, command("true"))), api.PermissionDenied, "expired at", "sublet grant set executor.run")
	lacks(t, s.http(t, "POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).body, `"name":"executor_run"`)
}

func TestCallThatWaitsForRoomMeetsThePolicyOfThen(t *testing.T) {
	s := oneProject(t, allGrants...)
	s.limit(t, api.Limits{MaxSandboxes: new(0)})
	waiting := make(chan error)
	go func() { waiting <- errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{WaitS: 120})) }()
	time.Sleep(200 * time.Millisecond) // if it is not waiting yet, it is refused all the same
	s.grant(t, api.GrantRent, api.SetGrantRequest{Limit: new(0)})
	s.limit(t, api.Limits{})
	refused(t, <-waiting, api.QuotaExceeded, "sandbox.rent")
	equal(t, "slots taken", must(s.Overview(t.Context(), s.project))(t).Limits.Sandboxes, 0)
}

func TestQueuedJobGetsItsSecretsWhenItStarts(t *testing.T) {
	t.Parallel()
	root := startServer(t, ownMode())
	s := root.newProject(t, allGrants...)
	s.limit(t, api.Limits{MaxJobs: new(0)})
	changed := s.submit(t, api.RunJobRequest{Command: "echo ${#S}", Env: s.secret(t, "a/changed", "dummy-first-value")})
	deleted := s.submit(t, api.RunJobRequest{Command: "echo ran", Env: s.secret(t, "a/deleted", "dummy-other-value")})
	root.crash(t)
	root.holdsNone(t, "dummy-first-value", "dummy-other-value")
	s.secret(t, "a/changed", "dummy")
	must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("a/deleted")))(t)
	s.limit(t, api.Limits{})
	equal(t, "the length of the new value", s.poll(t, changed, 60).Output, "5\n")
	deleted = s.poll(t, deleted, 60)
	equal(t, "without its secret", deleted.Reason, api.ReasonSetupFailed)
	contains(t, deleted.Detail, "a/deleted")
}

func TestQueuedJobDoesNotStartWithoutItsGrant(t *testing.T) {
	s := oneProject(t, allGrants...)
	s.limit(t, api.Limits{MaxJobs: new(0)})
	job := s.submit(t, command("echo ran"))
	must(s.admin(t).DeleteGrant(t.Context(), api.InGrant{InProject: s.project, Grant: api.GrantRun}))(t)
	s.limit(t, api.Limits{})
	eventually(t, "it has ended", func() bool {
		return slices.ContainsFunc(s.events(t, api.EventFilter{JobID: job.JobID}), func(e api.Event) bool { return e.Kind == api.KindCommandEnd })
	})
	s.grant(t, api.GrantRun, api.SetGrantRequest{})
	job = must(s.GetJob(t.Context(), api.GetJobRequest{InJob: s.inJob(job)}))(t)
	equal(t, "the reason", job.Reason, api.ReasonSetupFailed)
	contains(t, job.Detail, "executor.run")
}
