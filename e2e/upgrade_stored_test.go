package e2e

import (
	"os"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/sublet-sh/sublet/api"
)

// A stock is a project that has one of each kind of thing that users store.
type stock struct {
	*server
	listed records
	trail  []api.Event

	revoked         *server
	value, outside  string
	site            site
	described       string
	failed          api.Job
	request         api.RunJobRequest
	ended           box
	ran             api.ExecResult
	image, snapshot string
	folder          string
}

// records are what the lists of a project show.
type records struct {
	Project    api.Project
	Tokens     []api.Token
	Grants     []api.Grant
	Secrets    []api.Secret
	SSHHosts   []api.SSHHost
	Recipes    []api.Recipe
	Workspaces []api.Workspace
	Jobs       []api.JobSummary
	Sandboxes  []api.Sandbox
}

func (s *server) records(t *testing.T) records {
	t.Helper()
	ctx, admin, all := t.Context(), s.admin(t), api.ListInProjectRequest{InProject: s.project}
	r := records{
		Project:    must(admin.GetProject(ctx, s.project))(t),
		Tokens:     must(admin.ListTokens(ctx, all))(t).Data,
		Grants:     must(admin.ListGrants(ctx, all))(t).Data,
		Secrets:    must(admin.ListSecrets(ctx, all))(t).Data,
		SSHHosts:   must(admin.ListSSHHosts(ctx, all))(t).Data,
		Recipes:    must(admin.ListRecipes(ctx, all))(t).Data,
		Workspaces: must(s.ListWorkspaces(ctx, all))(t).Data,
		Jobs:       must(s.ListJobs(ctx, api.ListJobsRequest{InProject: s.project}))(t).Data,
		Sandboxes:  must(s.ListSandboxes(ctx, api.ListSandboxesRequest{State: "all"}))(t).Data,
	}
	for i := range r.Secrets {
		r.Secrets[i].SSHOnly = false // which the first release does not show
	}
	for i := range r.Workspaces {
		r.Workspaces[i].WorkspaceID = "" // likewise
	}
	for i := range r.Sandboxes {
		r.Sandboxes[i].Template, r.Sandboxes[i].StartedAt = "", time.Time{} // likewise
		r.Sandboxes[i].User, r.Sandboxes[i].Cwd = "", ""
	}
	return r
}

const describeFiles = `find . -mindepth 1 \( -type l -printf '%p %l\n' -o -printf '%p %u %y %m %T@\n' \) | sort; cat 'd/é 文' big | sha256sum`

func storeOneOfEach(t *testing.T, on *server) *stock {
	t.Helper()
	s := &stock{server: on.newProject(t, allGrants...), value: newValue(), outside: newValue()}
	ctx, admin := t.Context(), s.admin(t)
	s.grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(100)})
	s.limit(t, api.Limits{MaxSandboxes: new(7), AllowImages: []string{"*"}})
	must(admin.SetDefaults(ctx, api.SetDefaultsRequest{InProject: s.project, Defaults: api.Defaults{Env: map[string]string{"DEFAULT": "set"}}}))(t)
	var token api.InToken
	s.revoked, token = s.newToken(t, api.CreateTokenRequest{Name: "revoked"})
	must(admin.RevokeToken(ctx, api.RevokeTokenRequest{InToken: token}))(t)
	must(admin.SetRecipe(ctx, api.SetRecipeRequest{InRecipe: api.InRecipe{InProject: s.project, Name: "own"}, Description: "Ours.", Command: "true"}))(t)

	host := newSSHServer(t)
	s.site = newSite(t, "https", knowing(&s.outside))
	s.allow(t, s.site.name, host.name+":"+host.port)
	s.declare(t, "web", host, false)
	s.confined(t, "api/outside", s.outside, s.site.name)
	env := s.secret(t, "api/plain", s.value)

	s.folder, _ = checkout(t, s.mode)
	check(t, s.addFolder(t, "folder", api.HostFolder{Path: s.folder}))
	s.described = s.job(t, inWorkspace("w", `mkdir d empty; echo text >'d/é 文'; head -c 1M /dev/urandom >big; chmod 700 big; ln -s /etc/passwd link
		echo "$S" >.env; `+describeFiles, env)).Output
	s.request = api.RunJobRequest{Command: "seq 3; echo $RANDOM >&2; exit 3", Metadata: map[string]string{"a": "b"}, Repeatable: key(t, "job")}
	s.failed = s.job(t, s.request)

	s.ended = s.rent(t, api.CreateSandboxRequest{Env: env, Metadata: map[string]string{"c": "d"}})
	s.ran = s.ended.exec(t, `echo "$S" >~/kept; echo out`)
	if s.ended.sandbox.Features.RootUser {
		s.snapshot = s.ended.snapshot(t)
		config := v1.Config{Env: []string{"FROM=image"}, WorkingDir: "/bin"}
		s.image = newDepot(t).push(t, "box:1", must(mutate.Config(imageOf(t, nil, busybox(t)), config))(t))
		must(s.pull(t, s.image))(t)
	}
	must(s.TerminateSandbox(ctx, s.ended.InSandbox))(t)
	s.listed, s.trail = s.records(t), s.events(t, api.EventFilter{})
	for i, workspace := range s.listed.Workspaces {
		s.listed.Workspaces[i].Live = workspace.Path != "" // as every folder is in the first release
	}
	// So far, every release has had only one kind of isolation, and has shown none.
	for i := range s.listed.Sandboxes {
		s.listed.Sandboxes[i].Isolation = api.IsolationBubblewrap
	}
	for i, job := range s.listed.Jobs {
		if job.HostRef == "" {
			s.listed.Jobs[i].Isolation = api.IsolationBubblewrap
		}
	}
	return s
}

// verify checks all that a backup of any format holds.
func (s *stock) verify(t *testing.T) {
	t.Helper()
	equal(t, "the records", s.records(t), s.listed)
	equal(t, "the trail", s.events(t, api.EventFilter{})[:len(s.trail)], s.trail)
	refused(t, errorOf(s.revoked.on(s.server).Identity(t.Context())), api.Unauthenticated)
	equal(t, "a repeated call", s.job(t, s.request).JobID, s.failed.JobID)

	equal(t, "a workspace", s.job(t, inWorkspace("w", describeFiles, nil)).Output, s.described)
	equal(t, "a value in it", s.job(t, inWorkspace("w", "cat .env", nil)).Output, "[masked:api/plain]\n")
	equal(t, "a folder of the host", s.job(t, inWorkspace("folder", "cat file; echo $DEFAULT", nil)).Output, "old\nset\n")
	mark := newValue()
	s.job(t, inWorkspace("folder", "touch "+mark, nil))
	check(t, os.Remove(s.folder+"/"+mark)) // which is there with no apply

	env := map[string]string{"S": "vault://api/plain", "WANT": s.value, "H": "vault://api/outside"}
	equal(t, "secrets", s.online(t, env).sh(t, `[ "$S" = "$WANT" ] && curl -sS -H "X-Key: $H" `+s.site.url), "known")
	equal(t, "an SSH host", s.ssh(t, toItsEnd("echo there")).Output, "there\n")
	must(s.admin(t).DeleteSSHHost(t.Context(), s.inHost("web")))(t)
	refused(t, errorOf(s.tryJob(t, api.RunJobRequest{Command: "true", Env: map[string]string{"K": "vault://ssh/web"}})), api.PermissionDenied)
}

func (s *stock) verifyWhatFormat1LeavesOut(t *testing.T) {
	t.Helper()
	equal(t, "a job's output", s.poll(t, s.failed, 0).Output, s.failed.Output)
	equal(t, "a process's", textOf(s.ended.process(s.ran.ProcessID).output(t, api.OutputQuery{})), "out\n")
	if s.snapshot != "" {
		equal(t, "a snapshot", s.from(t, s.snapshot).sh(t, "cat ~/kept"), "[masked:api/plain]\n")
		equal(t, "an image", s.job(t, api.RunJobRequest{Image: s.image, Command: "echo $FROM"}).Output, "image\n")
		built := s.buildJob(t, api.BuildImageRequest{Dockerfile: "FROM " + s.image + "\nRUN echo $FROM $(id -un)"}, "on-top")
		contains(t, built.Output, "image root\n", "Built on-top")
		must(s.pull(t, s.image))(t)
		equal(t, "its WORKDIR, once it is pulled anew", s.job(t, api.RunJobRequest{Image: s.image, Ephemeral: true, Command: "pwd"}).Output, "/bin\n")
	}
}
