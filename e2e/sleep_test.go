package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func (b box) putOnDisk(t *testing.T) api.Sandbox {
	t.Helper()
	return must(b.PauseSandboxWith(t.Context(), api.PauseSandboxRequest{InSandbox: b.InSandbox, Keep: api.KeepFiles}))(t)
}

// peek returns the sandbox as a list has it, which renews no lease.
func (b box) peek(t *testing.T) api.Sandbox {
	t.Helper()
	at := api.InProjectSandbox{InProject: b.project, InSandbox: b.InSandbox}
	return must(b.InspectSandbox(t.Context(), at))(t).Sandbox
}

func (b box) awaitKept(t *testing.T, keep api.Keep) {
	t.Helper()
	eventually(t, "its pause keeps "+string(keep), func() bool { return b.peek(t).Keep == keep })
}

// reboot ends the server and all its sandboxes at once, and starts the server again.
func (s *server) reboot(t *testing.T) {
	t.Helper()
	s.stop(t, syscall.SIGKILL)
	s.killGuests(t)
	s.start(t)
}

// killGuests does not wait for the frozen processes of cgroup v1, which must run in order to die.
func (s *server) killGuests(t *testing.T) {
	t.Helper()
	for _, pid := range s.guests() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // a spare may be gone already
		eventually(t, "the guest is dead", func() bool {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			return err != nil || strings.Contains(string(status), "zombie")
		})
	}
}

// furnish changes files of every kind, and returns a command that lists them.
func (b box) furnish(t *testing.T) (list string) {
	t.Helper()
	b.sh(t, `mkdir -p a/b; echo text >a/b/file; ln a/b/file twin; ln -s nowhere dangling; truncate -s 64M sparse
		echo home >~/note; echo tmp >/tmp/note; chmod 750 . a`)
	list = `find . ~ /tmp -printf '%p %y %m %U %l\n' | sort; cat twin ~/note /tmp/note; stat -c '%h %s %b' twin sparse`
	if b.sandbox.Features.WritableSystem {
		b.sh(t, "sudo sh -c 'rm /usr/bin/tac; mv /usr/sbin /usr/moved; echo new >/etc/new'")
		list += "; cat /etc/new; ls /usr/moved | wc -l; ls /usr/bin/tac /usr/sbin 2>&1 || true"
	}
	return list
}

const pausesKeepProcesses = "a sandbox on disk keeps its processes, as the tests of memory snapshots show"

func TestWorkHoldsARenewingLease(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		const length = 3 * time.Second
		s := startServer(t, m, "--spares", "0")
		rent := func(renew bool, cmd string) box {
			b := s.rent(t, api.CreateSandboxRequest{Renew: &renew})
			b.start(t, cmd)
			must(b.extend(t, int(length.Seconds())))(t)
			return b
		}
		const prints, computes = "while [ ! -e stop ]; do echo; sleep 0.3; done", "while [ ! -e stop ]; do :; done"
		working := []box{rent(true, prints), rent(true, computes)}
		resting := []box{rent(true, "sleep 600"), rent(false, prints)}
		time.Sleep(length + time.Second)
		s.stop(t, syscall.SIGKILL)
		time.Sleep(length + time.Second)
		s.start(t)
		for _, b := range resting {
			equal(t, "the end of one that is idle or does not renew", b.peek(t).EndReason, api.EndTimeout)
		}
		for _, b := range working {
			b.sh(t, "touch stop")
		}
		for _, b := range working {
			eventually(t, "it ends after its work", func() bool { return b.peek(t).EndReason == api.EndTimeout })
		}
	})
}

func TestPauseThatKeepsFilesFreesTheSlotAndLosesOnlyProcesses(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0", "--max-sandboxes", "1")
		env := s.secret(t, "service/key", "a-dummy-value")
		env["PLAIN"] = "kept"
		for _, resources := range []api.Resources{{}, {DiskMB: 64}} { // under root, the second has a volume
			b := s.rent(t, api.CreateSandboxRequest{Env: env, Resources: resources})
			list := b.furnish(t) + `; echo $PLAIN $S`
			want, p := b.sh(t, list), b.start(t, "echo up; sleep 600")
			p.await(t, "up")
			b.sh(t, "tail -f /dev/null >/dev/null 2>&1 & until pgrep -x tail; do sleep .01; done")

			paused := b.putOnDisk(t)
			equal(t, "the pause", []any{paused.State, paused.Keep}, []any{api.StatePaused, api.KeepFiles})
			equal(t, "a repeat", b.putOnDisk(t).TimeoutAt, paused.TimeoutAt)
			eventually(t, "no process is left", func() bool { return s.processes() == nil })
			out := p.wait(t)
			equal(t, "its process", []any{out.Reason, textOf(out)}, []any{api.ReasonLost, "up\n"})
			refused(t, errorOf(b.try(t, script("true"))), api.Conflict, "rent_resume_sandbox")

			other := s.from(t, b.snapshot(t))
			equal(t, "a snapshot of it", other.sh(t, "cat twin; echo $PLAIN"), "text\nkept\n")
			request := api.ResumeSandboxRequest{InSandbox: b.InSandbox}
			refused(t, errorOf(s.ResumeSandbox(t.Context(), request)), api.QuotaExceeded, "--max-sandboxes")
			must(s.TerminateSandbox(t.Context(), other.InSandbox))(t)

			s.crash(t)
			contains(t, b.resume(t).Note, p.ProcessID, "sleep 600", `"tail" in the background`)
			result := b.exec(t, list)
			equal(t, "its files and env, and what it is told again", []string{result.Stdout, result.Note}, []string{want, ""})
			b.putOnDisk(t)
			must(s.TerminateSandbox(t.Context(), b.InSandbox))(t)
			eventually(t, "its folder is gone", func() bool { return s.folders()+s.loopDevices() == 0 })
		}
	})
}

func TestSandboxesThatLastSurviveAReboot(t *testing.T) {
	onlyBubblewrap(t, pausesKeepProcesses)
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		env := map[string]string{"PLAIN": "kept"}
		plain := s.rent(t, api.CreateSandboxRequest{})
		lasting := []box{s.rent(t, api.CreateSandboxRequest{Name: "running", Env: env, Workspace: "kept"})}
		for _, resources := range []api.Resources{{}, {DiskMB: 64}} {
			lasting = append(lasting, s.rent(t, api.CreateSandboxRequest{Env: env, Resources: resources}))
		}
		var lists, wants []string
		var running []proc
		for i, b := range lasting {
			lists = append(lists, b.furnish(t)+"; echo $PLAIN")
			wants = append(wants, b.sh(t, lists[i]))
			running = append(running, b.start(t, "sleep 600"))
			if i > 0 && b.sandbox.Features.Pause {
				b.pause(t)
			} else if i > 0 {
				b.putOnDisk(t)
			}
		}
		s.reboot(t)
		s.crash(t)
		equal(t, "a plain one", plain.get(t).EndReason, api.EndLost)
		refused(t, s.deleteWorkspace(t, "kept"), api.Conflict, "paused")
		for i, b := range lasting {
			got := b.get(t)
			equal(t, "one that lasts", []any{got.State, got.Keep}, []any{api.StatePaused, api.KeepFiles})
			equal(t, "its process", running[i].wait(t).Reason, api.ReasonLost)
			contains(t, b.resume(t).Note, running[i].ProcessID)
			equal(t, "its files", b.sh(t, lists[i]), wants[i])
		}
		lacks(t, s.log(), "level=ERROR")
	})
}

func TestNamedSandboxSleepsAndWakes(t *testing.T) {
	onlyBubblewrap(t, pausesKeepProcesses)
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0", "--keep-memory", "3s", "--keep-paused", "1s")
		ids := make([]string, 4)
		inParallel(t, len(ids), func(i int) error {
			created, err := s.CreateSandbox(t.Context(), api.CreateSandboxRequest{Name: "my_db"})
			ids[i] = created.SandboxID
			return err
		})
		equal(t, "what calls at once have got", ids, []string{ids[0], ids[0], ids[0], ids[0]})
		b := box{server: s, InSandbox: api.InSandbox{SandboxID: "my_db"}}
		p := b.start(t, "echo kept >file; sleep 600")
		web := s.rent(t, api.CreateSandboxRequest{Name: "web"})
		web.serveMirror(t, "127.0.0.1")
		_, link := web.link(t, 8000)
		must(web.extend(t, 1))(t)
		must(b.extend(t, 1))(t)

		b.awaitKept(t, api.KeepMemory)
		equal(t, "woken from memory", b.sh(t, "pgrep -c sleep"), "1\n")
		b.awaitKept(t, api.KeepFiles)
		equal(t, "one with a port open", web.peek(t).Keep, api.KeepMemory)
		contains(t, s.visit(t, link.Host, "/?"+link.RawQuery).body, "GET /")
		result := b.exec(t, "cat file")
		equal(t, "woken from disk", result.Stdout, "kept\n")
		contains(t, result.Note, p.ProcessID, "did not survive")
		equal(t, "the trail has its id", len(s.events(t, api.EventFilter{SandboxID: ids[0], Kind: api.KindSandboxResume})), 2)

		contains(t, finish(t, s.cli("stop", "--all")).stdout, "Stopped")
		<-s.exited
		s.start(t)
		equal(t, "after a stop of all work", b.sh(t, "cat file"), "kept\n")
		for range 2 {
			equal(t, "terminated", must(s.TerminateSandbox(t.Context(), b.InSandbox))(t).SandboxID, ids[0])
		}
		again := s.rent(t, api.CreateSandboxRequest{Name: "my_db"})
		equal(t, "a new one of that name", again.SandboxID != ids[0] && b.sh(t, "ls") == "", true)
		refused(t, errorOf(s.newProject(t, allGrants...).GetSandbox(t.Context(), b.InSandbox)), api.NotFound)
		for _, name := range []string{ids[0], "a/b", "-x"} {
			refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{Name: name})), api.InvalidArgument, "name")
		}
	})
}

func TestPauseThatWasAskedForKeepsItsMemory(t *testing.T) {
	onlyBubblewrap(t, pausesKeepProcesses)
	eachPausing(t, func(t *testing.T, s *server) {
		asked := s.rent(t, api.CreateSandboxRequest{Name: "asked", TimeoutS: 1})
		asked.pause(t)
		automatic := s.rent(t, api.CreateSandboxRequest{Name: "automatic", TimeoutS: 1, AutoPause: true})
		s.rent(t, api.CreateSandboxRequest{Name: "idle", TimeoutS: 2}).awaitKept(t, api.KeepFiles)
		equal(t, "what they keep", []api.Keep{asked.peek(t).Keep, automatic.peek(t).Keep}, []api.Keep{"memory", "memory"})
	}, "--keep-memory", "1s")
}

func TestPausedSandboxWhoseGuestIsKilledKeepsItsFiles(t *testing.T) {
	onlyBubblewrap(t, pausesKeepProcesses)
	eachPausing(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		p := b.start(t, "echo kept >file; echo up; sleep 600")
		p.await(t, "up")
		b.pause(t)
		s.killGuests(t)
		told := b.resume(t).Note
		contains(t, told, "did not survive")
		eventually(t, "its process is named", func() bool {
			told += b.exec(t, "true").Note
			return strings.Contains(told, p.ProcessID)
		})
		equal(t, "its file, and its process", []any{b.sh(t, "cat file"), p.wait(t).Reason}, []any{"kept\n", api.ReasonLost})
	})
}

func TestSandboxesOfTheMCPCommandSleepAndGiveWay(t *testing.T) {
	onlyBubblewrap(t, pausesKeepProcesses)
	t.Parallel()
	s := startServer(t, ownMode(), "--max-sandboxes", "1", "--keep-paused", "8s")
	d := newDesk(t, s)
	call, leave := d.startAgent(t)
	defer leave()
	create := func(arguments map[string]any) box {
		reply := decode[struct{ Result toolResult }](t, call("rent_create_sandbox", arguments))
		created := decode[api.Sandbox](t, string(reply.Result.Structured))
		return box{s, api.InSandbox{SandboxID: created.SandboxID}, created}
	}
	first := create(map[string]any{"timeout_s": 1})
	p := first.start(t, "echo kept >~/note; sleep 600")
	first.awaitKept(t, api.KeepMemory)

	plain := create(map[string]any{"timeout_s": 1, "renew": false})
	equal(t, "the sleeper has given up its slot", first.peek(t).Keep, api.KeepFiles)
	eventually(t, "a plain lease ends", func() bool { return plain.get(t).EndReason == api.EndTimeout })
	must(s.TerminateSandbox(t.Context(), plain.InSandbox))(t)
	contains(t, call("rent_exec", map[string]any{"sandbox_id": first.SandboxID, "cmd": "cat ~/note"}), `kept\n`, p.ProcessID)
	eventually(t, "it goes in the end", func() bool { return first.peek(t).EndReason == api.EndTimeout })
}

func TestKeptSandboxesCountTowardTheProjectsDisk(t *testing.T) {
	s := oneProject(t, allGrants...)
	s.limit(t, api.Limits{MaxSnapshotMB: new(5)})
	named, plain := s.rent(t, api.CreateSandboxRequest{Name: "big"}), s.rent(t, api.CreateSandboxRequest{})
	named.sh(t, "head -c 6M /dev/zero >big")
	named.putOnDisk(t)
	equal(t, "the MiB in use", must(s.Overview(t.Context(), s.project))(t).Limits.SnapshotBytes>>20, 6)
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{Name: "more"})), api.QuotaExceeded, "--max-snapshot-mb")
	request := api.PauseSandboxRequest{InSandbox: plain.InSandbox, Keep: api.KeepFiles}
	refused(t, errorOf(s.PauseSandboxWith(t.Context(), request)), api.QuotaExceeded)
	must(s.TerminateSandbox(t.Context(), plain.InSandbox))(t)
	refused(t, errorOf(s.admin(t).DeleteProject(t.Context(), api.DeleteProjectRequest{InProject: s.project})), api.Conflict)
	named.sh(t, "rm big")
	named.putOnDisk(t)
	s.rent(t, api.CreateSandboxRequest{Name: "more"})
}

func TestWokenSandboxKeepsItsMasksAndPlaceholders(t *testing.T) {
	needWorld(t)
	eachProject(t, func(t *testing.T, s *server) {
		value, gone := newValue(), newValue()
		site := newSite(t, "https", knowing(&value))
		s.allow(t, site.name)
		env := s.confined(t, "api/key", value, site.name)
		env["GONE"] = s.secret(t, "old/key", gone)["S"]
		b := s.online(t, env)
		b.sh(t, "echo $S >placeholder; echo $GONE >old")
		must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: "echo $S >once", Env: s.secret(t, "one/call", newValue())}}))(t)
		b.putOnDisk(t)
		must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("old/key")))(t)

		contains(t, b.resume(t).Note, `"GONE" is not set`)
		got := b.sh(t, `cat old once; echo ${GONE-unset}; curl -sS -H "X-Key: $(cat placeholder)" `+site.url)
		equal(t, "what it prints", got, "[masked:old/key]\n[masked:one/call]\nunset\nknown")
	})
}

func TestWakeFollowsNoLinkThatTheSandboxHasLeft(t *testing.T) {
	testenv.NeedRoot(t) // only its overlays can rename a folder on the way to a mount
	s := oneProject(t, allGrants...)
	outside := s.mode.folder(t)
	b := s.rent(t, api.CreateSandboxRequest{Mounts: []api.Mount{{Workspace: "data", Path: "/tmp/way/data"}}})
	b.sh(t, fmt.Sprintf("mv /tmp/way /tmp/moved; ln -s %s /tmp/way", outside))
	before := filesOf(t, outside)
	b.putOnDisk(t)
	refused(t, errorOf(s.ResumeSandbox(t.Context(), api.ResumeSandboxRequest{InSandbox: b.InSandbox})), api.InvalidArgument, "a link")
	equal(t, "the folder outside", filesOf(t, outside), before)
	equal(t, "its files", s.from(t, b.snapshot(t)).sh(t, "ls /tmp"), "moved\nway\n")
}

func TestSleepingSandboxGetsTheIDsOfItsNewServer(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	s := startServer(t, asRoot, "--spares", "0")
	var boxes []box
	var lists, wants []string
	for i, resources := range []api.Resources{{}, {DiskMB: 64}} {
		boxes = append(boxes, s.rent(t, api.CreateSandboxRequest{Name: fmt.Sprint("box", i), Resources: resources}))
		lists = append(lists, boxes[i].furnish(t))
		wants = append(wants, boxes[i].sh(t, lists[i]))
		boxes[i].putOnDisk(t)
	}
	s.flags = append(s.flags, "--first-host-id", fmt.Sprint(0x7100_0000))
	s.crash(t)
	for i, b := range boxes {
		equal(t, "its files", b.sh(t, lists[i]), wants[i])
	}
}

func TestCallThatAPauseCutsShortSaysThatTheSandboxLivesOn(t *testing.T) {
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	results := make(chan api.ExecResult)
	go func() {
		result, _ := b.try(t, script("touch began; sleep 600"))
		results <- result
	}()
	eventually(t, "it runs", func() bool { return errorOf(b.read(t, "began")) == nil })
	b.putOnDisk(t)
	result := <-results
	equal(t, "its end", result.Reason, api.ReasonLost)
	contains(t, result.Note, "lives on")
}

func TestSandboxesThatLastWaitForTheirNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	home, door := f.add(t, "home"), f.add(t, "door", slices.Concat(noRoom, impatient)...)
	b := door.rent(t, api.CreateSandboxRequest{Name: "kept", Env: map[string]string{"PLAIN": "env"}})
	b.SandboxID = "kept"
	p := b.start(t, "echo file >file; echo up; sleep 600")
	p.await(t, "up")
	equal(t, "by its name", door.rent(t, api.CreateSandboxRequest{Name: "kept"}).SandboxID, b.sandbox.SandboxID)

	home.stop(t, syscall.SIGKILL)
	door.awaitState(t, home, api.NodeDown)
	equal(t, "while its node is down", b.get(t).Keep, api.KeepFiles)
	refused(t, errorOf(b.try(t, script("true"))), api.Unavailable, "home")
	refused(t, errorOf(door.TerminateSandbox(t.Context(), b.InSandbox)), api.Unavailable, "home")
	home.start(t)
	door.awaitState(t, home, api.NodeUp)
	var result api.ExecResult
	eventually(t, "the node is reached again", func() bool {
		var err error
		result, err = b.try(t, script("cat file; echo $PLAIN; pgrep -c sleep"))
		return err == nil
	})
	equal(t, "afterwards", result.Stdout, "file\nenv\n0\n")
	contains(t, result.Note, "went down")

	home.stop(t, syscall.SIGKILL)
	door.awaitState(t, home, api.NodeDown)
	equal(t, "giving the node up", finish(t, door.cli("node", "rm", "home", "--yes")).status, 0)
	equal(t, "its sandbox", b.get(t).EndReason, api.EndLost)
	home.killSandboxes(t)
}
