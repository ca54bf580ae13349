package e2e

import (
	"encoding/json"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestAnEndByTheClockSaysWhatToDoNext(t *testing.T) {
	s := oneProject(t, allGrants...)
	endless := api.Command{Cmd: "sleep 600"}
	job := s.submit(t, api.RunJobRequest{Command: endless.Cmd, Timeout: 1})
	kept, scratch := s.rent(t, api.CreateSandboxRequest{Workspace: "notes"}), s.rent(t, api.CreateSandboxRequest{})
	contains(t, must(kept.try(t, api.ExecRequest{Command: endless, TimeoutS: 1}))(t).Note, "larger timeout_s", "on_timeout")
	contains(t, s.poll(t, job, 60).Note, "larger timeout", "still in the workspace")

	// The lease is cut short only once the command runs.
	ended := make(chan api.ExecResult, 1)
	go func() {
		result, _ := scratch.try(t, api.ExecRequest{Command: endless, TimeoutS: 600})
		ended <- result
	}()
	eventually(t, "the command runs", func() bool {
		return len(must(s.ListProcesses(t.Context(), api.ListProcessesRequest{InSandbox: scratch.InSandbox}))(t).Data) > 0
	})
	must(s.ExtendSandbox(t.Context(), api.ExtendSandboxRequest{InSandbox: scratch.InSandbox, TimeoutS: 1}))(t)
	contains(t, (<-ended).Note, "lease ran out", "rent_extend_sandbox", "/work is gone")

	must(s.TerminateSandbox(t.Context(), kept.InSandbox))(t)
	refused(t, errorOf(kept.try(t, script("true"))), api.SandboxEnded, `kept in the workspace "notes"`)
}

func TestAWriteThatGetsNoAnswerSaysWhy(t *testing.T) {
	p := oneProject(t, api.GrantRent).rent(t, api.CreateSandboxRequest{}).startWithStdin(t, "sleep 600")
	note := func(data string, waitMS int) string {
		return must(p.send(t, api.Input{Data: data, Await: api.Await{WaitMS: waitMS}}))(t).Note
	}
	contains(t, note("1 + 1", 1), "no final newline")
	contains(t, note("\x03", 1), "rent_kill_process", "INT")
	equal(t, "after a whole line, and with no wait", note("1 + 1\n", 1)+note("1 + 1", 0), "")
}

func TestRefusedArgumentsSayWhatToDoInstead(t *testing.T) {
	s := oneProject(t, allGrants...)
	call := func(tool, arguments string) string { return s.http(t, "POST", "/mcp", toolCall(tool, arguments)).body }
	answer := call("rent_get_sandbox", `{"sandbox_id":"lse_0","project_id":"p"}`)
	contains(t, answer, "leave it out")
	lacks(t, answer, "nearest")
	contains(t, call("executor_run", `{"command":"true","wait":121}`), "from 0 to 120; to wait longer", "executor_job")
}

func TestOutputSchemasAreShort(t *testing.T) {
	list := oneProject(t, allGrants...).http(t, "POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).body
	type tool struct{ OutputSchema json.RawMessage }
	total := 0
	for _, listed := range decode[struct{ Result struct{ Tools []tool } }](t, list).Result.Tools {
		contains(t, string(listed.OutputSchema), `"properties":`)
		lacks(t, string(listed.OutputSchema), "Default: ")
		total += len(listed.OutputSchema)
	}
	t.Logf("output schemas are %d of the list's %d bytes", total, len(list))
	equal(t, "they are within their budget of 48 KiB", 0 < total && total < 48<<10, true)
}
