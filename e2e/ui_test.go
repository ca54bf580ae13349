package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A tab is a browser as the dashboard's routes see it.
type tab struct {
	*server
	key string
}

func (b tab) ask(t *testing.T, method, path, body string) reply {
	t.Helper()
	return b.http(t, method, "/ui/"+path, body, "Authorization", "", "Sublet-Session", b.key)
}

// linkFor returns a tab that holds the code of a new link.
func (s *server) linkFor(t *testing.T, token string) tab {
	t.Helper()
	return tab{s, decode[api.DashboardLink](t, s.http(t, "POST", "/v1/dashboard/links", "", "Authorization", "Bearer "+token).body).Code}
}

func (b tab) signIn(t *testing.T) tab {
	t.Helper()
	started := b.ask(t, "POST", "session", "")
	equal(t, "signing in", started.StatusCode, 200)
	return tab{b.server, decode[struct{ Key string }](t, started.body).Key}
}

func (s *server) uiPath() string { return "/projects/" + s.project.ProjectID }

func TestDashboardLinkWorksOnceAndItsSessionOnlyThere(t *testing.T) {
	s := oneProject(t, allGrants...)
	home, contested := "views"+s.uiPath(), s.linkFor(t, s.Token)
	outcomes := race(func(int) error {
		if reply := contested.ask(t, "POST", "session", ""); reply.StatusCode != http.StatusOK {
			return new(decode[api.ErrorBody](t, reply.body).Error)
		}
		return nil
	})
	equal(t, "sign-ins by one link, and other outcomes", [2]int{outcomes[api.OutcomeOK], len(outcomes)}, [2]int{1, 2})

	link := s.linkFor(t, s.Token)
	equal(t, "a code as a key", link.ask(t, "GET", home, "").StatusCode, 401)
	session := link.signIn(t)
	equal(t, "a view", session.ask(t, "GET", home, "").StatusCode, 200)
	id, _, _ := strings.Cut(session.key, ".")
	for what, key := range map[string]string{"no key": "", "the used code": link.key, "the id alone": id + ".", "the token itself": s.Token} {
		equal(t, what, tab{s, key}.ask(t, "GET", home, "").StatusCode, 401)
	}
	equal(t, "a key as a code", session.ask(t, "POST", "session", "").StatusCode, 401)
	equal(t, "a key as a token", s.http(t, "POST", "/v1/dashboard/links", "", "Authorization", "Bearer "+session.key, "Sublet-Session", session.key).StatusCode, 401)
	equal(t, "from another origin", s.http(t, "GET", "/ui/"+home, "", "Sublet-Session", session.key, "Origin", "http://other.test").StatusCode, 403)

	equal(t, "signing out", session.ask(t, "DELETE", "session", "").StatusCode, 200)
	equal(t, "a view after that", session.ask(t, "GET", home, "").StatusCode, 401)
	equal(t, "the link after that", link.ask(t, "POST", "session", "").StatusCode, 401)
	var kinds []api.Kind
	for _, event := range s.events(t, api.EventFilter{Kind: "session"}) {
		if event.SessionID == id {
			kinds = append(kinds, event.Kind)
			contains(t, event.RequestID, "req_")
		}
	}
	equal(t, "the trail", kinds, []api.Kind{api.KindSessionLink, api.KindSessionStart, api.KindSessionEnd})

	holder, token := s.newToken(t, api.CreateTokenRequest{})
	session, link = s.linkFor(t, holder.Token).signIn(t), s.linkFor(t, holder.Token)
	must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: token}))(t)
	turnedAway := session.ask(t, "GET", home, "")
	contains(t, turnedAway.body, "unauthenticated", "revoked")
	eventually(t, "the trail has that request", func() bool {
		return slices.ContainsFunc(s.events(t, api.EventFilter{}), func(e api.Event) bool { return e.RequestID == turnedAway.Header.Get(api.RequestIDHeader) })
	})
	contains(t, link.ask(t, "POST", "session", "").body, "unauthenticated", "revoked")
}

func TestDashboardSessionOutlivesTheServerButNotTheMasterKey(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	link := s.linkFor(t, s.admin(t).Token)
	session := link.signIn(t)
	s.crash(t)
	equal(t, "the session", session.ask(t, "GET", "views/projects", "").StatusCode, 200)
	equal(t, "its link", link.ask(t, "POST", "session", "").StatusCode, 401)
	must(s.admin(t).RotateKey(t.Context()))(t)
	equal(t, "under a new key", session.ask(t, "GET", "views/projects", "").StatusCode, 401)
	s.holdsNone(t, link.key, session.key)
}

func TestDashboardKeepsToItsToken(t *testing.T) {
	owner := oneProject(t, allGrants...)
	b, other := owner.rent(t, api.CreateSandboxRequest{}), owner.newProject(t, allGrants...)
	process, job := b.start(t, "echo private; sleep 600"), owner.submit(t, command("echo private; sleep 600"))
	owner.secret(t, "private/key", "dummy-value")
	sandboxPath, jobPath := "/sandboxes/"+b.SandboxID, "/jobs/"+job.JobID
	processPath := sandboxPath + "/processes/" + process.ProcessID
	own, stranger := owner.linkFor(t, owner.Token).signIn(t), other.linkFor(t, other.Token).signIn(t)
	want := func(session tab, status int, method, path string) {
		t.Helper()
		reply := session.ask(t, method, path, `{"host":"a.test","name":"private/key","value":"other-value"}`)
		equal(t, method+" "+path, reply.StatusCode, status)
		lacks(t, reply.body, "private")
	}

	for _, list := range []string{"", "/sandboxes", "/jobs", "/network", "/grants", "/secrets"} {
		want(stranger, 404, "GET", "views"+owner.uiPath()+list)
		want(stranger, 200, "GET", "views"+other.uiPath()+list)
	}
	for _, project := range []string{owner.uiPath(), other.uiPath()} {
		for _, path := range []string{"views" + project + sandboxPath, "views" + project + jobPath, "output" + project + processPath, "output" + project + jobPath} {
			want(stranger, 404, "GET", path+"?cursor=0")
		}
		for _, path := range []string{sandboxPath, processPath, jobPath} {
			want(stranger, 404, "POST", "actions"+project+path+"/stop")
		}
	}
	want(own, 403, "GET", "views/projects")
	want(own, 403, "GET", "views"+owner.uiPath()+"/audit")
	for _, path := range []string{"/network/allow", "/network/remove", "/secrets/set", "/secrets/delete", "/grants/network.egress/set", "/grants/executor.run/delete"} {
		want(own, 403, "POST", "actions"+owner.uiPath()+path)
	}
	seen := must(owner.Overview(t.Context(), owner.project))(t)
	equal(t, "what the owner has afterwards", []int{seen.Limits.Sandboxes, seen.Limits.RunningJobs, len(seen.Secrets), len(seen.Grants), len(seen.AllowHosts)}, []int{1, 1, 1, 3, 0})
	contains(t, own.ask(t, "POST", "actions"+owner.uiPath()+jobPath+"/stop", "{}").body, "Stopped "+job.JobID)
}

func TestLookingAtTheDashboardLeavesNoTrace(t *testing.T) {
	s := oneProject(t, api.GrantRent) // so that some of what an overview shows would be refused
	b := s.rent(t, api.CreateSandboxRequest{Renew: new(true), TimeoutS: 600})
	process := b.start(t, "echo ready; sleep 600")
	process.await(t, "ready")
	sessions := []tab{s.linkFor(t, s.Token).signIn(t), s.linkFor(t, s.admin(t).Token).signIn(t)}
	leaseEnd := func() time.Time {
		return must(s.ListSandboxes(t.Context(), api.ListSandboxesRequest{}))(t).Data[0].TimeoutAt
	}
	before, events, sandboxPath := leaseEnd(), s.events(t, api.EventFilter{}), "/sandboxes/"+b.SandboxID

	// A renewal within the same millisecond would not show.
	eventually(t, "the lease has aged", func() bool { return time.Until(before) < 599500*time.Millisecond })
	for _, session := range sessions {
		for _, path := range []string{"", "/sandboxes", sandboxPath, "/network", "/grants", "/secrets"} {
			equal(t, path, session.ask(t, "GET", "views"+s.uiPath()+path, "").StatusCode, 200)
		}
		contains(t, session.ask(t, "GET", "output"+s.uiPath()+sandboxPath+"/processes/"+process.ProcessID+"?cursor=0", "").body, "ready")
	}
	equal(t, "the end of the lease", leaseEnd(), before)
	equal(t, "the trail", s.events(t, api.EventFilter{}), events)
}

func TestDashboardFormsRefuseBadInputAndWidenNothing(t *testing.T) {
	s := oneProject(t)
	admin := s.linkFor(t, s.admin(t).Token).signIn(t)
	post := func(path, body string) string { return admin.ask(t, "POST", "actions"+s.uiPath()+path, body).body }
	for _, bad := range []struct{ path, body, cause string }{
		{"/network/allow", `[]`, "JSON object"},
		{"/network/allow", `{"host":"https://a.test/"}`, "scheme"},
		{"/grants/executor.run/set", `{"limit":"many"}`, "whole number"},
		{"/grants/executor.run/set", `{"expires_at":"soon"}`, "time such as"},
		{"/grants/nosuch/set", `{}`, "one of"},
		{"/secrets/set", `{"name":"bare","value":"dummy-value"}`, "service/key"},
		{"/secrets/set", `{"name":"a/b","value":"dummy-value","delivery":"hosts"}`, "hosts"},
	} {
		contains(t, post(bad.path, bad.body), "invalid_argument", bad.cause)
	}

	post("/secrets/set", `{"name":"a/b","value":"dummy-value","delivery":"hosts","hosts":"a.test, b.test"}`)
	contains(t, post("/secrets/set", `{"name":"a/b","value":"dummy-other\n"}`), "Stored", "newline")
	equal(t, "the hosts of a new value", must(s.admin(t).GetSecret(t.Context(), s.inSecret("a/b")))(t).Hosts, []string{"a.test", "b.test"})
	post("/grants/secrets.use/set", `{"secrets":""}`)
	equal(t, "what an empty field covers", decode[api.Grant](t, s.asAdmin(t, "GET", "/v1"+s.uiPath()+"/grants/secrets.use", "").body).Secrets, []string{})
	s.asAdmin(t, "PUT", "/v1"+s.uiPath()+"/network", `{"public_ports":true}`)
	for range 2 {
		post("/network/allow", `{"host":"a.test"}`)
	}
	equal(t, "the policy", must(s.admin(t).GetProject(t.Context(), s.project))(t).Network, api.Network{AllowHosts: []string{"a.test"}, PublicPorts: true})
}

func TestDashboardLosesNoChangeOfHosts(t *testing.T) {
	s := oneProject(t)
	admin := s.linkFor(t, s.admin(t).Token).signIn(t)
	post := func(action string, i int) reply {
		return admin.ask(t, "POST", "actions"+s.uiPath()+"/network/"+action, fmt.Sprintf(`{"host":"192.0.2.%d/32"}`, i))
	}
	all := func(action string) (done int, left []string) {
		outcomes := race(func(i int) error {
			if reply := post(action, i); reply.StatusCode != http.StatusOK {
				return new(decode[api.ErrorBody](t, reply.body).Error)
			}
			return nil
		})
		return outcomes[api.OutcomeOK], must(s.admin(t).GetNetwork(t.Context(), s.project))(t).AllowHosts
	}
	added, hosts := all("allow")
	equal(t, "hosts, of several added at once", added > 1 && len(hosts) == added, true)
	removed, hosts := all("remove")
	equal(t, "removals, and hosts left", []int{removed, len(hosts)}, []int{added, 0})

	events, subnet := s.events(t, api.EventFilter{Kind: api.KindAdminProject}), api.HostRequest{InProject: s.project, Host: "192.0.2.0/24"}
	refused(t, errorOf(s.admin(t).RemoveHost(t.Context(), subnet)), api.NotFound, "no such entry")
	equal(t, "changes on record", s.events(t, api.EventFilter{Kind: api.KindAdminProject}), events)
	equal(t, "after adding a range", must(s.admin(t).AllowHost(t.Context(), subnet))(t).AllowHosts, []string{subnet.Host})
	equal(t, "after removing it", must(s.admin(t).RemoveHost(t.Context(), subnet))(t).AllowHosts, []string{})
}

func TestDashboardShowsGrantsToAProjectThatCanRunNothing(t *testing.T) {
	s := oneProject(t, api.GrantSecrets)
	page := s.linkFor(t, s.Token).signIn(t).ask(t, "GET", "views"+s.uiPath()+"/grants", "")
	equal(t, "the status", page.StatusCode, 200)
	contains(t, page.body, string(api.GrantRent), string(api.GrantRun))
	lacks(t, page.body, string(api.GrantSecrets)) // which it has, and so must not be shown to lack
}

// It runs alone, since a browser that is starved misses notices that show only for a while.
func TestDashboardInChromium(t *testing.T) {
	node := needNode(t, 20)
	testenv.NeedPrograms(t, "chromium", "curl")
	s := startServer(t, ownMode())
	s.allow(t, "listed.test")
	other := s.newProject(t, allGrants...)

	// The admin's link arrives as it does for a user: in a file that the browser is started with.
	folder := s.mode.folder(t)
	browser, opened := filepath.Join(folder, "browser"), filepath.Join(folder, "opened")
	check(t, os.WriteFile(browser, []byte("#!/bin/sh\nln -s \"$1\" "+opened+"\n"), 0o755))
	ui := func(args ...string) string {
		command := s.cli(append([]string{"ui"}, args...)...)
		command.Env = append(command.Env, "BROWSER="+browser, "XDG_CACHE_HOME="+folder)
		printed := finish(t, command)
		contains(t, printed.stdout, s.url+"/ui/#code=")
		return strings.TrimSpace(printed.stdout)
	}
	adminLink, otherLink := ui(), ui("--project", other.project.ProjectID, "--no-open")
	eventually(t, "the browser is started", func() bool { return errorOf(os.Stat(opened)) == nil })
	equal(t, "the file's mode", must(os.Stat(opened))(t).Mode(), 0o600)

	settings := map[string]string{
		"chromium": must(exec.LookPath("chromium"))(t), "url": s.url, "token": s.Token, "adminToken": s.admin(t).Token,
		"adminLink": adminLink, "adminFile": (&url.URL{Scheme: "file", Path: must(os.Readlink(opened))(t)}).String(),
		"other": other.project.ProjectID, "otherToken": other.Token, "otherLink": otherLink,
	}
	scenario := node.command(t, "dashboard.js")
	scenario.Stdin = bytes.NewReader(must(json.Marshal(settings))(t))
	if output, err := scenario.CombinedOutput(); err != nil || !bytes.HasSuffix(output, []byte("done\n")) {
		t.Fatalf("the scenario ended with %v:\n%s", err, output)
	}
}
