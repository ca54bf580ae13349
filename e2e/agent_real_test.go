package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// realAgents returns the folder of their commands, in a place that every user can reach.
var realAgents = sync.OnceValues(func() (string, error) {
	const script = `cp -al agents/node_modules "$0" 2>/dev/null || cp -a --remove-destination agents/node_modules "$0"`
	folder := filepath.Join(scratch, "agents")
	if err := os.Mkdir(folder, 0o755); err != nil {
		return "", err
	}
	return folder + "/node_modules/.bin", exec.Command("sh", "-c", script, folder).Run()
})

// withRealAgents returns a desk at which both are installed, and can reach only a model that asks for a command.
func withRealAgents(t *testing.T, s *server, command string, keyVariables ...string) agentDesk {
	t.Helper()
	_, err := os.Stat("agents/node_modules/.bin/codex")
	testenv.Need(t, err == nil, `the npm packages of e2e/agents, which "make test" installs`)
	node := filepath.Dir(must(exec.LookPath("node"))(t))
	key := newValue()
	model := newSite(t, "https", mockModel(key, command))
	d := newAgentDesk(t, s)
	d.allow(t, model.name)
	d.env = []string{
		"PATH=" + must(realAgents())(t) + ":" + node + ":/usr/bin:/bin",
		"ANTHROPIC_BASE_URL=" + model.url, "OPENAI_BASE_URL=" + model.url + "/v1",
	}
	for _, variable := range keyVariables {
		d.env = append(d.env, variable+"="+key)
	}
	return d
}

func TestRealAgentsEditTheDraft(t *testing.T) {
	needWorld(t)
	eachProject(t, func(t *testing.T, s *server) {
		for _, c := range []struct{ draft, variable, args string }{
			{"key", "ANTHROPIC_API_KEY", "claude -p --allowedTools Bash"},
			{"token", "CLAUDE_CODE_OAUTH_TOKEN", "claude -p --allowedTools Bash"},
			{"codex", "OPENAI_API_KEY", "codex exec"},
		} {
			d := withRealAgents(t, s, "echo $"+c.variable+" edited >file", c.variable)
			d.host(t, `mkdir .claude
				echo '{"sandbox":{"enabled":true,"failIfUnavailable":true}}' >.claude/settings.json`)
			command := d.agent(append([]string{"--draft", c.draft}, strings.Fields(c.args)...)...)
			command.Stdin = strings.NewReader("Edit the file\n")
			result := finish(t, command)
			equal(t, c.args+": "+result.stderr, result.status, 0)
			contains(t, result.stdout, modelsLastWords)
			contains(t, d.ok(t, "diff", c.draft), "edited")
			lacks(t, d.ok(t, "diff", c.draft), "dummy-")
			equal(t, "the folder", d.host(t, "cat file"), "old\n")
		}
	})
}

var escapesAndSpaces = regexp.MustCompile(`\x1b\[[0-9;?<>]*[ a-zA-Z]|\s`)

// awaitWords is await for a program that moves the cursor in place of printing spaces.
func (w *shellWindow) awaitWords(t *testing.T, words string) {
	t.Helper()
	eventually(t, "the terminal shows "+words, func() bool { return hasWords(w.await(t, ""), words) })
}

func hasWords(shown, words string) bool {
	return strings.Contains(escapesAndSpaces.ReplaceAllString(shown, ""), strings.ReplaceAll(words, " ", ""))
}

func TestRealCodexKeepsALoginMadeInside(t *testing.T) {
	needWorld(t)
	s, key := oneProject(t, allGrants...), newValue()
	d := withRealAgents(t, s, "true")
	login := d.agent("--draft", "first", "codex", "login", "--with-api-key")
	login.Stdin = strings.NewReader(key)
	contains(t, finish(t, login).stderr, "API key saved", "can read it")
	contains(t, d.does(t, "--new", "codex", "login", "status").stderr, "API key configured")
	search := "grep -rlsF " + key + " /home /tmp /var/tmp /work/ --exclude-dir node_modules; true"
	found := d.ok(t, "sandbox", "exec", "first", "--", "bash", "-c", search)
	equal(t, "where it is", found, "/home/user/.codex/auth.json\n")
}

func TestRealAgentsAskOnlyForPermission(t *testing.T) {
	needWorld(t)
	t.Parallel()
	for _, c := range []struct{ program, variable, flags, question string }{
		{"claude", "ANTHROPIC_API_KEY", "--permission-mode default", "Do you want to proceed"},
		{"codex", "OPENAI_API_KEY", "", "Would you like to run"},
	} {
		t.Run(c.program, func(t *testing.T) {
			s := oneProject(t, allGrants...)
			d := withRealAgents(t, s, "rm -rf src", c.variable)
			// The second has another placeholder, and shares the login's folder with the first, which still runs.
			for _, draft := range []string{"first", "second"} {
				args := append([]string{"--draft", draft, c.program}, strings.Fields(c.flags)...)
				w := watchTerminal(t, d.agent(append(args, "Tidy up")...))
				check(t, pty.Setsize(w.File, &pty.Winsize{Rows: 40, Cols: 120}))
				w.awaitWords(t, c.question)
				check(t, w.command.Process.Kill())
				w = watchTerminal(t, d.agent("--draft", draft, c.program))
				// Another width, since the size may come too late for the CLI to have the program draw itself.
				check(t, pty.Setsize(w.File, &pty.Winsize{Rows: 40, Cols: 130}))
				w.await(t, "\x1b[?2004h")
				eventually(t, "it draws its question again", func() bool {
					_, drawn, _ := strings.Cut(w.await(t, ""), "\x1b[?2004h")
					return hasWords(drawn, c.question)
				})
				equal(t, "the changes before the answer", d.ok(t, "diff", draft), "")
				eventually(t, "the answer is taken", func() bool {
					must(w.WriteString("\r"))(t)
					return strings.Contains(d.ok(t, "diff", draft), "deleted file")
				})
				w.awaitWords(t, modelsLastWords)
			}
			d.ok(t, "sandbox", "rm", "first", "second")
		})
	}
}
