package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// inGVisor rents a sandbox whose memory can be saved.
func (s *server) inGVisor(t *testing.T, r api.CreateSandboxRequest) box {
	t.Helper()
	r.Isolation = api.IsolationGVisor
	return s.rent(t, r)
}

// eachGVisorProject runs a test, in parallel, in a new project on each mode's shared server that has gVisor.
func eachGVisorProject(t *testing.T, test func(*testing.T, *server)) {
	eachGVisorMode(t, func(t *testing.T, m mode) { test(t, sharedGVisorServer(t, m).newProject(t, allGrants...)) })
}

func (b box) snapshotWithMemory(t *testing.T) string {
	t.Helper()
	taken := must(b.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: b.InSandbox, Memory: true}))(t)
	equal(t, "the snapshot has memory", taken.Memory, true)
	return taken.SnapshotID
}

func (b box) forksWithMemory(t *testing.T, count int) (boxes []box) {
	t.Helper()
	forks := must(b.ForkSandbox(t.Context(), api.ForkRequest{InSandbox: b.InSandbox, Count: count, Memory: true}))(t)
	equal(t, "the errors", forks.Errors, []api.Error{})
	for _, fork := range forks.Sandboxes {
		at := api.InSandbox{SandboxID: fork.SandboxID}
		t.Cleanup(func() { _, _ = b.TerminateSandbox(context.Background(), at) }) // its server may be down
		boxes = append(boxes, box{b.server, at, fork})
	}
	return boxes
}

func (b box) forkWithMemory(t *testing.T) box {
	t.Helper()
	fork := b.forksWithMemory(t, 1)[0]
	equal(t, "the fork's note", fork.sandbox.Note, "")
	return fork
}

func (b box) processList(t *testing.T) []api.Process {
	t.Helper()
	return must(b.ListProcesses(t.Context(), api.ListProcessesRequest{InSandbox: b.InSandbox}))(t).Data
}

// theOne returns the one process that runs a command.
func (b box) theOne(t *testing.T, cmd string) proc {
	t.Helper()
	found := slices.DeleteFunc(b.processList(t), func(p api.Process) bool { return !p.Running || p.Cmd != cmd })
	if len(found) != 1 {
		t.Fatalf("%d processes run %q: %+v\n%s", len(found), cmd, b.processList(t), b.sandbox.Note)
	}
	return b.process(found[0].ProcessID)
}

// adder keeps a sum in its memory. It adds each line of its input, and writes the sum to its output and to a file that it keeps open.
const adder = `exec 3>sums; sum=0; while read -r n; do echo $((sum += n)) >&3; echo "sum $sum."; done`

func (p proc) add(t *testing.T, n, want int) {
	t.Helper()
	p.typeAndAwait(t, fmt.Sprintln(n), fmt.Sprintf(`sum %d\.`, want))
}

// visitCounter is a server that says how many requests it has had.
const visitCounter = `python3 -uc '
import http.server, itertools
visits = itertools.count(1)
class Counter(http.server.BaseHTTPRequestHandler):
    def do_GET(self): self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n%d" % next(visits))
server = http.server.HTTPServer(("127.0.0.1", 8000), Counter)
print("listening"); server.serve_forever()'`

const shell = "bash --norc"

// setGoing gives a sandbox one of each thing that lives in memory alone.
func (b box) setGoing(t *testing.T) {
	t.Helper()
	testenv.NeedPrograms(t, "python3")
	b.startWithStdin(t, adder).add(t, 5, 5)
	b.start(t, visitCounter).await(t, "listening")
	b.terminal(t, shell).typeAndAwait(t, "kept=shell; echo $((6*7))\n", "42")
	b.py(t, "kept = 'cell'")
	b.sh(t, "echo shared >/dev/shm/kept; mkfifo pipe; setsid sh -c 'exec cat pipe >piped' >/dev/null 2>&1 &")
}

// goesOn checks what setGoing has left, and changes it.
func (b box) goesOn(t *testing.T) {
	t.Helper()
	p := b.theOne(t, adder)
	p.add(t, 2, 7)
	equal(t, "its log", textOf(p.output(t, api.OutputQuery{})), "sum 5.\nsum 7.\n")
	equal(t, "its open file", b.sh(t, "cat sums"), "5\n7\n")
	_, link := b.link(t, 8000)
	equal(t, "the server", b.visit(t, link.Host, link.RequestURI(), "Authorization", "Bearer "+b.Token).body, "1")
	b.theOne(t, shell).typeAndAwait(t, "echo $kept-$(stty size | tr ' ' x)\n", "shell-24x80")
	equal(t, "the variable", b.py(t, "kept"), "cell")
	equal(t, "shared memory and a daemon", b.sh(t, "cat /dev/shm/kept; timeout 60 sh -c 'echo hi >pipe; until [ -s piped ]; do sleep .01; done'"), "shared\n")
	must(p.send(t, api.Input{Close: true}))(t)
	equal(t, "its end", p.wait(t).Outcome, exited(0))
}

func TestForksWithMemoryGoOnEachByItself(t *testing.T) {
	eachGVisorProject(t, func(t *testing.T, s *server) {
		b := s.inGVisor(t, api.CreateSandboxRequest{})
		b.setGoing(t)
		waiting := make(chan api.ExecResult)
		go func() {
			waiter := api.Command{Cmd: "mkfifo go; touch began; cat go"}
			result, _ := b.try(t, api.ExecRequest{Command: waiter, TimeoutS: 600}) // the result says
			waiting <- result
		}()
		b.sh(t, "until [ -e began ]; do sleep .01; done")

		forks := b.forksWithMemory(t, 2)
		ids := map[string]bool{}
		for _, each := range append(forks, forks[0].forkWithMemory(t), b) {
			ids[each.theOne(t, adder).ProcessID] = true
			each.goesOn(t)
			each.sh(t, "echo done >go")
		}
		equal(t, "ids of the one process", len(ids), 4)
		equal(t, "a call that was under way", (<-waiting).Stdout, "done\n")
		refused(t, errorOf(forks[0].process(b.theOne(t, shell).ProcessID).kill(t, "")), api.NotFound, "process")
		equal(t, "with no memory", b.fork(t).processList(t), []api.Process{})
	})
}

func TestMemorySnapshotStartsSandboxesAndIsRolledBackTo(t *testing.T) {
	eachGVisorProject(t, func(t *testing.T, s *server) {
		kinds := map[string]api.CreateSandboxRequest{
			"scratch": {}, "volume": {Resources: api.Resources{DiskMB: 64}}, "workspace": {Workspace: "kept"},
		}
		for name, request := range kinds {
			t.Run(name, func(t *testing.T) {
				b := s.inGVisor(t, request)
				list := "(" + b.furnish(t) + ") 2>&1 | sed /^.tmp.sublet/d"
				b.setGoing(t)
				files, snapshot := b.sh(t, list), b.snapshotWithMemory(t)
				b.goesOn(t)
				b.py(t, "kept = 'later'")
				later, server := b.start(t, "sleep 600"), b.theOne(t, visitCounter)

				copied := s.from(t, snapshot)
				equal(t, "the copy's files", copied.sh(t, list), files)
				copied.goesOn(t)
				for range 2 {
					note := must(b.tryRollback(t, snapshot))(t).Note
					contains(t, note, "processes go on")
					lacks(t, note, "Start again")
					equal(t, "the first of that process", must(server.kill(t, ""))(t).Reason, api.ReasonLost)
					equal(t, "the files", b.sh(t, list), files)
					b.goesOn(t)
				}
				equal(t, "a later process", later.wait(t).Reason, api.ReasonLost)
			})
		}
	})
}

func TestForkWithMemoryOfADraftKeepsItsOpenFiles(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		d := newDesk(t, startGVisorServer(t, m, "--spares", "0"))
		d.host(t, "echo 0 >sums")
		d.work(t, "one", "true")
		b := d.inGVisor(t, api.CreateSandboxRequest{Workspace: "one"})
		b.startWithStdin(t, adder).add(t, 5, 5)
		for n, each := range []box{b.forkWithMemory(t), b} {
			each.theOne(t, adder).add(t, n, 5+n)
			equal(t, "the file", each.sh(t, "cat sums"), fmt.Sprintf("5\n%d\n", 5+n))
		}
		equal(t, "the folder", d.host(t, "cat sums"), "0\n")
	})
}

func TestCopyKeepsDeletedFilesAndGetsItsOwnLimits(t *testing.T) {
	eachGVisorProject(t, func(t *testing.T, s *server) {
		const reader = `echo gone >file; exec 3<file; cp /usr/bin/cat .; rm file; (sleep .2; rm cat; echo ready) & ./cat; cat <&3`
		larger := s.rent(t, api.CreateSandboxRequest{}).sandbox.MemoryMB + 100
		b := s.inGVisor(t, api.CreateSandboxRequest{Resources: api.Resources{MemoryMB: larger}})
		b.startWithStdin(t, reader).await(t, "ready")
		b.sh(t, "head -c 33M /dev/urandom >/dev/shm/kept")
		snapshot := b.snapshotWithMemory(t)
		tiny := api.CreateSandboxRequest{SnapshotID: snapshot, Resources: api.Resources{MemoryMB: 32}}
		refused(t, errorOf(s.CreateSandbox(t.Context(), tiny)), api.Conflict, "memory_mb is 32")
		smaller := api.Resources{MemoryMB: 128}
		if slices.Contains(b.sandbox.Enforced, api.LimitCPU) {
			smaller.CPUCount = 1
		}
		for _, asked := range []api.Resources{{}, smaller} {
			copied := s.rent(t, api.CreateSandboxRequest{SnapshotID: snapshot, Resources: asked})
			equal(t, "its memory", copied.sandbox.MemoryMB, cmp.Or(asked.MemoryMB, larger))
			p := copied.theOne(t, reader)
			must(p.send(t, api.Input{Data: "still\n", Close: true}))(t)
			equal(t, "the output", textOf(p.wait(t)), "ready\nstill\ngone\n")
			filler := copied.exec(t, `python3 -c 'x = b"x" * (200 << 20); print(len(x))'`)
			equal(t, "200 MiB fit", strings.TrimSpace(filler.Stdout) != "", asked.MemoryMB == 0)
		}
	})
}

func TestMemoryImageGoesWithItsLastUser(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := startGVisorServer(t, m, "--spares", "0")
		b := s.inGVisor(t, api.CreateSandboxRequest{})
		b.startWithStdin(t, adder).add(t, 5, 5)
		snapshot := b.snapshotWithMemory(t)
		copied, fork := s.from(t, snapshot), b.forkWithMemory(t)
		s.awaitImages(t, 1)
		check(t, s.deleteSnapshot(t, snapshot))
		s.awaitImages(t, 0)
		for _, each := range []box{b, copied, fork} {
			each.theOne(t, adder).add(t, 1, 6)
			each.pause(t)
		}
		s.awaitImages(t, 3)
		b.resume(t)
		copied.putOnDisk(t)
		must(s.TerminateSandbox(t.Context(), fork.InSandbox))(t)
		s.awaitImages(t, 0)
	})
}

func TestE2BPausesAndCopiesWithMemory(t *testing.T) {
	t.Parallel()
	driveE2B(t, sharedGVisorServer(t, ownMode()).newProject(t, allGrants...), "gvisor/memory")
}

func TestSandboxThatStartsProgramsAllTheTimeSurvivesItsSnapshots(t *testing.T) {
	t.Parallel()
	b := sharedGVisorServer(t, ownMode()).newProject(t, allGrants...).inGVisor(t, api.CreateSandboxRequest{})
	p := b.start(t, `echo 'exec sh again' >again; for n in 1 2 3; do sh again & done; echo up; wait -n`)
	p.await(t, "up")
	for range 25 {
		b.snapshot(t)
	}
	equal(t, "all still run", p.output(t, api.OutputQuery{}).Running, true)
}
