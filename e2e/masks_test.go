package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func inWorkspace(name, cmd string, env map[string]string) api.RunJobRequest {
	return api.RunJobRequest{Workspace: name, Command: cmd, Env: env}
}

func TestWorkspaceMasksEveryValueThatCouldBeInIt(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		first, second := newValue(), newValue()
		neighbour := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		follower := neighbour.start(t, "touch .env; echo up; tail -f .env"+
			byKernel("", " ---disable-inotify")) // gVisor tells of no change that was made outside the sandbox
		follower.await(t, "up")
		s.job(t, inWorkspace("w", `echo "A=$S" >>.env`, s.secret(t, "a/b", first)))
		s.job(t, inWorkspace("w", `echo "B=$S" >>.env`, s.secret(t, "a/b", second)))
		must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("a/b")))(t)

		const masked = "A=[masked:a/b]\nB=[masked:a/b]\n"
		equal(t, "a process that was running", textOf(follower.await(t, `B=.*\n`)), "up\n"+masked)
		verify := func(when string) {
			equal(t, "a job "+when, s.job(t, inWorkspace("w", "cat .env", nil)).Output, masked)
			equal(t, "a read "+when, must(s.rent(t, api.CreateSandboxRequest{Workspace: "w"}).read(t, ".env"))(t).Content, masked)
			equal(t, "the neighbour "+when, neighbour.sh(t, "cat .env"), masked)
		}
		verify("at once")
		must(s.admin(t).RotateKey(t.Context()))(t)
		s.crash(t)
		verify("after a new key and a crash")

		// A mask would confirm a guess, so only those who can read the files get it.
		equal(t, "another workspace", s.job(t, inWorkspace("other", "echo "+first+" | wc -c; echo "+first, nil)).Output, "33\n"+first+"\n")
	})
}

func TestMasksOfAWorkspaceAreNowhereInClearAndComeBackWithABackup(t *testing.T) {
	t.Parallel()
	from, value := startServer(t, ownMode(), "--spares", "0"), newValue()
	from.job(t, inWorkspace("w", `rev <<<"$S" >reversed`, from.secret(t, "a/b", value)))
	must(from.admin(t).DeleteSecret(t.Context(), from.inSecret("a/b")))(t)
	equal(t, "before", from.job(t, inWorkspace("w", "rev reversed", nil)).Output, "[masked:a/b]\n")
	from.holdsNone(t, value)

	file := filepath.Join(from.mode.folder(t), "backup.tar.gz")
	equal(t, "backing up", finish(t, from.cli("backup", file)).status, 0)
	to := newServer(t, ownMode(), "--spares", "0")
	contains(t, finish(t, to.cli("restore", file)).stdout, "master.key")
	key := must(from.state.ReadLine("master.key"))(t)
	to.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, "SUBLET_MASTER_KEY="+key) }
	to.start(t)
	equal(t, "restored", to.job(t, inWorkspace("w", "rev reversed", nil)).Output, "[masked:a/b]\n")
}

func TestSnapshotsAndForksCarryMasks(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: `echo "$S" >~/kept`, Env: s.secret(t, "a/b", newValue())}}))(t)
		must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("a/b")))(t)
		const masked = "[masked:a/b]\n"

		fork := must(s.ForkSandbox(t.Context(), api.ForkRequest{InSandbox: b.InSandbox, Count: 1}))(t).Sandboxes[0]
		equal(t, "a fork", box{s, api.InSandbox{SandboxID: fork.SandboxID}, fork}.sh(t, "cat ~/kept"), masked)
		second := s.from(t, b.snapshot(t)).snapshot(t)
		onward := api.RunJobRequest{SnapshotID: second, Workspace: "w", Command: "tee copy <~/kept"}
		equal(t, "a snapshot of a snapshot", s.job(t, onward).Output, masked)
		equal(t, "a workspace that it wrote to", s.job(t, inWorkspace("w", "cat copy", nil)).Output, masked)
	})
}

func TestFolderOfTheHostKeepsItsMasksUnderAnyName(t *testing.T) {
	s := oneProject(t, allGrants...)
	folder, _ := checkout(t, s.mode)
	check(t, s.addFolder(t, "app", api.HostFolder{Path: folder, Live: true}))
	s.job(t, inWorkspace("app", `mkdir sub; echo "$S" >sub/note`, s.secret(t, "a/b", newValue())))
	must(s.admin(t).DeleteWorkspace(t.Context(), api.InWorkspace{InProject: s.project, Name: "app"}))(t)
	check(t, s.addFolder(t, "part", api.HostFolder{Path: folder + "/sub", Live: true}))
	equal(t, "a folder within", s.job(t, inWorkspace("part", "cat note", nil)).Output, "[masked:a/b]\n")
	check(t, s.addFolder(t, "draft", api.HostFolder{Path: folder}))
	equal(t, "a draft of it", s.job(t, inWorkspace("draft", "cat sub/note", nil)).Output, "[masked:a/b]\n")
}

func TestValuesWrittenOutInARequestAreStoredSealed(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	inCommand, inEnv, inSandbox := newValue(), newValue(), newValue()
	s.secret(t, "a/b", inCommand)
	s.limit(t, api.Limits{MaxJobs: new(0)})
	queued := s.submit(t, api.RunJobRequest{Command: "V=" + inCommand + "; echo ${#V} ${#E}", Env: map[string]string{"E": inEnv}})
	s.rent(t, api.CreateSandboxRequest{Env: map[string]string{"E": inSandbox}})
	s.holdsNone(t, inCommand, inEnv, inSandbox)
	backup := must(s.admin(t).Backup(t.Context()))(t)
	defer backup.Close()
	lacks(t, string(must(io.ReadAll(must(gzip.NewReader(backup))(t)))(t)), inCommand, inEnv, inSandbox)

	must(s.admin(t).RotateKey(t.Context()))(t)
	s.crash(t)
	s.limit(t, api.Limits{})
	equal(t, "the job", s.poll(t, queued, 60).Output, "32 32\n")
}

func TestMasksOfAWorkspaceConfirmNoGuess(t *testing.T) {
	s, value := oneProject(t, allGrants...), newValue()
	s.job(t, inWorkspace("w", "true", s.secret(t, "a/b", value)))
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
	shown := func(guess string) int {
		p := b.start(t, "printf '?%s' "+guess+"; sleep 600")
		return len(textOf(p.await(t, `\?`)))
	}
	for _, n := range []int{5, 12, len(value) - 1} {
		equal(t, fmt.Sprint("what shows of a right and a wrong guess of ", n), shown(value[:n]), shown(value[:n-1]+"_"))
	}
}

func TestEarlierValuesCanBeForgottenOnEveryNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	home := f.add(t, "home")
	door := f.add(t, "door", noRoom...)
	s := door.newProject(t, allGrants...)
	old, present := newValue(), newValue()
	s.job(t, inWorkspace("w", "echo $S >>file", s.secret(t, "app/DEBUG", "true")))
	s.job(t, inWorkspace("w", "echo $S >>file", s.secret(t, "a/b", old)))
	s.job(t, inWorkspace("w", "echo $S >>file", s.secret(t, "a/b", present)))
	must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("app/DEBUG")))(t)
	read := func() string { return home.as(s).job(t, inWorkspace("w", "cat file", nil)).Output }
	equal(t, "before", read(), "[masked:app/DEBUG]\n[masked:a/b]\n[masked:a/b]\n")
	for _, name := range []string{"app/DEBUG", "a/b"} {
		equal(t, name, finish(t, door.cli("secret", "forget", name, "--project", s.project.ProjectID)).stdout, "Forgot 1 earlier value of "+name+"\n")
	}
	equal(t, "afterwards", read(), "true\n"+old+"\n[masked:a/b]\n")
}
