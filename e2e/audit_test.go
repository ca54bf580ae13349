package e2e

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

func kindsOf(events []api.Event) (kinds []string) {
	for _, e := range events {
		kinds = append(kinds, string(e.Kind)+":"+e.Outcome)
	}
	return kinds
}

func TestAuditRetellsWhatAnAgentDid(t *testing.T) {
	s := oneProject(t, allGrants...)
	value, token := newValue(), must(s.Identity(t.Context()))(t).TokenID
	env := s.secret(t, "a/b", value)
	env["OWN"] = "a-key-of-the-caller"
	b := s.rent(t, api.CreateSandboxRequest{})
	must(b.write(t, "notes", "private content"))(t)
	must(b.read(t, "notes"))(t)
	b.http(t, "GET", b.rawPath("notes"), "")
	refused(t, errorOf(b.read(t, "missing")), api.NotFound)
	must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: `echo "$S"; printf '\033[2Jforged\n'; exit 3`, Env: env}}))(t)
	p := b.startWithStdin(t, "cat")
	must(p.send(t, api.Input{Data: "typed\n", Await: awaiting("typed")}))(t)
	s.job(t, command("echo elsewhere"))

	told := finish(t, s.cli("audit", "--sandbox", b.SandboxID, "--with-output")).stdout
	contains(t, told, "content=(15 bytes),path=notes", "path=missing", "env=OWN S", "a/b", "exited 3", "\n    | [masked:a/b]\n    | \\x1b[2Jforged\n", "cat\n    | typed\n")
	lacks(t, told, value, "a-key-of-the-caller", "private content", "elsewhere", "\x1b")

	must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
	events := s.events(t, api.EventFilter{SandboxID: b.SandboxID})
	equal(t, "the events", strings.Join(kindsOf(events[:11]), " "), "sandbox.create:ok file.write:ok file.read:ok file.read:started file.read:ok refusal:not_found "+
		"command.start:started secret.use:ok command.end:exited command.start:started command.stdin:ok")
	contains(t, strings.Join(kindsOf(events[11:]), " "), "sandbox.end:terminated", "sandbox.terminate:ok", "command.end:sandbox_ended")
	for _, e := range events {
		if e.TokenID != token || e.ProjectID != s.project.ProjectID || time.Since(e.Time).Abs() > time.Hour {
			t.Errorf("%+v lacks its token, project or time", e)
		}
	}
	var exported []api.Event
	for line := range strings.Lines(finish(t, s.cli("audit", "--sandbox", b.SandboxID, "--json")).stdout) {
		exported = append(exported, decode[api.Event](t, line))
	}
	equal(t, "the export", exported, events)
}

func TestAuditFilters(t *testing.T) {
	s := oneProject(t, api.GrantRun)
	other, id := s.newToken(t, api.CreateTokenRequest{})
	job := other.job(t, command("true"))
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{})), api.PermissionDenied)
	must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: id}))(t)
	refused(t, errorOf(other.Identity(t.Context())), api.Unauthenticated)

	all := s.events(t, api.EventFilter{})
	equal(t, "all", strings.Join(kindsOf(all), " "), "admin.project:ok admin.grant:ok admin.token:ok admin.token:ok "+
		"command.start:started command.end:exited refusal:permission_denied admin.token:ok refusal:unauthenticated")
	equal(t, "by job", s.events(t, api.EventFilter{JobID: job.JobID}), all[4:6])
	equal(t, "by family", s.events(t, api.EventFilter{Kind: "command"}), all[4:6])
	equal(t, "by token and kind", s.events(t, api.EventFilter{TokenID: id.TokenID, Kind: api.KindRefusal}), all[8:])
	equal(t, "by time", s.events(t, api.EventFilter{Since: all[1].Time, Until: all[3].Time}), all[1:3])
	equal(t, "from another project", s.newProject(t).events(t, api.EventFilter{JobID: job.JobID}), nil)

	contains(t, finish(t, s.cli("audit", "--token", s.Token)).stderr, "starts with tok_")

	first := must(s.admin(t).ListEvents(t.Context(), api.ListEventsRequest{InProject: s.project, Page: api.Page{Limit: 8}}))(t)
	equal(t, "the newest", first.Data[0], all[8])
	equal(t, "the next page", must(s.admin(t).ListEvents(t.Context(), api.ListEventsRequest{InProject: s.project, Page: api.Page{Cursor: *first.NextCursor}}))(t).Data, all[:1])
}

func TestFollowingMissesNothingAcrossACrash(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode())
	refuse := func(int) error { return errorOf(s.GetSandbox(t.Context(), api.InSandbox{SandboxID: "lse_0"})) }
	race(refuse)
	ctx, admin := context.WithoutCancel(t.Context()), s.admin(t)
	var followed []api.Event
	enough, begun, done := errors.New("enough"), make(chan struct{}), make(chan error)
	go func() {
		done <- admin.ExportEvents(ctx, api.ExportEventsRequest{Follow: true, Last: 1, EventFilter: api.EventFilter{Kind: api.KindRefusal}}, func(e api.Event) error {
			switch followed = append(followed, e); len(followed) {
			case 1:
				close(begun)
			case 401:
				return enough
			}
			return nil
		})
	}()
	<-begun
	race(refuse)
	s.crash(t)
	race(refuse)
	if err := <-done; !errors.Is(err, enough) {
		t.Fatal(err)
	}
	equal(t, "what was followed", followed, s.events(t, api.EventFilter{Kind: api.KindRefusal})[199:])
}

func TestRetention(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--keep-logs", "1s", "--keep-records", "0", "--keep-audit", "0")
	live, ended := s.rent(t, api.CreateSandboxRequest{}), s.rent(t, api.CreateSandboxRequest{})
	running := live.start(t, "echo up; sleep 600")
	running.await(t, "up")
	ended.sh(t, "echo gone")
	must(ended.TerminateSandbox(t.Context(), ended.InSandbox))(t)
	job := s.job(t, api.RunJobRequest{Workspace: "default", Command: "echo kept | tee file"})

	eventually(t, "only the running command has a log", func() bool { return len(must(os.ReadDir(s.state.Path("logs")))(t)) == 1 })
	job = s.poll(t, job, 0)
	equal(t, "a job without its log", []any{job.Outcome, job.Output, job.DroppedBytes, job.More}, []any{exited(0), "", int64(5), false})
	contains(t, finish(t, s.cli("audit", "--job", job.JobID, "--with-output")).stdout, "5 bytes omitted")

	s.flags = []string{"--keep-records", "1s", "--keep-audit", "1s"}
	s.crash(t)
	s.flags = nil // the periods are remembered
	s.crash(t)
	job = s.job(t, command("true"))
	eventually(t, "the records and events are gone", func() bool {
		return api.CodeOf(errorOf(s.GetSandbox(t.Context(), ended.InSandbox))) == api.NotFound && s.events(t, api.EventFilter{JobID: job.JobID}) == nil &&
			len(must(s.ListJobs(t.Context(), api.ListJobsRequest{InProject: s.project}))(t).Data) == 0
	})
	equal(t, "what still runs", textOf(running.output(t, api.OutputQuery{})), "up\n")
	equal(t, "the workspace", s.rent(t, api.CreateSandboxRequest{Workspace: "default"}).sh(t, "cat file"), "kept\n")
}

func TestAuditSaysWhenACallerSawAValue(t *testing.T) {
	s := oneProject(t, allGrants...)
	value := newValue()
	s.job(t, api.RunJobRequest{Command: "echo $S", Env: s.secret(t, "a/b", value)})
	s.job(t, api.RunJobRequest{Command: "echo $S", Env: map[string]string{"S": value}})
	told := finish(t, s.cli("audit", "--project", s.project.ProjectID, "--with-output")).stdout
	lacks(t, told, value)
	equal(t, "marks and warnings", [2]int{strings.Count(told, "[masked:a/b]"), strings.Count(told, "got it in clear")}, [2]int{2, 1})
}
