package e2e

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

func TestAGrantKeepsTheTermsThatAreLeftOut(t *testing.T) {
	s := oneProject(t)
	end := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	want := s.grant(t, api.GrantSecrets, api.SetGrantRequest{Limit: new(5), Period: api.PeriodMonth, Secrets: []string{"a/*"}, ExpiresAt: end})
	path := "/v1/projects/" + s.project.ProjectID + "/grants/secrets.use"
	put := func(body string) api.Grant { return decode[api.Grant](t, s.asAdmin(t, "PUT", path, body).body) }

	equal(t, "with nothing", put(`{}`), want)
	equal(t, "with nulls", put(`{"limit": null, "period": null, "secrets": null, "expires_at": ""}`), want)
	want.Limit, want.Remaining = new(7), new(7)
	equal(t, "with one term", put(`{"limit": 7}`), want)

	code := must(s.admin(t).CreateDashboardLink(t.Context()))(t).Code
	key := decode[struct{ Key string }](t, s.http(t, "POST", "/ui/session", "", "Sublet-Session", code).body).Key
	submit := func(form string) api.Grant {
		posted := s.http(t, "POST", "/ui/actions"+strings.TrimPrefix(path, "/v1")+"/set", form, "Sublet-Session", key)
		equal(t, posted.body, posted.StatusCode, 200)
		return put(`{}`)
	}
	equal(t, "by a form that lacks fields", submit(`{"secrets": "a/*"}`), want)
	lifted := api.Grant{Grant: api.GrantSecrets, Period: api.PeriodTotal}
	equal(t, "by a form with empty fields", submit(`{"limit": "", "period": "day", "expires_at": "", "secrets": "*"}`), lifted)

	put(`{"limit": 1, "secrets": []}`)
	equal(t, "with clear", put(`{"clear": true}`), lifted)
	contains(t, s.asAdmin(t, "PUT", path, `{"period": "day"}`).body, "needs a limit")
}

func TestChangesOfAProjectAtOnceUndoNoOther(t *testing.T) {
	s := oneProject(t)
	set := func(args ...string) {
		result := finish(t, s.cli(append([]string{"project", args[0], s.project.ProjectID}, args[1:]...)...))
		equal(t, result.stderr, result.status, 0)
	}
	project := func() api.Project { return must(s.admin(t).GetProject(t.Context(), s.project))(t) }
	var changes sync.WaitGroup
	for _, args := range [][]string{
		{"limits", "--allow-images", ""}, {"limits", "--max-jobs", "0"}, {"limits", "--max-sandboxes", "2"}, {"limits", "--max-disk-mb", "64"},
		{"network", "--allow-hosts", "a.test"}, {"network", "--public-ports"},
	} {
		changes.Go(func() { set(args...) })
	}
	changes.Wait()
	want := api.Limits{AllowImages: []string{}, MaxJobs: new(0), MaxSandboxes: new(2), MaxDiskMB: new(64)}
	equal(t, "the limits", project().Limits, want)
	equal(t, "the network", project().Network, api.Network{AllowHosts: []string{"a.test"}, PublicPorts: true})

	want.MaxJobs = new(3)
	put := s.asAdmin(t, "PUT", "/v1/projects/"+s.project.ProjectID+"/limits", `{"max_jobs": 3, "allow_images": null}`)
	equal(t, "after a PUT of one limit", decode[api.Limits](t, put.body), want)

	set("limits", "--clear", "--max-jobs", "1")
	set("network", "--clear")
	equal(t, "the limits with --clear", project().Limits, api.Limits{MaxJobs: new(1)})
	equal(t, "the network with --clear", project().Network, api.Network{AllowHosts: []string{}})
}

func TestASandboxKeepsTheListsThatAreLeftOut(t *testing.T) {
	needWorld(t)
	s := oneProject(t, allGrants...)
	port, first, second := newEchoServer(t), newName(publicAddress), newName(publicAddress)
	s.allow(t, first, second)
	reached := func(b box) string { return b.greeting(t, first, port) + "," + b.greeting(t, second, port) }
	set := func(b box, arguments string) toolResult {
		return s.tool(t, "rent_set_network", `{"sandbox_id": "`+b.SandboxID+`", `+arguments+`}`)
	}
	b := s.rent(t, api.CreateSandboxRequest{Reach: api.Reach{Network: new(false), Narrowing: api.Narrowing{AllowHosts: []string{first}}}})
	contains(t, set(b, `"network": true, "deny_hosts": ["`+first+`"]`).Content[0].Text, "pass allow_hosts too")
	for _, step := range [][2]string{
		{`"network": true, "allow_hosts": null`, "hello,"},
		{`"network": false`, ","},
		{`"network": true`, "hello,"},
		{`"network": true, "clear": true, "deny_hosts": ["` + first + `"]`, ",hello"},
		{`"network": false`, ","},
		{`"network": true, "allow_hosts": ["*"]`, ",hello"},
		{`"network": true, "deny_hosts": []`, "hello,hello"},
		{`"network": false, "allow_hosts": ["` + second + `"]`, ","},
	} {
		equal(t, step[0]+" is refused", set(b, step[0]).IsError, false)
		equal(t, step[0], reached(b), step[1])
	}
}

func TestPortsKeepTheSettingsThatAreLeftOut(t *testing.T) {
	b := oneProject(t, api.GrantRent).rent(t, api.CreateSandboxRequest{})
	for _, step := range []struct {
		body string
		want api.PortSettings
	}{
		{`{"private": true, "https_ports": ["8443"]}`, api.PortSettings{Private: true, HTTPSPorts: []string{"8443"}}},
		{`{"host": "app.test", "private": null}`, api.PortSettings{Private: true, Host: "app.test", HTTPSPorts: []string{"8443"}}},
		{`{"private": false, "https_ports": []}`, api.PortSettings{Host: "app.test"}},
		{`{"private": true, "host": ""}`, api.PortSettings{Private: true}},
		{`{"clear": true}`, api.PortSettings{}},
	} {
		equal(t, step.body, decode[api.Sandbox](t, b.http(t, "PUT", "/v1/sandboxes/"+b.SandboxID+"/ports", step.body).body).Ports, step.want)
	}
}
