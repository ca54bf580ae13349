package e2e

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestTokensAreStoredHashedAndPrivately(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		equal(t, "the folder's mode", must(os.Stat(string(s.state)))(t).Mode().Perm(), fs.FileMode(0o700))
		for _, name := range []string{"admin", "default"} {
			equal(t, "the file's mode", must(os.Stat(s.state.TokenFile(name)))(t).Mode().Perm(), fs.FileMode(0o600))
			for _, file := range must(filepath.Glob(s.state.Path("sublet.db*")))(t) {
				lacks(t, string(must(os.ReadFile(file))(t)), must(s.state.Token(name))(t))
			}
		}
		check(t, os.Remove(s.state.TokenFile("default")))
		s.crash(t)
		refused(t, errorOf(s.Identity(t.Context())), api.Unauthenticated)
		s.Token = must(s.state.Token("default"))(t)
		equal(t, "the new token's project", must(s.Identity(t.Context()))(t).ProjectID, "default")
	})
}

func TestArgumentsAsClientsSendThem(t *testing.T) {
	t.Parallel()
	s := sharedServer(t, ownMode())
	for arguments, want := range map[string]string{
		`"argv":"[\"printenv\",\"A\"]","env":"{\"A\":\"1\"}","wait":"60"`:                               `"output":"1\n"`,
		`"command":"echo ok","argv":[],"env":null,"timeout":"","network":null,"workspace":"","wait":60`: `"output":"ok\n"`,
		`"command":"echo $A$B[$C]","env":{"A":1.5,"B":true,"C":""},"wait":60,"wait_for_previous":true`:  `"output":"1.5true[]\n"`,
		`"command":"true","wait":"soon"`:          `invalid_argument: wait must be an integer`,
		`"command":"true","timout":5,"envs":{}`:   `invalid_argument: unknown argument "envs"; the nearest valid one is "env". unknown argument "timout"; the nearest valid one is "timeout"`,
		`"command":"true","snapshot_id":"x"`:      `not_found: the project has no snapshot`,
		`"command":"true","env":{"A":["soon"]}`:   `invalid_argument: env must be`,
		`"command":"true","image":"soon nothing"`: `invalid_argument: image`,
	} {
		arguments = `{"project_id":"default",` + arguments + `}`
		overMCP := s.tool(t, "executor_run", arguments)
		overREST := s.http(t, "POST", "/v1/projects/default/jobs", arguments)
		if overMCP.IsError {
			refusal := decode[api.ErrorBody](t, overREST.body).Error
			equal(t, "the two fronts", overMCP.Content[0].Text, refusal.Error())
			equal(t, "the status", overREST.StatusCode, refusal.Code.Status())
			equal(t, "structured content", overMCP.Structured, nil)
			contains(t, overMCP.Content[0].Text, want)
		} else {
			contains(t, overREST.body, want)
			contains(t, string(overMCP.Structured), want)
		}
		lacks(t, overMCP.Content[0].Text, "soon")
	}
}

func TestMalformedRequestsAreRefusedByCause(t *testing.T) {
	t.Parallel()
	s := sharedServer(t, ownMode())
	for _, c := range []struct{ method, path, body, want string }{
		{"POST", "/v1/sandboxes", "timeout_s=5", "not a JSON object"},
		{"POST", "/v1/sandboxes", "{\"workspace\":\"\xff\"}", "UTF-8"},
		{"POST", "/v1/sandboxes?timeout_s=5", `{"timeout_s":6}`, "given twice"},
		{"POST", "/v1/sandboxes", `{"timeout_s":86401}`, "from 1 to 86400"},
		{"GET", "/v1/sandboxes?cursor=junk", "", "next_cursor"},
		{"GET", "/v1/sandboxes?stat=running", "", `\"state\"`},
		{"PUT", "/v1/sandboxes", "", "no route"},
		{"POST", "/mcp?tools=all", "{}", "rent or executor"},
	} {
		contains(t, s.http(t, c.method, c.path, c.body).body, c.want)
	}
	equal(t, "a web page", s.http(t, "POST", "/v1/sandboxes", "", "Origin", "https://example.com").StatusCode, 403)
	for _, path := range []string{"/v1/sandboxes", "/mcp"} {
		huge := s.http(t, "POST", path, strings.Repeat(" ", 33<<20), "Expect", "100-continue")
		equal(t, "a huge body", decode[api.ErrorBody](t, huge.body).Error.Code, api.TooLarge)
	}
}

func TestToolsAreListedForTheCaller(t *testing.T) {
	t.Parallel()
	s := sharedServer(t, ownMode())
	list := func(query string, headers ...string) (names []string, all string) {
		all = s.http(t, "POST", "/mcp"+query, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, headers...).body
		for _, tool := range decode[struct {
			Result struct{ Tools []json.RawMessage }
		}](t, all).Result.Tools {
			contains(t, string(tool), `"title":`, `"outputSchema":`, `"annotations":`)
			names = append(names, decode[struct{ Name string }](t, string(tool)).Name)
		}
		return names, all
	}
	names, _ := list("")
	equal(t, "the tools", strings.Join(names, " "), "executor_cancel executor_job executor_run executor_sandbox executor_ssh_access rent_create_sandbox rent_diff rent_edit_file rent_exec "+
		"rent_extend_sandbox rent_fork_sandbox rent_get_port_url rent_get_process_output rent_get_sandbox rent_kill_process rent_list_processes rent_list_sandboxes "+
		"rent_pause_sandbox rent_read_file rent_resume_sandbox rent_rollback_sandbox rent_run_code rent_set_network rent_snapshot_sandbox rent_start_process rent_terminate_sandbox rent_write_file rent_write_stdin")
	names, all := list("?tools=executor&workspace=mine")
	equal(t, "one family", len(names), 5)
	contains(t, all, `It is \"default\"`, "Default: mine.")
	names, _ = list("", "Authorization", "Bearer "+s.newProject(t, api.GrantRun).Token)
	equal(t, "one grant's", strings.Join(names, " "), "executor_cancel executor_job executor_run executor_sandbox")
	names, _ = list("", "Authorization", "Bearer "+s.admin(t).Token)
	equal(t, "the admin's", names, nil)
	contains(t, s.http(t, "POST", "/mcp?tools=executor", toolCall("rent_list_sandboxes", "{}")).body, "permission_denied")
}
