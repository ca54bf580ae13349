package e2e

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A liveCell is one that has printed, and may still run.
type liveCell struct {
	proc
	hangUp context.CancelFunc
	ended  chan api.Execution
}

// begin starts a cell, and returns once it has printed.
func (b box) begin(t *testing.T, cell api.Cell) liveCell {
	t.Helper()
	ctx, hangUp := context.WithCancel(t.Context())
	printed, ended := make(chan string, 1), make(chan api.Execution, 1)
	go func() {
		defer close(printed)
		end, _ := b.StreamCode(ctx, api.StreamCodeRequest{InSandbox: b.InSandbox, Cell: cell}, func(out api.Output) error {
			select {
			case printed <- out.ProcessID:
			default:
			}
			return nil
		}, func(api.Result) error { return nil })
		ended <- end
	}()
	id := <-printed
	if id == "" {
		t.Fatalf("the cell has ended without a word: %+v", <-ended)
	}
	return liveCell{b.process(id), hangUp, ended}
}

// outcome returns what a cell has given, once it has ended.
func (c liveCell) outcome(t *testing.T) api.Execution {
	t.Helper()
	c.wait(t)
	return must(c.GetCell(t.Context(), api.GetCellRequest{InProcess: c.InProcess}))(t)
}

func TestInterruptStopsACellAndKeepsItsVariables(t *testing.T) {
	testenv.NeedPrograms(t, "python3", "node", "pgrep")
	eachBox(t, func(t *testing.T, b box) {
		const spawn = "const { execSync, spawn } = require('child_process'); "
		for language, cells := range map[api.Language][]string{
			api.Python: {
				"import asyncio, os, subprocess, time; x = 1; subprocess.Popen(['sleep', '700']);",
				"print('up')\nwhile True: pass",
				"print('up'); time.sleep(600); x = 2",
				"print('up')\nwhile True: display(1)",
				"for i in range(600): os.system('echo up; sleep 601')",
				"print('up'); await asyncio.sleep(600); x = 2",
				"!(setsid sleep 601 &); trap '' INT; echo up; sleep 601",
				"print(x)",
			},
			api.JavaScript: {
				spawn + "let x = 1; spawn('sleep', ['700']); undefined",
				"console.log('up'); for (;;);",
				"await 0; console.log('up'); for (;;);",
				"console.log('up'); for (;;) display(1)",
				"console.log('up'); for (;;) await 0",
				"await new Promise(() => require('fs').stat('.', () => { console.log('up'); for (;;); }))",
				"console.log('up'); for (;;) { await new Promise((go) => setTimeout(go, 1)); x = 2; x = 1; console.log() }",
				"console.log('up'); for (;;) { await new Promise(setImmediate); globalThis.spun = true }",
				"execSync('echo up; sleep 601', { stdio: 'inherit' }); x = 2",
				"globalThis.spun = false; await new Promise((go) => setTimeout(go, 20)); console.log(x + spun)",
			},
			api.Bash: {
				"x=1; IFS=$'\\n'; sleep 700 &",
				"echo up; while :; do :; done",
				"f() { while :; do sleep 601 | { echo up; cat; }; x=2; done; }; f; x=2",
				"sleep 601 & echo up; wait; x=2",
				"echo $x",
			},
		} {
			b.value(t, language, cells[0])
			for _, code := range cells[1 : len(cells)-1] {
				running := b.begin(t, api.Cell{Language: language, Code: code, TimeoutS: 600})
				equal(t, code, must(running.kill(t, ""))(t).Reason, api.ReasonKilled)
				failure(t, <-running.ended, api.CellInterrupted)
				equal(t, "after "+code, b.value(t, language, cells[len(cells)-1]), "1\n")
			}
		}
		equal(t, "what lives on", b.sh(t, "pgrep -ax -r R,S sleep | cut -d' ' -f3"), "700\n700\n700\n")
	})
}

func TestNodeStillPrintsAfterAnInterruptInAWrite(t *testing.T) {
	b := oneCodeBox(t)
	for range 12 { // more than the listeners that a stream may have before Node.js warns of a leak
		const flood = "for (const line = 'x'.repeat(1e5); ; ) { console.log(line); console.error(line) }"
		running := b.begin(t, api.Cell{Language: api.JavaScript, Code: flood, TimeoutS: 600})
		must(running.kill(t, ""))(t)
		failure(t, <-running.ended, api.CellInterrupted)
		ran := b.cell(t, api.JavaScript, "console.log('out'); console.error('err')")
		equal(t, "the next cell", []string{ran.Stdout, ran.Stderr, ran.Note}, []string{"out\n", "err\n", ""})
	}
}

func TestInterruptSparesTheTimersOfOtherWork(t *testing.T) {
	b := oneCodeBox(t)
	const loops = `
const { setTimeout: sleep } = require('timers/promises')
const turns = { timer: 0, loop: 0 }
const bothTurn = async () => {
  const { timer, loop } = turns
  while (turns.timer < timer + 2 || turns.loop < loop + 2) await sleep(1)
};
(function again() {
  if (turns.slow) { turns.slow = false; console.log('up'); for (const began = Date.now(); Date.now() - began < 500; ); }
  turns.timer++; setTimeout(again, 10)
})()
void (async () => { for (;;) { turns.loop++; await sleep(10) } })()`
	const serving = `
const server = require('http').createServer((_, reply) => setTimeout(() => reply.end('served'), 1)).listen(0, '127.0.0.1')
await bothTurn(); turns.slow = true; await new Promise(() => {})`
	const later = "await bothTurn(); console.log(await (await fetch('http://127.0.0.1:' + server.address().port)).text())"
	// On a busy machine the interpreter can look stuck, and then whatever runs in it is stopped.
	eventually(t, "the loops and the server go on", func() bool {
		b.value(t, api.JavaScript, loops)
		running := b.begin(t, api.Cell{Language: api.JavaScript, Code: serving, TimeoutS: 600})
		must(running.kill(t, ""))(t)
		failure(t, <-running.ended, api.CellInterrupted)
		return must(b.tryCell(t, api.Cell{Language: api.JavaScript, Code: later, TimeoutS: 5}))(t).Stdout == "served\n"
	})
}

func TestCellIsInterruptedAtItsTimeoutAndWhenItsCallerLeaves(t *testing.T) {
	b := oneCodeBox(t)
	b.py(t, "import time; x = 1")
	// A busy machine can use up the timeout before a cell has come to its first line.
	var late api.Execution
	eventually(t, "the cell times out in its sleep", func() bool {
		late = must(b.tryCell(t, api.Cell{Code: "x = 2; print(end='so far\\n'); time.sleep(600)", TimeoutS: 1}))(t)
		return late.Stdout != ""
	})
	contains(t, failure(t, late, api.CellTimedOut).Traceback, "time.sleep(600)")
	equal(t, "its output and variables", late.Stdout+b.py(t, "x"), "so far\n2")

	busy := b.begin(t, api.Cell{Code: "print('up'); time.sleep(600)", TimeoutS: 600})
	waiting := must(b.tryCell(t, api.Cell{Code: "x = 3", TimeoutS: 1}))(t)
	contains(t, failure(t, waiting, api.CellTimedOut).Value, "did not run")
	equal(t, "the cell before it", busy.output(t, api.OutputQuery{}).Running, true)
	busy.hangUp()
	failure(t, busy.outcome(t), api.CellInterrupted)
	equal(t, "variables", b.py(t, "x"), "2")

	b.py(t, "import asyncio\nasync def block(): open('blocks', 'w'); time.sleep(600)\ntask = asyncio.create_task(block())")
	b.sh(t, "until [ -e blocks ]; do sleep 0.02; done")
	failure(t, must(b.tryCell(t, api.Cell{Code: "time.sleep(600)", TimeoutS: 1}))(t), api.CellTimedOut)
	equal(t, "after a task that blocks", b.py(t, "x"), "2")

	const ignoring = "while True:\n    try: print('deaf'); time.sleep(600)\n    except BaseException: pass"
	var deaf api.Execution
	eventually(t, "the cell times out in its loop", func() bool {
		deaf = must(b.tryCell(t, api.Cell{Code: ignoring, TimeoutS: 1}))(t)
		return deaf.Stdout != ""
	})
	contains(t, failure(t, deaf, api.ContextRestarting).Value, "did not stop")
	equal(t, "a fresh context", b.cell(t, api.Python, "1").ExecutionCount, 1)
}

func TestContextThatDiedSaysSoOnceAndStartsAfresh(t *testing.T) {
	b := oneCodeBox(t)
	fresh := func(language api.Language, note string) {
		t.Helper()
		ran := b.cell(t, language, "")
		equal(t, "the next cell", []any{ran.Error, ran.ExecutionCount, ran.Note == ""}, []any{(*api.CodeError)(nil), 1, note == ""})
		contains(t, ran.Note, note)
	}
	for _, row := range [][3]string{
		{"python", "import os; print('last'); display(1); os._exit(0)", "exited with code 0"},
		{"python", "import ctypes; print('last'); ctypes.string_at(0)", "signal SEGV"},
		{"python", "import os, time; print('last'); os.write(4, b'no frame at all\\n'); time.sleep(600)", "killed"},
		{"javascript", "console.log('last'); process.exit(4)", "code 4"},
		{"bash", "echo last; sleep 600 & exit 5", "code 5"},
	} {
		ran := b.cell(t, api.Language(row[0]), row[1])
		contains(t, failure(t, ran, api.ContextRestarting).Value, row[2], "afresh")
		equal(t, "its output", ran.Stdout, "last\n")
		fresh(api.Language(row[0]), "")
	}
	interpreter := must(b.ListContexts(t.Context(), b.InSandbox))(t).Data[2]
	must(b.process(interpreter.ProcessID).kill(t, ""))(t)
	fresh(api.Python, "was killed")
	equal(t, "told once", b.cell(t, api.Python, "").Note, "")

	b.putOnDisk(t)
	b.resume(t)
	fresh(api.Python, "lost its processes")

	doomed := b.begin(t, api.Cell{Code: "!echo up; sleep 600"})
	must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
	failure(t, <-doomed.ended, api.SandboxGone)
}

func TestCellThatFillsMemoryCostsOnlyItsContext(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	eachLimited(t, api.LimitMemory, api.Resources{MemoryMB: 128}, func(t *testing.T, b box) {
		b.value(t, api.Bash, "x=kept")
		ran := b.cell(t, api.Python, "import time; big = b'x' * (400 << 20); time.sleep(30)")
		contains(t, failure(t, ran, api.ContextRestarting).Value, "memory_mb")
		equal(t, "the limit", ran.LimitReached, api.LimitMemory)
		equal(t, "afterwards", b.py(t, "1")+b.value(t, api.Bash, "echo $x"), "1kept\n")
	})
}

func TestContextsOutliveAPauseAndACrash(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		b := s.rent(t, api.CreateSandboxRequest{})
		made := must(b.CreateContext(t.Context(), api.CreateContextRequest{InSandbox: b.InSandbox, Language: api.Bash, Cwd: "/tmp"}))(t)
		must(b.tryCell(t, api.Cell{ContextID: "deleted", Language: api.Bash}))(t)
		must(b.DeleteContext(t.Context(), api.InContext{InSandbox: b.InSandbox, ContextID: "deleted"}))(t)
		b.py(t, "import os, time; x = 1")
		cell := api.Cell{Code: "open('/work/up', 'w')\nwhile not os.path.exists('/work/go'): time.sleep(0.01)\nx += 1; print('on'); x"}
		request := api.RunCodeRequest{InSandbox: b.InSandbox, Cell: cell, Repeatable: api.Repeatable{IdempotencyKey: "once"}}
		broken := make(chan error)
		once := &client.Client{Locate: s.Locate, Token: s.Token}
		go func() { broken <- errorOf(once.RunCode(t.Context(), request)) }()
		b.sh(t, "until [ -e up ]; do sleep 0.02; done")
		if b.sandbox.Features.Pause {
			b.pause(t)
			b.resume(t)
		}
		s.crash(t)
		if err := <-broken; !errors.Is(err, client.ErrUnreachable) {
			t.Fatalf("the call ended with %v", err)
		}
		b.sh(t, "touch go")
		equal(t, "the cell, asked for again", valueOf(t, must(b.RunCode(t.Context(), request))(t)), "on\n2")
		next := b.cell(t, api.Python, "x")
		equal(t, "the next", []any{valueOf(t, next), next.ExecutionCount, next.Note}, []any{"2", 3, ""})
		contexts := must(b.ListContexts(t.Context(), b.InSandbox))(t).Data
		equal(t, "the other contexts", contexts[:len(contexts)-1], []api.Context{made})

		restored, _ := s.restoreAs(t, m, s.backUp(t))
		again := api.GetCellRequest{InProcess: b.process(next.ProcessID).InProcess}
		equal(t, "results in a backup", valueOf(t, must(restored.GetCell(t.Context(), again))(t)), "2")
	})
}

func TestRevokedTokenLeavesNothingRunningInAContext(t *testing.T) {
	b := oneCodeBox(t)
	b.value(t, api.Bash, "true")
	holder, id := b.newToken(t, api.CreateTokenRequest{})
	box{holder, b.InSandbox, b.sandbox}.value(t, api.Bash, "sleep 601 &")
	must(b.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: id, Terminate: true}))(t)
	b.sh(t, "! pgrep -x sleep")
}

func TestResultsOfCellsExpireWithTheirLogs(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{})
	at := b.process(b.cell(t, api.Bash, "echo out; false").ProcessID).InProcess
	s.flags = append(s.flags, "--keep-logs", "1s")
	s.crash(t)
	eventually(t, "only the interpreter's log is left", func() bool {
		return len(must(os.ReadDir(s.state.Path("logs")))(t)) == 1
	})
	refused(t, errorOf(s.GetCell(t.Context(), api.GetCellRequest{InProcess: at})), api.NotFound, "retention")
}

func TestResultThatHasNoRoomIsReportedAsLost(t *testing.T) {
	t.Parallel()
	testenv.NeedPrograms(t, "python3")
	s, disk := onSmallDisk(t, inAFile(128), "--min-free-disk", "0", "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{})
	b.py(t, "x = 'kept'")
	disk.leave(t, 1<<20)
	ran := b.cell(t, api.Python, "display('x' * 3_000_000); x")
	equal(t, "what had room", []any{len(ran.Results), valueOf(t, ran), ran.LimitReached}, []any{1, "kept", api.LimitHostDisk})
	contains(t, ran.Note, "results are lost", "disk was full")
	disk.empty(t)
	equal(t, "with room again", b.py(t, "x"), "kept")
}
