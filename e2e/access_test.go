package e2e

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

// grantsFor says, apart from the declarations, which grants open an operation. For the admin's, none does.
func grantsFor(o *op.Operation) []api.GrantName {
	switch rest, _ := strings.CutPrefix(o.Path, "/v1/projects/{project_id}"); {
	case strings.HasPrefix(rest, "/v1/sandboxes") || strings.HasPrefix(rest, "/sandboxes") || rest == "/ssh-access":
		return []api.GrantName{api.GrantRent}
	case strings.HasPrefix(rest, "/jobs") || strings.HasPrefix(rest, "/builds") || rest == "/ssh":
		return []api.GrantName{api.GrantRun}
	case strings.HasPrefix(rest, "/images") && (o.Effect != op.Reads || strings.HasSuffix(rest, "/archive")):
		return []api.GrantName{api.GrantRun}
	case strings.HasPrefix(rest, "/v1/secrets"):
		return []api.GrantName{api.GrantSecrets}
	case slices.Contains([]string{"/workspaces/{name}/apply", "/workspaces/{name}/sync", "/workspaces/{name}/discard"}, rest):
	case strings.HasPrefix(rest, "/workspaces") || strings.HasPrefix(rest, "/snapshots") || strings.HasPrefix(rest, "/images") || rest == "/executor" || rest == "/drafts":
		return []api.GrantName{api.GrantRun, api.GrantRent}
	}
	return nil
}

// An attempt is a well-formed call of an operation, on things that belong to its owner.
type attempt struct {
	*op.Operation
	arguments map[string]string
}

func attemptsOn(t *testing.T, owner *server) (attempts []attempt) {
	b := owner.rent(t, api.CreateSandboxRequest{Metadata: map[string]string{"owned": "yes"}})
	owner.secret(t, "service/key", "dummy-value")
	own := api.CreateProjectSecretRequest{Name: "owned", SecretContent: api.SecretContent{Value: "dummy-own"}}
	must(owner.CreateProjectSecret(t.Context(), own))(t)
	values := map[string]string{
		"project_id": owner.project.ProjectID, "sandbox_id": b.SandboxID, "process_id": b.startWithStdin(t, "cat").ProcessID,
		"job_id": owner.submit(t, api.RunJobRequest{Command: "cat", Stdin: true}).JobID, "token_id": must(owner.Identity(t.Context()))(t).TokenID,
		"name": "default", "grant": "executor.run", "service": "service", "key": "key", "value": "other-value", "metadata": `{"owned":"yes"}`,
		"timeout_s": "1", "cmd": "true", "command": "true", "path": "file", "to": "other", "content": "x", "old": "x", "new": "y",
		"context_id": "python", "code": "1", "names": `["app"]`, "dockerfile": "FROM scratch",
		"image": "none", "snapshot_id": b.snapshot(t), "network": "false", "port": "80", "host_ref": "web", "address": "a.test", "user": "user", "host_key": "x", "secret": "a/b", "description": "x",
	}
	for _, o := range op.All() {
		a := attempt{o, map[string]string{}}
		for _, argument := range o.Arguments {
			if argument.Required || slices.Contains([]string{"command", "old", "new"}, argument.Name) {
				a.arguments[argument.Name] = values[argument.Name]
			}
		}
		if strings.HasPrefix(o.Path, "/v1/secrets/") {
			a.arguments["secret"] = "owned"
		}
		attempts = append(attempts, a)
	}
	return attempts
}

// refusals makes the call by each front that has it.
func (a attempt) refusals(t *testing.T, s *server, authorization string) (refusals []string) {
	path, query := a.Path, url.Values{}
	for name, value := range a.arguments {
		if place := "{" + name + "}"; strings.Contains(path, place) {
			path = strings.Replace(path, place, value, 1)
		} else {
			query.Set(name, value)
		}
	}
	overREST := decode[api.ErrorBody](t, s.http(t, a.Method, path+"?"+query.Encode(), "", "Authorization", authorization).body)
	if refusals = []string{overREST.Error.Error()}; a.RESTOnly {
		return refusals
	}
	overMCP := decode[struct {
		Result toolResult
		Error  api.Error
	}](t, s.http(t, "POST", "/mcp", toolCall(a.Name, string(must(json.Marshal(a.arguments))(t))), "Authorization", authorization).body)
	if overMCP.Result.IsError {
		return append(refusals, overMCP.Result.Content[0].Text)
	}
	return append(refusals, overMCP.Error.Error())
}

func TestEveryRouteAndToolNeedsTheRightToken(t *testing.T) {
	owner := oneProject(t, allGrants...)
	attempts, stranger := attemptsOn(t, owner), owner.newProject(t, allGrants...)
	revoked, id := owner.newToken(t, api.CreateTokenRequest{})
	must(owner.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: id}))(t)
	want := func(a attempt, who, authorization string, code api.Code, parts ...string) {
		t.Helper()
		for _, refusal := range a.refusals(t, owner, authorization) {
			if !strings.HasPrefix(refusal, string(code)) {
				t.Errorf("%s with %s: got %q, want %s", a.Name, who, refusal, code)
			}
			contains(t, refusal, parts...)
		}
	}

	for _, a := range attempts {
		for who, authorization := range map[string]string{"no token": "", "an unknown one": "Bearer sbl_0", "no scheme": owner.Token, "a revoked one": "Bearer " + revoked.Token} {
			want(a, who, authorization, api.Unauthenticated)
		}
		switch grants := grantsFor(a.Operation); {
		case a.Name == "whoami" || a.Name == "create_dashboard_link":
		case grants == nil:
			want(a, "the project's own token", "Bearer "+owner.Token, api.PermissionDenied, "admin")
			want(a, "another project's", "Bearer "+stranger.Token, api.PermissionDenied, "admin")
		case strings.Contains(a.Path, "{"):
			want(a, "another project's", "Bearer "+stranger.Token, api.NotFound)
			if a.arguments["project_id"] != "" && a.arguments["job_id"]+a.arguments["sandbox_id"] != "" {
				a.arguments["project_id"] = stranger.project.ProjectID
				want(a, "another project's, in its own project", "Bearer "+stranger.Token, api.NotFound)
				a.arguments["project_id"] = owner.project.ProjectID
			}
		}
		if !a.RESTOnly || a.Effect == op.Runs {
			want(a, "the admin's", "Bearer "+owner.admin(t).Token, api.PermissionDenied)
		}
	}

	for _, a := range attempts {
		grants := grantsFor(a.Operation)
		for _, name := range grants {
			must(owner.admin(t).DeleteGrant(t.Context(), api.InGrant{InProject: owner.project, Grant: name}))(t)
		}
		if grants != nil {
			want(a, "no grant", "Bearer "+owner.Token, api.PermissionDenied, "sublet grant set "+string(grants[0])+" --project "+owner.project.ProjectID)
		}
		for _, name := range grants {
			owner.grant(t, name, api.SetGrantRequest{})
		}
	}

	equal(t, "what a stranger can end by label", must(stranger.TerminateSandboxes(t.Context(), api.TerminateSandboxesRequest{Metadata: map[string]string{"owned": "yes"}}))(t).Data, []api.Sandbox{})
	seen := must(stranger.Overview(t.Context(), stranger.project))(t)
	equal(t, "what a stranger's lists hold", len(stranger.listed(t, api.ListSandboxesRequest{State: "all"}))+len(seen.Jobs)+len(seen.Workspaces)+len(seen.Secrets), 0)
	room := must(owner.Overview(t.Context(), owner.project))(t).Limits
	equal(t, "the owner's sandboxes and jobs afterwards", [2]int{room.Sandboxes, room.RunningJobs}, [2]int{1, 1})
	for _, path := range []string{"/mcp", "/openapi.json", "/nowhere"} {
		equal(t, path, owner.http(t, "GET", path, "", "Authorization", "").StatusCode, 401)
	}
	document := owner.http(t, "GET", "/openapi.json", "").body
	equal(t, "what OpenAPI lacks", slices.IndexFunc(attempts, func(a attempt) bool { return !strings.Contains(document, `"operationId":"`+a.Name+`"`) }), -1)
}
