package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// An installation is a server whose binary can be replaced.
type installation struct {
	*server
	program string
}

// eachRelease runs a test, in each mode, on a running server of each release in testdata/releases.
func eachRelease(t *testing.T, test func(*testing.T, installation)) {
	onlyBubblewrap(t, "no release has had a sandbox")
	needWorld(t)
	problem, err := exec.Command("../scripts/build-releases").CombinedOutput()
	testenv.Need(t, err == nil, "the releases from git's history, which scripts/build-releases builds: "+string(problem))
	eachMode(t, func(t *testing.T, m mode) {
		for commit := range strings.FieldsSeq(string(must(os.ReadFile("testdata/releases"))(t))) {
			t.Run(commit[:7], func(t *testing.T) {
				s := installation{newServer(t, m, "--spares", "1"), filepath.Join(m.folder(t), "sublet")}
				s.lacksClear = true
				s.prepare = func(c *exec.Cmd) {
					if c.Path == binary {
						c.Path = s.program
					}
					c.Args[slices.Index(c.Args, binary)] = s.program
				}
				s.install(t, filepath.Join("../.tools/releases", commit, "sublet"))
				s.start(t)
				test(t, s)
			})
		}
	})
}

// install replaces the binary as a package manager does, while its server may still run.
func (s installation) install(t *testing.T, program string) {
	t.Helper()
	// In another process, since a fork of this one could keep the file open for writing.
	check(t, exec.Command("install", program, s.program+".new").Run())
	check(t, os.Rename(s.program+".new", s.program))
}

func TestUpgradeOpensAllThatWasStored(t *testing.T) {
	eachRelease(t, func(t *testing.T, s installation) {
		stored := storeOneOfEach(t, s.server)
		backup := filepath.Join(s.mode.folder(t), "backup.tar.gz")
		equal(t, "backing up", finish(t, s.cli("backup", backup)).status, 0)
		s.install(t, binary)
		s.stop(t, syscall.SIGTERM)
		s.start(t)
		stored.verify(t)
		stored.verifyWhatFormat1LeavesOut(t)

		restored := newServer(t, s.mode, "--spares", "0")
		equal(t, "restoring", finish(t, restored.cli("restore", "--keep-tokens", backup)).status, 0)
		key := must(s.state.ReadLine("master.key"))(t)
		restored.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, "SUBLET_MASTER_KEY="+key) }
		restored.start(t)
		stored.server = stored.on(restored)
		stored.verify(t)

		revoking := newServer(t, s.mode, "--spares", "0")
		equal(t, "restoring by default", finish(t, revoking.cli("restore", backup)).status, 0)
		revoking.prepare = restored.prepare
		revoking.start(t)
		refused(t, errorOf(stored.on(revoking).Identity(t.Context())), api.Unauthenticated)
		equal(t, "the new default token", revoking.job(t, command("echo ok")).Output, "ok\n")
	})
}

func TestUpgradeTakesOverLiveWork(t *testing.T) {
	eachRelease(t, func(t *testing.T, old installation) {
		s, value, hidden := old.newProject(t, allGrants...), newValue(), newValue()
		site := newSite(t, "https", knowing(&hidden))
		s.allow(t, site.name)
		b := s.online(t, map[string]string{"S": s.secret(t, "a/b", value)["S"], "H": s.confined(t, "a/c", hidden, site.name)["S"], "PLAIN": "kept"})
		b.sh(t, "echo scratch >~/file")
		b.serveMirror(t, "127.0.0.1")
		_, link := b.link(t, 8000)
		counting := b.startWithStdin(t, "i=0; until [ -e stop ]; do echo $((i += 1)); sleep 0.002; done; read -r line; echo $line >read; exit 5")
		counting.await(t, "10\n")
		paused := s.rent(t, api.CreateSandboxRequest{})
		frozen := paused.startWithStdin(t, "cat")
		if paused.sandbox.Features.Pause {
			paused.pause(t)
		}
		s.limit(t, api.Limits{MaxJobs: new(1)})
		running := s.submit(t, inWorkspace("w", "echo before; until [ -e go ]; do sleep 0.02; done; echo after", nil))
		s.awaitJobOutput(t, running, "before")
		inClear := newValue()
		queued := s.submit(t, inWorkspace("w", "echo ${#E} >>runs; cat runs", map[string]string{"E": inClear}))

		old.install(t, binary)
		equal(t, "the old server, without its binary", b.sh(t, "echo ok"), "ok\n")
		old.crash(t)

		old.holdsNone(t, inClear)
		equal(t, "files, env and masks", b.sh(t, "cat ~/file; echo $PLAIN $S"), "scratch\nkept [masked:a/b]\n")
		equal(t, "the network and a placeholder", b.sh(t, `curl -sS -H "X-Key: $H" `+site.url), "known")
		refused(t, errorOf(b.tryCell(t, api.Cell{Language: api.Bash})), api.Unsupported, "older version")
		equal(t, "a link to a port", s.visit(t, link.Host, link.RequestURI()).StatusCode, 200)
		must(b.write(t, "file", "a\nb\n"))(t)
		edits := []api.Edit{{Old: "b", New: "c"}, {Old: "a", New: "d"}}
		refused(t, errorOf(b.EditFile(t.Context(), api.EditFileRequest{AtPath: b.at("file"), Edits: edits})),
			api.Unsupported)
		must(b.EditFile(t.Context(), api.EditFileRequest{AtPath: b.at("file"), Edits: edits[:1]}))(t)
		equal(t, "one edit, read by its line", must(b.readLines(t, 2, 2, 0))(t).Content, "c\n")
		must(b.write(t, "stop", ""))(t)
		must(counting.send(t, api.Input{Data: "stdin\n"}))(t)
		out := counting.wait(t)
		equal(t, "a process", []any{out.Outcome, b.sh(t, "cat read")}, []any{exited(5), "stdin\n"})
		var all strings.Builder
		must(s.CopyProcessOutput(t.Context(), counting.InProcess, &all, &all))(t)
		equal(t, "its output", all.String(), b.sh(t, fmt.Sprint("seq ", strings.Count(all.String(), "\n"))))
		if b.sandbox.Features.RootUser {
			fork := must(s.ForkSandbox(t.Context(), api.ForkRequest{InSandbox: b.InSandbox, Count: 1}))(t).Sandboxes[0]
			equal(t, "a fork", box{s, api.InSandbox{SandboxID: fork.SandboxID}, fork}.sh(t, "cat ~/file; echo $PLAIN"), "scratch\nkept\n")
		}
		if paused.sandbox.Features.Pause {
			paused.resume(t)
		}
		must(frozen.send(t, api.Input{Data: "thawed\n"}))(t)
		frozen.await(t, "thawed")

		// The old job's guest must take a mask that is new to its workspace.
		s.rent(t, api.CreateSandboxRequest{Workspace: "w", Env: s.secret(t, "a/d", newValue())}).sh(t, "touch go")
		equal(t, "the running job", s.poll(t, running, 60).Output, "before\nafter\n")
		equal(t, "the queued job", s.poll(t, queued, 60).Output, "32\n")

		equal(t, "stopping", finish(t, old.cli("stop", "--all")).status, 0)
		equal(t, "folders, processes and loop devices at the end", old.folders()+len(old.processes())+old.loopDevices(), 0)
	})
}

// tree describes each entry of the state folder, but for the index of SQLite's journal, which any reader rebuilds.
func (s *server) tree(t *testing.T) map[string]string {
	entries := map[string]string{}
	check(t, filepath.WalkDir(string(s.state), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || strings.HasSuffix(path, "-shm") {
			return nil //nolint:nilerr // what an ordinary user cannot read is a sandbox's
		}
		info, err := entry.Info()
		if err == nil {
			entries[path] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return entries
}

// markGuestsIncompatible notes for each guest a protocol that no server speaks.
func (s *server) markGuestsIncompatible(t *testing.T) (undo func()) {
	t.Helper()
	folders := must(filepath.Glob(s.state.Path("sandboxes/*")))(t)
	for _, folder := range folders {
		// Format 1 has no state.json, and keeps the runtime's part in a file of its own.
		state := fmt.Sprintf(`{"protocol": 1000000, "runtime": %s}`, must(os.ReadFile(folder+"/cgroup.json"))(t))
		check(t, os.WriteFile(folder+"/state.json", []byte(state), 0o644))
	}
	return func() {
		for _, folder := range folders {
			check(t, os.Remove(folder+"/state.json"))
		}
	}
}

func TestServerThatCannotTakeOverRefusesBeforeItChangesAnything(t *testing.T) {
	eachRelease(t, func(t *testing.T, s installation) {
		b, job := s.rent(t, api.CreateSandboxRequest{}), s.submit(t, command("echo up; sleep 600"))
		p := b.startWithStdin(t, "cat")
		s.awaitJobOutput(t, job, "up")
		release := s.program + ".release"
		check(t, os.Link(s.program, release))
		s.stop(t, syscall.SIGKILL)
		eventually(t, "the spares have gone", func() bool { return len(s.guests()) == 2 })
		unmark := s.markGuestsIncompatible(t)

		s.install(t, binary)
		before := s.tree(t)
		for _, args := range [][]string{{"serve"}, {"run", "--", "true"}} {
			refusal := finish(t, s.cli(args...))
			equal(t, "it has failed", refusal.status != 0, true)
			contains(t, refusal.stderr, b.SandboxID, job.JobID, "sublet stop --all")
			if args[0] == "serve" {
				equal(t, "the state folder", s.tree(t), before)
			}
		}

		unmark()
		s.install(t, release)
		s.start(t)
		must(p.send(t, api.Input{Data: "still here"}))(t)
		p.await(t, "still here")
		s.stop(t, syscall.SIGTERM)

		s.markGuestsIncompatible(t)
		s.install(t, binary)
		equal(t, "ending them", finish(t, s.cli("stop", "--all")).status, 0)
		equal(t, "processes", len(s.processes()), 0)
		s.start(t)
		equal(t, "the job", s.poll(t, job, 0).Status, api.StatusFailed)
	})
}
