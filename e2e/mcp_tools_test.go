package e2e

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

// A listedTool is what a model is shown of a tool.
type listedTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"inputSchema"`
}

func (s *server) listTools(t *testing.T) (tools []listedTool, names []string) {
	t.Helper()
	list := s.http(t, "POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).body
	tools = decode[struct{ Result struct{ Tools []listedTool } }](t, list).Result.Tools
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return tools, names
}

func TestAllToolsFitTheirBudgetWithEveryArgumentDescribed(t *testing.T) {
	const budget = 26_000
	s := oneProject(t, allGrants...)
	s.grant(t, api.GrantEgress, api.SetGrantRequest{})
	declareUnreachable(t, s)
	tools, names := s.listTools(t)
	size := len(must(json.Marshal(tools))(t))
	t.Logf("%d tools take %d bytes", len(tools), size)
	if size > budget {
		t.Errorf("a model is shown %d bytes, which is over %d; shorten a Brief or a brief tag", size, budget)
	}
	type schema struct {
		Description string
		Properties  map[string]*schema
		Items       *schema
	}
	var describes func(name string, s *schema, arguments []op.Argument)
	describes = func(name string, s *schema, arguments []op.Argument) {
		for _, a := range arguments {
			if property := s.Properties[a.Name]; property == nil || property.Description == "" {
				t.Errorf("%s does not describe %s", name, a.Name)
			} else if a.Fields != nil {
				describes(name, property.Items, a.Fields)
			}
		}
	}
	for _, o := range op.All() {
		if i := slices.Index(names, o.Name); i >= 0 {
			describes(o.Name, decode[*schema](t, string(tools[i].InputSchema)), o.Arguments)
		} else if !o.RESTOnly {
			t.Errorf("%s is not listed, and so not counted", o.Name)
		}
	}
}

func TestToolsThatCannotWorkAreLeftOut(t *testing.T) {
	t.Parallel()
	s := startOnOverlay(t)
	leftOut := func(s *server) (names []string) {
		_, listed := s.listTools(t)
		for _, o := range op.All() {
			if !o.RESTOnly && !slices.Contains(listed, o.Name) {
				names = append(names, o.Name)
			}
		}
		return names
	}
	needOverlays := []string{"rent_snapshot_sandbox", "rent_rollback_sandbox", "rent_fork_sandbox"}
	equal(t, "with no network or SSH host", leftOut(s.newProject(t, api.GrantRent, api.GrantRun)),
		append(needOverlays, "rent_set_network", "executor_ssh_run"))
	declareUnreachable(t, s)
	equal(t, "with both", leftOut(s), needOverlays)
	b := s.rent(t, api.CreateSandboxRequest{})
	contains(t, b.tool(t, "rent_fork_sandbox", b.arguments(`"count":1`)).Content[0].Text, "cannot mount overlays")
}

func TestExecutorToolsActInTheTokensProject(t *testing.T) {
	s := oneProject(t, allGrants...)
	declareUnreachable(t, s)
	equal(t, "executor_sandbox", call[api.Overview](t, s, "executor_sandbox", `{}`).ProjectID, s.project.ProjectID)
	job := call[api.Job](t, s, "executor_run", `{"command":"sleep 600","idempotency_key":"k"}`)
	named := `{"command":"sleep 600","idempotency_key":"k","project_id":"` + s.project.ProjectID + `"}`
	equal(t, "a repeat that names it", call[api.Job](t, s, "executor_run", named).JobID, job.JobID)
	at := `{"job_id":"` + job.JobID + `"}`
	contains(t, s.newProject(t, allGrants...).tool(t, "executor_job", at).Content[0].Text, "not_found")
	equal(t, "executor_job", call[api.Job](t, s, "executor_job", at).JobID, job.JobID)
	equal(t, "executor_cancel", call[api.Job](t, s, "executor_cancel", at).Reason, api.ReasonKilled)
	equal(t, "executor_ssh_run",
		call[api.Job](t, s, "executor_ssh_run", `{"host_ref":"web","command":"true"}`).HostRef, "web")
	contains(t, call[api.SSHAccess](t, s, "executor_ssh_access", `{}`).PrivateKey, "PRIVATE KEY")
	contains(t, s.tool(t, "executor_sandbox", `{"project_id":"default"}`).Content[0].Text,
		"not a project of this token")
	tools, _ := s.listTools(t)
	for _, tool := range tools {
		lacks(t, strings.Join(decode[struct{ Required []string }](t, string(tool.InputSchema)).Required, " "),
			"project_id")
	}
}

func TestArgumentsOfTheHostedServicesAreAccepted(t *testing.T) {
	s := oneProject(t, allGrants...)
	equal(t, "with result_offset",
		call[api.Overview](t, s, "executor_sandbox", `{"result_offset":0}`).ProjectID, s.project.ProjectID)
	create := func(template string) box {
		created := call[api.Sandbox](t, s, "rent_create_sandbox", `{"template":"`+template+`"}`)
		b := box{s, api.InSandbox{SandboxID: created.SandboxID}, created}
		t.Cleanup(func() { _, _ = s.TerminateSandbox(context.Background(), b.InSandbox) })
		return b
	}
	b := create("base")
	equal(t, "its record", []any{b.sandbox.Template, b.sandbox.StartedAt}, []any{"host", b.sandbox.CreatedAt})
	equal(t, "from an image", create("host").sandbox.Image, "host")
	equal(t, "for cells", create("code-interpreter-v1").sandbox.Image, "host")
	b.sh(t, "echo kept >file")
	snapshot := call[api.Snapshot](t, s, "rent_snapshot_sandbox", b.arguments(`"name":"ready"`))
	for _, template := range []string{
		"ready", snapshot.SnapshotID, "ready:default", s.project.ProjectID + "/ready:default",
	} {
		copied := create(template)
		equal(t, "from a snapshot", copied.sh(t, "cat file")+copied.sandbox.Template, "kept\n"+snapshot.SnapshotID)
	}
	for arguments, want := range map[string]string{
		`{"template":"base","image":"host"}`: "give it or those",
		`{"template":"snp_0"}`:               "not_found",
		`{"template":"gone:default"}`:        "no snapshot",
		`{"template":"not a name"}`:          "invalid_argument: image",
	} {
		contains(t, s.tool(t, "rent_create_sandbox", arguments).Content[0].Text, want)
	}
}

func TestANewProjectSeesEveryRecipeWithWhatItNeeds(t *testing.T) {
	s := oneProject(t, api.GrantRun)
	missing := func() map[string]string {
		all := map[string]string{}
		for _, r := range call[api.Overview](t, s, "executor_sandbox", `{}`).Recipes {
			all[r.Name] = strings.Join(r.Missing, "\n")
		}
		return all
	}
	before := missing()
	equal(t, "the recipes", len(before), 8)
	equal(t, "for look_around", before["look_around"], "")
	contains(t, before["git_push_https"], "grant set network.egress", "grant set secrets.use",
		"--allow-hosts", "secret set github/token")
	contains(t, before["deploy_ssh"], "--sealed", "ssh-host set")
	contains(t, before["git_push_ssh"], "ssh-host set NAME git@HOST")
	sublet := "sublet --project " + s.project.ProjectID
	for name, commands := range before {
		equal(t, "the commands of "+name, strings.Count(commands, sublet+" "), strings.Count(commands, "sublet "))
	}
	ran := finish(t, s.cli("recipe", "run", "deploy_ssh", "--project", "default"))
	contains(t, ran.stderr, "still needs", "ssh-host set")

	for line := range strings.Lines(before["git_push_https"]) {
		if _, pasted, _ := strings.Cut(line, ": sublet "); strings.HasPrefix(line, "The grant") {
			equal(t, pasted, finish(t, s.cli(strings.Fields(pasted)...)).status, 0)
		}
	}
	s.secret(t, "github/token", newValue())
	equal(t, "with all but a host", missing()["git_push_https"],
		"An allowed host: "+sublet+" project network --allow-hosts LIST")
	s.allow(t, "forge.test")
	equal(t, "with that too", missing()["git_push_https"], "")
}
