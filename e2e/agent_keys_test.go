package e2e

import (
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestAgentsKeyStaysOutside(t *testing.T) {
	needWorld(t)
	eachMode(t, func(t *testing.T, m mode) {
		d, value := newAgentDesk(t, startServer(t, m, "--spares", "0")), newValue()
		model, other := newSite(t, "https", knowing(&value)), newSite(t, "https", knowing(&value))
		d.allow(t, model.name, other.name)
		ask := `for url in $OPENAI_BASE_URL ` + other.url + `
			do curl -sS -H "X-Key: $OPENAI_API_KEY" $url; echo -n .; done`
		d.env = []string{"OPENAI_BASE_URL=" + model.url, "OPENAI_API_KEY=" + value, "UNRELATED=" + value}
		w := watchTerminal(t, d.agent("--draft", "first", "helper", ask+"; read; echo -n again:; "+ask))
		contains(t, w.await(t, "known.unknown."), "OPENAI_API_KEY stays outside")
		equal(t, "the places of the key", d.placesInside(t, value), nil)
		equal(t, "given by -e", d.does(t, "-e", "OPENAI_API_KEY", "helper", ask).stdout, "known.unknown.")
		equal(t, "withheld", d.does(t, "-e", "OPENAI_API_KEY=", "helper", "echo ${OPENAI_API_KEY-no}").stdout, "no\n")

		d.env = []string{"OPENAI_BASE_URL=" + model.url, "OPENAI_API_KEY=" + newValue()}
		equal(t, "with another key", d.does(t, "helper", ask).stdout, "unknown.unknown.")
		must(w.WriteString("\r"))(t)
		w.await(t, "again:known.")
		w.ends(t, 0)
		lacks(t, strings.Join(d.holdings(t), " "), "secret")

		d.env = []string{"OPENAI_BASE_URL=https://me:" + value + "@" + model.name, "OPENAI_API_KEY=" + value}
		without := d.does(t, "helper", "echo ${OPENAI_API_KEY-no} ${OPENAI_BASE_URL-no}")
		equal(t, "with a URL that is refused", without.stdout, "no no\n")
		contains(t, without.stderr, "left out", "has a login")

		d.env = []string{"OPENAI_BASE_URL=" + model.url}
		d.secret(t, "agent/OPENAI_API_KEY", value)
		without = d.does(t, "helper", "echo ${OPENAI_API_KEY-no}")
		equal(t, "with a plain secret", without.stdout, "no\n")
		contains(t, without.stderr, "has no hosts", "--hosts "+model.name)
		d.confined(t, "agent/OPENAI_API_KEY", value, model.name)
		equal(t, "from the vault", d.does(t, "helper", ask).stdout, "known.unknown.")
		d.holdsNone(t, value)
	})
}

func TestAgentsLoginIsInNoSnapshot(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		d := onlineAgentDesk(t, s)
		d.host(t, `printf '#!/bin/bash\neval "${@: -1}"\n' >~/.local/bin/claude; chmod +x ~/.local/bin/claude`)
		d.does(t, "--draft", "fix", "claude",
			"umask 077; echo token >$CLAUDE_CONFIG_DIR/.credentials.json; touch ~/own")
		inside := func(sandbox, script string) string {
			return d.ok(t, "sandbox", "exec", strings.TrimSpace(sandbox), "--", "bash", "-ec", script)
		}
		inside("fix", `claude 'echo {} >~/.claude.json'`)
		const read = "cat ~/.claude/.credentials.json ~/.claude.json"
		equal(t, "in another draft", d.does(t, "--new", "claude", read).stdout, "token\n{}\n")

		at := api.InSandbox{SandboxID: "fix"}
		snapshot := must(d.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: at}))(t)
		copied := d.rent(t, api.CreateSandboxRequest{SnapshotID: snapshot.SnapshotID})
		equal(t, "in a snapshot", copied.sh(t, "test -e ~/own; cat ~/.claude/.c* ~/.claude.json 2>/dev/null; true"), "")
		fork := must(d.ForkSandbox(t.Context(), api.ForkRequest{InSandbox: at}))(t).Sandboxes[0]
		equal(t, "in a fork", inside(fork.SandboxID, read), "token\n{}\n")

		login := api.InWorkspace{InProject: d.project, Name: "login-claude"}
		equal(t, "the mark", must(d.GetWorkspace(t.Context(), login))(t).Credentials, true)
		at.SandboxID = d.open(t, login.Name).SandboxID
		_, err := d.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: at})
		refused(t, err, api.Conflict, "credentials")
		login.Name = "fix"
		request := api.CreateWorkspaceRequest{InWorkspace: login, Credentials: true}
		refused(t, errorOf(d.CreateWorkspace(t.Context(), request)), api.Conflict, "cannot hold credentials")
	})
}
