package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// on returns a project's token holder as seen on another server.
func (s *server) on(other *server) *server {
	moved := *other
	moved.project, moved.Client = s.project, &client.Client{Locate: other.Locate, Token: s.Token}
	return &moved
}

func TestBackupRoundTrip(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		from, value := startServer(t, m, "--spares", "0"), newValue()
		s := from.newProject(t, allGrants...)
		env := s.secret(t, "a/b", value)
		s.grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(10)})
		const listing = `find . -mindepth 1 \( -type l -printf '%p %l\n' -o -printf '%p %u %y %m %T@\n' \) | sort; cat 'd/é 文' big | sha256sum`
		before := s.job(t, api.RunJobRequest{Workspace: "w", Command: `mkdir -p d empty; echo text >'d/é 文'; head -c 3M /dev/urandom >big; chmod 700 big
			touch locked; chmod 0 locked; chmod 555 d; ln -s /etc/passwd host; ln -s ../../../master.key key; ` + listing})
		live := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		s.limit(t, api.Limits{MaxJobs: new(0)})
		queued := s.submit(t, command("echo twice"))
		trail := s.events(t, api.EventFilter{})

		file := filepath.Join(m.folder(t), "backup.tar.gz")
		equal(t, "backing up", finish(t, from.cli("backup", file)).status, 0)
		archive, key := must(os.ReadFile(file))(t), must(from.state.ReadLine("master.key"))(t)
		lacks(t, string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(archive)))(t)))(t)), value, key, s.Token)

		to := newServer(t, m, "--spares", "0")
		flipped := bytes.Clone(archive)
		flipped[len(flipped)/2] ^= 1
		for _, damaged := range [][]byte{archive[:len(archive)-1], flipped, []byte("not a backup"), nil} {
			restore := to.cli("restore", "-")
			restore.Stdin = bytes.NewReader(damaged)
			contains(t, finish(t, restore).stderr, "nothing was restored")
		}
		equal(t, "what failed restores leave", must(filepath.Glob(to.state.Path("*/*")))(t), nil)
		contains(t, finish(t, to.cli("restore", "--keep-tokens", file)).stdout, "2 projects, 1 workspace, 0 sandboxes", "1 secret", "master.key")
		contains(t, finish(t, to.cli("restore", file)).stderr, "replaces nothing")
		contains(t, finish(t, to.cli("serve")).stderr, "master key is missing")
		to.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, "SUBLET_MASTER_KEY="+key) }
		to.start(t)

		s = s.on(to)
		equal(t, "the trail", s.events(t, api.EventFilter{})[:len(trail)], trail)
		equal(t, "uses left", s.left(t, api.GrantRun), 8)
		equal(t, "a job's record", s.poll(t, before, 0).JobSummary, before.JobSummary)
		equal(t, "what was live", []any{s.poll(t, queued, 0).Reason, must(s.GetSandbox(t.Context(), live.InSandbox))(t).EndReason}, []any{api.ReasonLost, api.EndLost})
		s.limit(t, api.Limits{})
		equal(t, "the files", s.job(t, api.RunJobRequest{Workspace: "w", Command: listing}).Output, before.Output)
		equal(t, "the secret", s.job(t, api.RunJobRequest{Command: `[ "$S" = "$WANT" ]`, Env: map[string]string{"S": env["S"], "WANT": value}}).Outcome, exited(0))
		equal(t, "the old default token", from.on(to).job(t, command("echo ok")).Output, "ok\n")
	})
}
