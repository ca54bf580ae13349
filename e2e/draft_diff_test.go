package e2e

import (
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// everyKindOfChange works on a new desk's folder.
const everyKindOfChange = `sed -i 1s/.*/top/ lines; mv src lib; chmod +x lib/code; rm file; ln -s lines link
	printf '\0\1\377' >binary; printf 'no end' >'é "文'; touch empty; `

func TestDiffIsAPatchThatGitApplies(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "echo mine >>lines; cp -a . ../direct; cp -a . ../patched")
	d.work(t, "one", "echo log >a.log; "+everyKindOfChange+"git add lib; git commit -qm 'Move the code'")
	patch := d.ok(t, "diff")
	contains(t, patch, "Move the code")
	lacks(t, patch, "a.log", "+mine", "\x1b")
	d.in("../direct").host(t, everyKindOfChange)
	apply := d.in("../patched").at(d.owner.command("git", "apply"))
	apply.Stdin = strings.NewReader(patch)
	equal(t, "git apply", finish(t, apply), outcome{})
	equal(t, "the files", filesOf(t, d.home+"/patched", ".git"), filesOf(t, d.home+"/direct", ".git"))

	stat := d.ok(t, "diff", "--stat")
	contains(t, stat, "lines", "binary")
	lacks(t, stat, "+top")
	part := d.in("src").ok(t, "diff", "--", "../lines")
	contains(t, part, "+top")
	lacks(t, part, "binary")
}

func TestDiffOnATerminalHasColourAPagerAndNoEscapes(t *testing.T) {
	testenv.NeedPrograms(t, "less")
	d := oneDesk(t)
	d.work(t, "one", `printf '\e]0;title\a\rover\302\233 2J\n' >>file; touch $'name\e[2J'; git add .
		git commit -qm $'subject\e[2J'; { seq 200; echo last; } >tail`)
	show := func(env ...string) *shellWindow {
		command := d.command("diff")
		command.Env = append(command.Env, "TERM=xterm", "NO_COLOR=", "LESS=")
		command.Env = append(command.Env, env...)
		return watchTerminal(t, command)
	}
	w := show("PAGER=sed s/^/paged:/")
	shown := w.await(t, "+last")
	w.ends(t, 0)
	contains(t, shown, "paged:\x1b[32m+", "subject", "title")
	lacks(t, shown, "\x1b]", "\x1b[2J", "\a", "\rover", "\u009b")

	w = show("PAGER=less")
	lacks(t, w.await(t, "title"), "+last")
	must(w.WriteString("G"))(t)
	w.await(t, "+last")
	must(w.WriteString("q"))(t)
	w.ends(t, 0)
}

func TestAgentReadsItsDiffWithSecretsMasked(t *testing.T) {
	d, value := oneDesk(t), newValue()
	d.ok(t, "workspace", "add", "app", "--path", ".")
	b := d.rent(t, api.CreateSandboxRequest{Workspace: "app", Env: d.secret(t, "a/b", value)})
	diff := func(arguments string) string {
		result := d.tool(t, "rent_diff", `{"sandbox_id":"`+b.SandboxID+`"`+arguments+`}`)
		if result.IsError {
			t.Fatal(result.Content[0].Text)
		}
		return decode[api.Diff](t, string(result.Structured)).Diff
	}
	equal(t, "at first", diff(""), "")
	b.sh(t, `echo "key=$S" >>file; git commit -qam "Use $S"; echo more >>src/code`)
	for _, patch := range []string{diff(""), d.ok(t, "diff")} {
		contains(t, patch, "+key=[masked:a/b]", "Use [masked:a/b]", "+more")
		lacks(t, patch, value)
	}
	for _, arguments := range []string{`,"path":"src"`, `,"path":"/work/src"`, `,"stat":true`} {
		patch := diff(arguments)
		contains(t, patch, "src/code")
		lacks(t, patch, "+key")
	}
	refused(t, errorOf(d.ApplyDraft(t.Context(), d.applying("app"))), api.PermissionDenied, "admin")
}

func (d desk) applying(draft string) api.ApplyRequest {
	return api.ApplyRequest{InDraft: api.InDraft{InWorkspace: api.InWorkspace{InProject: d.project, Name: draft}}}
}
