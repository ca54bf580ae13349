package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestDraftFollowsTheFolder(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.ok(t, "workspace", "add", "app", "--path", ".")
		b := d.open(t, "app")
		b.sh(t, "sed -i 1s/.*/draft/ lines; echo draft >file")
		d.host(t, "sed -i '$s/.*/host/' lines; echo host >file; mv src lib; echo hush >.env")
		equal(t, "the next command", b.sh(t, "sed -n '1p;$p' lines; cat file file.sublet-saved lib/code; ls -A"),
			"draft\nhost\nhost\ndraft\ncode\n.git\n.gitignore\nfile\nfile.sublet-saved\nlib\nlines\n")
		b.sh(t, "echo more >>lib/code; touch lib/more") // so what came in is the sandbox's to change

		watcher := b.start(t, "echo up; until cat lib/new/page 2>/dev/null | grep saved; do sleep 0.05; done")
		watcher.await(t, "up")
		d.host(t, "mkdir lib/new; echo saved >lib/new/page")
		watcher.await(t, "saved")

		d.host(t, "git add -A; git commit -qm meanwhile")
		equal(t, "a commit", b.sh(t, "git log -1 --format=%s"), "meanwhile\n")
		d.ok(t, "apply")
		equal(t, "applied", d.host(t, "git status --short"), " M lib/code\n M lines\n?? lib/more\n")
	})
}

func TestNamedDraftFollowsOnlyBySync(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", "echo draft >file")
	d.host(t, "echo host | tee file added")
	equal(t, "before", d.work(t, "one", "ls; cat file"), "file\nlines\nsrc\ndraft\n")
	contains(t, d.ok(t, "sync"), "added", "file.sublet-saved")
	equal(t, "after", d.work(t, "one", "cat added file file.sublet-saved"), "host\nhost\ndraft\n")
}

// startAgent starts "sublet mcp --dir .". It returns a way to call a tool, which gives the whole answer, and one to leave.
func (d desk) startAgent(t *testing.T) (call func(tool string, arguments map[string]any) string, leave func()) {
	t.Helper()
	command := d.command("mcp", "--dir", ".")
	stdin, stdout := must(command.StdinPipe())(t), bufio.NewReader(must(command.StdoutPipe())(t))
	check(t, command.Start())
	t.Cleanup(func() { _ = command.Process.Kill() })
	ask := func(message string) string {
		must(fmt.Fprintln(stdin, message))(t)
		return must(stdout.ReadString('\n'))(t)
	}
	contains(t, ask(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18",`+
		`"capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`), d.folder)
	must(io.WriteString(stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n"))(t)
	call = func(tool string, arguments map[string]any) string {
		return ask(toolCall(tool, string(must(json.Marshal(arguments))(t))))
	}
	return call, func() {
		check(t, stdin.Close())
		equal(t, "its status", statusOf(command), 0)
	}
}

func TestAgentEditsOnTheHostAndRunsItsToolsInADraft(t *testing.T) {
	d := oneDesk(t)
	call, leave := d.startAgent(t)
	created := decode[struct{ Result toolResult }](t, call("rent_create_sandbox", map[string]any{})).Result
	id := decode[api.Sandbox](t, string(created.Structured)).SandboxID
	run := func(cmd string) string { return call("rent_exec", map[string]any{"sandbox_id": id, "cmd": cmd}) }

	d.host(t, "echo unformatted >file")
	contains(t, run("sed -i s/unformatted/formatted/ file; touch a.log .mcp.json"), "applied 1 file: file", "held back: .mcp.json")
	equal(t, "the folder", d.host(t, "cat file; git status --short --ignored"), "formatted\n M file\n")
	lacks(t, run("rm .mcp.json a.log"), "applied")
	d.ok(t, "undo")
	equal(t, "undone", d.host(t, "cat file"), "unformatted\n")
	lacks(t, run("true"), "applied")
	equal(t, "and not applied again", d.host(t, "cat file"), "unformatted\n")

	cell := map[string]any{"sandbox_id": id, "language": "bash", "code": "touch by-cell"}
	contains(t, call("rent_run_code", cell), "applied 1 file: by-cell")
	job := map[string]any{"project_id": d.project.ProjectID, "command": "touch generated", "wait": 60}
	contains(t, call("executor_run", job), "applied 1 file: generated")
	call("rent_start_process", map[string]any{"sandbox_id": id, "cmd": "until [ -e go ]; do sleep 0.05; done; touch late"})
	d.host(t, "touch go")
	eventually(t, "a process's file arrives", func() bool { return errorOf(os.Stat(d.folder+"/late")) == nil })

	before := d.drafts(t)
	other, leaveToo := d.startAgent(t)
	contains(t, other("executor_run", job), `"exit_code":0`)
	equal(t, "a second agent's drafts", d.drafts(t), before)
	leaveToo()
	leave()
}

func TestAgentsFilesArriveWhileItsCommitsCannot(t *testing.T) {
	d := oneDesk(t)
	call, leave := d.startAgent(t)
	run := func(cmd string) string {
		return call("executor_run", map[string]any{"project_id": d.project.ProjectID, "command": cmd, "wait": 60})
	}
	d.host(t, "git rev-parse HEAD >.git/CHERRY_PICK_HEAD")
	contains(t, run("echo new >>file; git commit -qam agent"), "commits were not applied", "applied 1 file: file")
	lacks(t, run("touch made"), "commits were not applied")
	d.host(t, "rm .git/CHERRY_PICK_HEAD")
	contains(t, run("true"), "applied 1 commit")
	equal(t, "the folder", d.host(t, "git status --short; git log --format=%s"), "?? made\nagent\nfirst\n")
	leave()
}

func TestBuildOutputOfTheHostArrivesWholeOrNotAtAll(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "echo hush >.env")
	b := d.createSandbox(t, "--dir", ".", "--mount", ".:/app")
	const look = "for top in /work /app; do find $top/out -type f 2>/dev/null | wc -l; done"
	d.host(t, "mkdir out; touch out/first")
	equal(t, "at first", b.sh(t, look), "1\n1\n")
	d.host(t, "touch out/{1..600}")
	equal(t, "a build", b.sh(t, look), "601\n601\n")
	d.host(t, "touch out/{601..5100}")
	equal(t, "too much", b.sh(t, look), "0\n0\n")
	contains(t, d.ok(t, "apply", "--ignored"), "nothing to apply")
}
