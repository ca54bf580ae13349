package e2e

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// An agentDesk has a stand-in for an agent in its home, which runs its argument as a script.
type agentDesk struct {
	desk
	env []string
}

func newAgentDesk(t *testing.T, s *server) agentDesk {
	t.Helper()
	d := agentDesk{desk: newDesk(t, s)}
	d.host(t, `mkdir -p ~/.local/bin; cd ~/.local/bin; echo private >neighbour
		printf '#!/bin/bash\neval "$1"\n' >helper; chmod +x helper`)
	return d
}

// onlineAgentDesk has the grant for a network, and no hosts.
func onlineAgentDesk(t *testing.T, s *server) agentDesk {
	t.Helper()
	s.allow(t)
	return newAgentDesk(t, s)
}

var modelVariable = regexp.MustCompile(`^(\w+_API_KEY=|\w+_BASE_URL=|ANTHROPIC_|CLAUDE_|CODEX_)`)

// agent returns a "sublet agent" that has none of the keys of whoever runs the tests.
func (d agentDesk) agent(args ...string) *exec.Cmd {
	command := d.command(append([]string{"agent"}, args...)...)
	command.Env = slices.DeleteFunc(command.Env, modelVariable.MatchString)
	command.Env = slices.Concat(command.Env, []string{"PATH=" + d.home + "/.local/bin:/usr/bin:/bin"}, d.env)
	return command
}

// does runs an agent that must succeed.
func (d agentDesk) does(t *testing.T, args ...string) outcome {
	t.Helper()
	result := finish(t, d.agent(args...))
	if result.status != 0 {
		t.Fatalf("sublet agent %q: %+v", args, result)
	}
	return result
}

func (d agentDesk) refuses(t *testing.T, args string, parts ...string) {
	t.Helper()
	result := finish(t, d.agent(strings.Fields(args)...))
	equal(t, "the status of "+args, result.status, 125)
	contains(t, result.stderr, parts...)
}

// holdings lists the project's workspaces, live sandboxes and secrets.
func (d agentDesk) holdings(t *testing.T) (names []string) {
	t.Helper()
	for _, kind := range []string{"workspace", "sandbox", "secret"} {
		for _, entry := range decode[api.List[struct{ Name, Ref string }]](t, d.ok(t, kind, "ls", "--json")).Data {
			names = append(names, kind+" "+entry.Name+entry.Ref)
		}
	}
	slices.Sort(names)
	return names
}

var agentDraftName = regexp.MustCompile(`draft (agent-\w+)`)

func lastDraftIn(t *testing.T, message string) string {
	t.Helper()
	found := agentDraftName.FindAllStringSubmatch(message, -1)
	if found == nil {
		t.Fatalf("no draft is named in %q", message)
	}
	return found[len(found)-1][1]
}

func TestAgentWorksOnAFreshInstall(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		d := newAgentDesk(t, newServer(t, m))
		command := d.agent("helper", `cat >file; echo "$PWD $2"; echo kept >/tmp/own; echo token >~/.login
			test ! -e `+d.home+`/.local/bin/neighbour && exit 7`, "--new")
		command.Stdin = strings.NewReader("task\n")
		first := finish(t, command)
		name := lastDraftIn(t, first.stderr)
		equal(t, "the outcome", outcome{stdout: first.stdout, status: first.status},
			outcome{stdout: d.folder + " --new\n", status: 7})
		contains(t, first.stderr, "made the draft", "can read it", " file ", "sublet apply "+name)
		contains(t, d.ok(t, "drafts"), "helper (idle)")
		contains(t, d.ok(t, "sandbox", "ls"), "paused (on disk)")

		d.host(t, "echo later >src/code")
		second := d.does(t, "helper", "cat file src/code /tmp/own")
		equal(t, "what it finds", second.stdout, "task\nlater\nkept\n")
		contains(t, second.stderr, "resuming the draft "+name+", synced with 1 file")
		d.host(t, "echo mine >file; echo latest >src/code")
		third := d.does(t, "helper", "cat file src/code; ls")
		equal(t, "after a conflict", third.stdout, "task\nlater\nfile\nlines\nsrc\n")
		contains(t, third.stderr, "not synced", "conflict in file")
		d.host(t, "git checkout -q file")
		d.ok(t, "apply", name)
		equal(t, "the folder", d.host(t, "cat file src/code"), "task\nlatest\n")

		other := d.does(t, "--new", "helper", "cat ~/.login; test ! -e /tmp/own")
		equal(t, "the login in another draft", other.stdout, "token\n")
		contains(t, other.stderr, "has no changes")
		contains(t, d.does(t, "helper", "true").stderr, "resuming the draft "+lastDraftIn(t, other.stderr))
		d.ok(t, "discard", name, lastDraftIn(t, other.stderr))
		equal(t, "what is left", d.holdings(t), []string{"workspace login-helper"})
	})
}

func TestAgentOutlivesItsTerminal(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		d := newAgentDesk(t, startServer(t, m, "--spares", "0"))
		d.host(t, "mkdir ../data; echo given >../data/note")
		const script = `printf '\e[?2004h\e[>1u'; echo "up in $PWD"
			while read -r line; do echo "$((++n)):$line"; done`
		w := watchTerminal(t, d.agent("--draft", "fix", "--mount", "../data:/data", "helper", script))
		w.await(t, "up in")
		for i, leave := range []func(){
			func() { check(t, w.command.Process.Signal(syscall.SIGHUP)) },
			func() { check(t, w.command.Process.Kill()) },
			func() { must(w.WriteString("\x1d"))(t) },
		} {
			must(w.WriteString("x\r"))(t)
			w.await(t, string(rune('1'+i))+":x")
			leave()
			statusOf(w.command)
			w = watchTerminal(t, d.agent("--draft", "fix", "helper"))
			contains(t, w.await(t, "\x1b[?2004h\x1b[>1u"), "back at the agent", "up in")
		}
		d.fails(t, 1, "discard fix", "an agent runs in fix")
		d.refuses(t, "--draft fix helper other", "runs in fix already")
		d.refuses(t, "--draft fix helper", "has a terminal")
		contains(t, d.does(t, "helper", "true").stderr, "helper runs in the draft fix", "made the draft agent-")
		must(w.WriteString("\x1d"))(t)
		contains(t, w.await(t, `"sublet agent --draft fix helper" goes back`), "\x1b[<1u\x1b[?2004l")
		w.ends(t, 0)

		d.ok(t, "sandbox", "pause", "fix", "--keep", "files")
		d.crash(t)
		const again = "cp /data/note . && exit 3"
		w = watchTerminal(t, d.agent("--draft", "fix", "--mount", "../data:/data", "helper", again))
		contains(t, w.await(t, "sublet apply fix"), "was lost", "starts again")
		w.ends(t, 3)
	})
}

func TestAgentThatSleepsGoesOnAtAReturn(t *testing.T) {
	d := onlineAgentDesk(t, oneProject(t, allGrants...))
	w := watchTerminal(t, d.agent("--draft", "fix", "helper", `echo started; read -r line; echo "got $line"`))
	w.await(t, "started")
	must(w.WriteString("\x1d"))(t)
	w.ends(t, 0)
	at := api.InProjectSandbox{InProject: d.project, InSandbox: api.InSandbox{SandboxID: "fix"}}
	must(d.ExtendSandbox(t.Context(), api.ExtendSandboxRequest{InSandbox: at.InSandbox, TimeoutS: 1}))(t)
	eventually(t, "it sleeps", func() bool {
		return must(d.InspectSandbox(t.Context(), at))(t).State == api.StatePaused
	})
	if must(d.InspectSandbox(t.Context(), at))(t).Keep != api.KeepMemory {
		t.Skip("this server cannot freeze a sandbox")
	}
	w = watchTerminal(t, d.agent("--draft", "fix", "helper"))
	w.await(t, "started")
	must(w.WriteString("it\r"))(t)
	w.await(t, "got it")
	w.ends(t, 0)
}

func TestAgentsAtOnceGetDraftsOfTheirOwn(t *testing.T) {
	d := onlineAgentDesk(t, oneProject(t, allGrants...))
	d.does(t, "helper", "true")
	var windows []*shellWindow
	for range 3 {
		windows = append(windows, watchTerminal(t, d.agent("helper", "echo started; read")))
	}
	names := map[string]bool{}
	for _, w := range windows {
		names[lastDraftIn(t, w.await(t, "started"))] = true
	}
	equal(t, "their drafts", len(names), 3)
	equal(t, "all drafts", len(d.drafts(t)), 3)
	for _, w := range windows {
		must(w.WriteString("\r"))(t)
		w.ends(t, 0)
	}
}

func TestAgentWithoutATerminalOutlivesAHangup(t *testing.T) {
	d := onlineAgentDesk(t, oneProject(t, allGrants...))
	command := d.agent("--draft", "fix", "helper", "echo up; until test -e /tmp/go; do sleep .1; done; exit 4")
	startAndRead(t, command)
	check(t, command.Process.Signal(syscall.SIGHUP))
	equal(t, "the status after a hangup", statusOf(command), 129)
	command = d.agent("--draft", "fix", "helper")
	startAndRead(t, command)
	d.ok(t, "sandbox", "start", "fix", "--", "touch", "/tmp/go")
	equal(t, "the agent's status", statusOf(command), 4)
}

func TestAgentThatCannotStartLeavesNothing(t *testing.T) {
	d := newAgentDesk(t, oneProject(t, allGrants...))
	d.refuses(t, "absent", "cannot run absent", "install it")
	d.refuses(t, "helper", "network.egress")
	d.allow(t)
	d.host(t, "cp ~/.local/bin/helper ~/.local/bin/claude; cp ~/.local/bin/helper hidden")
	d.refuses(t, "--hide hidden ./hidden", "cannot run ./hidden", "--show")
	d.refuses(t, "--draft a/b helper", "name")
	for url, reason := range map[string]string{
		"https://model.world.test":     "blocks the model's API at model.world.test",
		"http://model.world.test":      "plain HTTP",
		"https://localhost:1":          "host.sublet.internal",
		"model":                        "not a URL",
		"https://a:b@model.world.test": "has a login",
	} {
		d.env = []string{"ANTHROPIC_API_KEY=" + newValue(), "ANTHROPIC_BASE_URL=" + url}
		d.refuses(t, "claude", reason)
	}
	equal(t, "what is left", d.holdings(t), nil)
	equal(t, "the policy", len(must(d.admin(t).GetNetwork(t.Context(), d.project))(t).AllowHosts), 0)
}

func TestAgentInstalledInAHomeRuns(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		d := onlineAgentDesk(t, s)
		d.host(t, `cd; node=~/.nvm/v22; versions=~/.local/share/claude/versions
			mkdir -p $versions $node/{bin,etc,include/node,lib/node_modules/tool}
			mkdir -p venv/bin python/{bin,lib/python3.13} data
			echo -e '#!/bin/sh\necho "$@"' >$versions/1; chmod +x $versions/1
			ln -s $versions/1 .local/bin/claude; echo given >data/note
			cp /bin/bash $node/bin/node; echo private >$node/etc/npmrc; echo part >$node/lib/node_modules/tool/part
			printf '#!/usr/bin/env node\ncat ${0%%/*}/part; test ! -s '$node'/etc/npmrc' \
				>$node/lib/node_modules/tool/main
			ln -s ../lib/node_modules/tool/main $node/bin/tool
			cp /bin/bash python/bin/python3; touch python/lib/python3.13/os.py venv/pyvenv.cfg
			ln -s ~/python/bin/python3 venv/bin/python; ln -s ~/venv/bin/snake .local/bin
			printf '#!%s\necho hiss' ~/venv/bin/python >venv/bin/snake; chmod +x venv/bin/snake $node/bin/tool`)
		d.env = []string{"PATH=" + d.home + "/.nvm/v22/bin:" + d.home + "/.local/bin:/usr/bin:/bin"}
		equal(t, "a package of nvm's Node", d.does(t, "tool").stdout, "part\n")
		equal(t, "a virtual environment", d.does(t, "snake").stdout, "hiss\n")
		own := d.does(t, "claude", "--settings", "mine")
		equal(t, "the user's own flag", own.stdout, "--settings mine\n")
		contains(t, own.stderr, "gets a new sandbox")
		equal(t, "a mount", d.does(t, "--mount", "../data:/data", "helper", "cat /data/note").stdout, "given\n")
		d.ok(t, "discard")
	})
}

func TestAgentKeepsWhatItWasKeptFrom(t *testing.T) {
	d := onlineAgentDesk(t, oneProject(t, allGrants...))
	d.host(t, "echo A=dummy >.env")
	shown := d.does(t, "--show", ".env", "--allow-hosts", "a.world.test", "helper", "cat .env")
	equal(t, "with --show", shown.stdout, "A=dummy\n")
	contains(t, d.does(t, "helper", "test ! -e .env").stderr, "made the draft")
	name := lastDraftIn(t, shown.stderr)
	contains(t, d.does(t, "--draft", name, "bash", "-c", "true").stderr, "gets a new sandbox")
	hosts := decode[api.Sandbox](t, d.ok(t, "sandbox", "get", name, "--json")).AllowHosts
	equal(t, "the hosts of the new sandbox", hosts, []string{"a.world.test"})
}

func TestAgentLosesNothingToAnotherSetup(t *testing.T) {
	d := onlineAgentDesk(t, oneProject(t, allGrants...))
	const leaves = "echo mine >/tmp/own; setsid sleep 600 &>/dev/null &"
	contains(t, d.does(t, "--draft", "fix", "--allow-hosts", "a.world.test", "helper", leaves).stderr, "run on")
	d.refuses(t, "--draft fix bash -c true", "run in its background")
	d.ok(t, "sandbox", "pause", "fix", "--keep", "files")

	d.refuses(t, "--draft fix --image Bad::name bash", "is in the snapshot")
	equal(t, "the old files", d.job(t, api.RunJobRequest{SnapshotID: "before-fix", Command: "cat /tmp/own"}).Output, "mine\n")
	d.does(t, "--draft", "fix", "helper", "true")
	hosts := decode[api.Sandbox](t, d.ok(t, "sandbox", "get", "fix", "--json")).AllowHosts
	equal(t, "the hosts after a start that failed", hosts, []string{"a.world.test"})
}

func TestAgentOfTheFolderChoosesNoFilesOfTheHost(t *testing.T) {
	d := onlineAgentDesk(t, oneProject(t, allGrants...))
	d.host(t, `mkdir -p ~/docs/versions; echo private >~/docs/versions/note; ln -s ~/.local/bin/helper linked
		echo '#!/usr/bin/env -S -u helper sh' >named; echo "#!$HOME/docs/versions/note" >near; chmod +x named near`)
	d.refuses(t, "./linked", "lies outside")
	d.refuses(t, "./named", "lies outside")
	finish(t, d.agent("--draft", "fix", "./near"))
	equal(t, "its mounts", len(decode[api.Sandbox](t, d.ok(t, "sandbox", "get", "fix", "--json")).Mounts), 1)
}
