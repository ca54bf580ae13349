package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// call makes a tool call that must succeed.
func call[Result any](t *testing.T, s *server, tool, arguments string) Result {
	t.Helper()
	result := s.tool(t, tool, arguments)
	if result.IsError {
		t.Fatalf("%s: %s", tool, result.Content[0].Text)
	}
	return decode[Result](t, string(result.Structured))
}

func TestAnAgentMendsAndServesAPythonProject(t *testing.T) {
	testenv.NeedPrograms(t, "python3", "curl")
	eachServer(t, func(t *testing.T, s *server) {
		project := filepath.Join(s.mode.folder(t), "greeter")
		check(t, os.CopyFS(project, os.DirFS("testdata/greeter")))
		id := call[api.Sandbox](t, s, "rent_create_sandbox", `{}`).SandboxID
		in := `{"sandbox_id":"` + id + `",`
		equal(t, "copying in", finish(t, s.cli("sandbox", "cp", project, id+":")).status, 0)

		failing := call[api.ExecResult](t, s, "rent_exec", in+`"cmd":"python3 -m unittest"}`)
		equal(t, "the tests at first", failing.Outcome, exited(1))
		contains(t, failing.Stderr, "Goodbye, you")
		call[api.Edited](t, s, "rent_edit_file", in+`"path":"greeter.py","old":"Goodbye","new":"Hello"}`)
		equal(t, "the tests once mended", call[api.ExecResult](t, s, "rent_exec", in+`"cmd":"python3 -m unittest"}`).Outcome, exited(0))

		web := in + `"process_id":"` + call[api.Process](t, s, "rent_start_process", in+`"cmd":"python3 greeter.py"}`).ProcessID + `"`
		equal(t, "ready", *call[api.Output](t, s, "rent_get_process_output", web+`,"wait_for":"listening","wait_ms":60000}`).Matched, true)
		const query = `"cmd":"curl -sS localhost:8080/agent"}`
		equal(t, "its answer", call[api.ExecResult](t, s, "rent_exec", in+query).Stdout, "Hello, agent")
		equal(t, "killed", call[api.Process](t, s, "rent_kill_process", web+`}`).Reason, api.ReasonKilled)
		equal(t, "the query afterwards", call[api.ExecResult](t, s, "rent_exec", in+query).Outcome, exited(7))
		contains(t, textOf(call[api.Output](t, s, "rent_get_process_output", web+`}`)), "GET /agent")

		equal(t, "copying out", finish(t, s.cli("sandbox", "cp", id+":", project+"-mended")).status, 0)
		contains(t, string(must(os.ReadFile(project+"-mended/greeter.py"))(t)), "Hello")
		call[api.Sandbox](t, s, "rent_terminate_sandbox", `{"sandbox_id":"`+id+`"}`)
	})
}

// It runs alone, since beside other tests a sandbox's share of the processors is too small to compile Go's runtime.
func TestGoToolchainBuildsInAJob(t *testing.T) {
	job := sharedServer(t, ownMode()).job(t, command(`go mod init example 2>/dev/null
		echo 'package main; func main() { println("built") }' >main.go
		go run .`))
	equal(t, "outcome", job.Outcome, exited(0))
	equal(t, "output", job.Output, "built\n")
}
