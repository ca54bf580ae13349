package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func (b box) tryCell(t *testing.T, cell api.Cell) (api.Execution, error) {
	return b.RunCode(t.Context(), api.RunCodeRequest{InSandbox: b.InSandbox, Cell: cell})
}

func (b box) cell(t *testing.T, language api.Language, code string) api.Execution {
	t.Helper()
	return must(b.tryCell(t, api.Cell{Language: language, Code: code, TimeoutS: 240}))(t)
}

// value runs a cell that must succeed, and returns its stdout and then the text of its main result.
func (b box) value(t *testing.T, language api.Language, code string) string {
	t.Helper()
	return valueOf(t, b.cell(t, language, code))
}

func (b box) py(t *testing.T, code string) string {
	t.Helper()
	return b.value(t, api.Python, code)
}

func valueOf(t *testing.T, ran api.Execution) string {
	t.Helper()
	if ran.Error != nil {
		t.Fatalf("the cell failed: %+v\n%s", ran.Error, ran.Stderr)
	}
	for _, result := range ran.Results {
		if result.IsMainResult {
			return ran.Stdout + result.Text
		}
	}
	return ran.Stdout
}

// failure checks the name of a cell's error, and returns that.
func failure(t *testing.T, ran api.Execution, name string) api.CodeError {
	t.Helper()
	if ran.Error == nil || ran.Error.Name != name {
		t.Fatalf("got the error %+v in %+v, want %s", ran.Error, ran, name)
	}
	return *ran.Error
}

// systemPath leaves out the toolchains of whoever runs the tests.
var systemPath = map[string]string{"PATH": "/usr/local/bin:/usr/bin:/bin"}

// oneCodeBox returns a sandbox that has Python and Node.js, for a test of what does not depend on the mode.
func oneCodeBox(t *testing.T) box {
	t.Helper()
	testenv.NeedPrograms(t, "python3", "node")
	return oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
}

func TestCellsKeepTheirVariables(t *testing.T) {
	testenv.NeedPrograms(t, "python3", "node")
	eachBox(t, func(t *testing.T, b box) {
		for language, cells := range map[api.Language][3]string{
			api.Python:     {"x = 6\ndef times(n): return x * n", "print('out'); times(7)", "out\n42"},
			api.JavaScript: {"const x = 6\nfunction times(n) { return x * n }", "console.log('out'); times(7)", "out\n42"},
			api.TypeScript: {"enum E { X = 6 }\nconst times = (n: number): number => E.X * n", "times(7 as number)", "42"},
			api.Bash:       {"declare -i x=6; times() { echo $((x * $1)); }; cd /tmp", "times 7; pwd", "42\n/tmp\n"},
		} {
			first := b.cell(t, language, cells[0])
			equal(t, "a declaration", first, api.Execution{Results: []api.Result{}, ExecutionCount: 1, ProcessID: first.ProcessID})
			equal(t, "the same again", b.value(t, language, cells[0]), "")
			last := b.cell(t, language, cells[1])
			equal(t, string(language), []any{valueOf(t, last), last.ExecutionCount}, []any{cells[2], 3})
			equal(t, "an empty cell", b.value(t, language, ""), "")
		}
	})
}

func TestPythonCells(t *testing.T) {
	b := oneCodeBox(t)
	for _, row := range [][2]string{
		{"'text'", "text"},
		{"None", ""},
		{"1;  # hidden", ""},
		{"'text'  # shown;", "text"},
		{"raise SystemExit(0)", ""},
		{"if True:\n    2", ""},
		{"_", "text"},
		{"import asyncio\nawait asyncio.sleep(0)\nawait asyncio.sleep(0, 'awaited')", "awaited"},
		{"async def f(): return 3\nasyncio.run(f())", "3"},
		{"task = asyncio.create_task(f())\nawait task", "3"},
		{"import decimal\nawait f()\ndecimal.setcontext(decimal.Context(prec=2))", ""},
		{"decimal.Decimal(1) / 3", "Decimal('0.33')"},
		{"import os, ctypes\nos.system('echo child')\nctypes.CDLL(None).printf(b'from C');", "child\nfrom C"},
		{"name = 'a b'\nfor i in range(2):\n    !echo {i + 1} \"$name\" '$name' $HOME", "1 a b $name /home/user\n2 a b $name /home/user\n"},
		{"lines = !printf 'a\\nb\\n' | awk '{print $1}'\nlines", "['a', 'b']"},
		{"!echo \"it's\" \\\n  joined\ns = '''\n!kept\n'''\nn = (7\n%4)\n(s, n)", "it's joined\n('\\n!kept\\n', 3)"},
		{"%matplotlib inline\n%cd /tmp", "/tmp\n"},
		{"open('own.py', 'w').write('x = 5')\nimport own\nown.x", "5"},
		{"import multiprocessing, inspect\ndef double(n): return 2 * n\n" +
			"print(inspect.getsource(double), end='')\nmultiprocessing.get_context('fork').Pool(2).map(double, [1, 2])",
			"def double(n): return 2 * n\n[2, 4]"},
		{"if pid := os.fork(): os.waitpid(pid, 0)\n'once'", "once\nonce"},
		{"\ufeff\r\nx = '''a\r\nb'''\r\n\r\n!echo crlf\r\nx\r\n", "crlf\na\\nb"},
		{"'é😀' * 2", "é😀é😀"},
		{"len(" + strings.Repeat("'x' ", 200_000) + ")", "200000"},
	} {
		equal(t, fmt.Sprintf("%.80q", row[0]), b.py(t, row[0]), row[1])
	}

	ran := b.cell(t, api.Python, `
class Rich:
    def __repr__(self): return "rich"
    def _repr_html_(self): return "<b>rich</b>"
    def _repr_mimebundle_(self, **_): return {"text/markdown": "*rich*", "application/x-own": {"a": 1}}
display(Rich(), float("nan"), [float("nan")])
{"list": [1, None]}`)
	equal(t, "formats", ran.Results, []api.Result{
		{Text: "rich", HTML: "<b>rich</b>", Markdown: "*rich*", Extra: json.RawMessage(`{"application/x-own":{"a":1}}`)},
		{Text: "nan"}, {Text: "[nan]"},
		{IsMainResult: true, Text: "{'list': [1, None]}", JSON: json.RawMessage(`{"list":[1,null]}`)},
	})

	b.py(t, "async def tick():\n    await asyncio.sleep(0.01)\n    open('/work/ticked', 'w')\n"+
		"task = asyncio.create_task(tick())")
	b.sh(t, "until [ -e ticked ]; do sleep 0.02; done")
	contains(t, b.py(t, "len?"), "number of items")
}

func TestCellSaysWhatItsCallerWouldMiss(t *testing.T) {
	b := oneCodeBox(t)
	b.sh(t, "echo x = 1 >own.py")
	b.py(t, "import own, threading, os, time\ndef later():\n    while not os.path.exists('go'): time.sleep(0.01)\n"+
		"    print('late'); open('printed', 'w')\nthreading.Thread(target=later).start()")
	b.sh(t, "echo x = 22 >own.py; touch -d '1 hour' own.py; touch go; until [ -e printed ]; do sleep 0.02; done")
	ran := b.cell(t, api.Python, "!exit 3\nown.x")
	interpreter := must(b.ListContexts(t.Context(), b.InSandbox))(t).Data[0].ProcessID
	contains(t, ran.Note, "code 3", "importlib.reload(own)", "5 bytes between cells", interpreter)
	equal(t, "its output", ran.Stdout+textOf(b.process(interpreter).output(t, api.OutputQuery{})), "late\n")
	equal(t, "the next note", b.cell(t, api.Python, "own.x").Note, "")
	offline := b.cell(t, api.Python, "import socket; socket.create_connection(('example.test', 80))")
	contains(t, offline.Note, "network")
}

func TestPlainCellImportsAlmostNothing(t *testing.T) {
	b := oneCodeBox(t)
	const loaded = "import sys; [m for m in ('IPython', 'asyncio', 'json', 'subprocess', 'traceback') if m in sys.modules]"
	bare := b.sh(t, `python3 -c "`+strings.Replace(loaded, "; ", "; print(", 1)+`)"`)
	equal(t, "modules", b.py(t, loaded)+"\n", bare)
}

func TestNodeCells(t *testing.T) {
	b := oneCodeBox(t)
	b.sh(t, "echo 'export default 1; export const two = 2' >own.mjs; echo 'module.exports = 3' >own.cjs")
	for _, row := range [][2]string{
		{"'text'", "text"},
		{"_ + '!'", "text!"},
		{"{a: 1}", "{ a: 1 }"},
		{"Math.abs(1); const declared = 1", ""},
		{"for (const i of [1]) i", ""},
		{"Math.abs(1); undefined", ""},
		{"let declared = await Promise.resolve(2);\n(declared + 1) * 2", "6"},
		{"(async () => 'settled')()", "settled"},
		{"const URL = 'http://a.test/'; new Request(URL).url + URL", "http://a.test/http://a.test/"},
		{"'a' + 'b'", "ab"},
		{"-5; // a constant", "-5"},
		{"let total; total = (total ?? 0) + 1", "1"},
		{"let total; total = (total ?? 0) + 1", "1"},
		{"class total {}\nconst crypto = require('crypto'); typeof crypto.createHash", "function"},
		{"function total() {}\nconst Map = 1; [require.main === module, __dirname, import.meta.dirname]", "[ true, '/work', '/work' ]"},
		{"import one, {\n  two as second\n} from './own.mjs'\nimport * as path from 'node:path'\n" +
			"export const three = require('./own.cjs');\n[one, second, three, path.sep]", "[ 1, 2, 3, '/' ]"},
		{"(await import('./own.mjs')).two + three", "5"},
		{"const kept = `\nconst a = 1;\nimport('b')`\nkept", `\nconst a = 1;\nimport('b')`},
		{"require('child_process').execSync('echo child', {stdio: 'inherit'}); display(1n); void 0", "child\n"},
		{"setTimeout(() => { throw new Error('late') }); await new Promise((go) => setTimeout(go, 20)); 'alive'", "alive"},
		{"require('fs').writeFileSync('/proc/self/fd/5', '1\\n') // a late interrupt of the first cell\n" +
			"for (const began = Date.now(); Date.now() - began < 1800; );\n'went on'", "went on"},
		{"console.log('x'.repeat(200_000))", strings.Repeat("x", 200_000) + "\n"},
		{"const heap = () => process.memoryUsage().heapUsed, before = heap(), same = () => {}\n" +
			"for (let i = 0; i < 500_000; i++) process.stdout.write('', same)\nheap() - before < 40e6", "true"},
		{"await new Promise((go) => process.stdout.write('6869', 'hex', go))\n" +
			"await require('stream/promises').pipeline([Buffer.from('!')], process.stdout, { end: false })", "hi!"},
		{"const { PassThrough, promises: { pipeline } } = require('stream'), other = new PassThrough(); other.pipe(process.stdout)\n" +
			"for (const word of ['a', 'b']) await pipeline([word], process.stdout)\n" +
			"other.end('c'); await require('events').once(other, 'end'); void 0", "abc"},
		{"require('child_process').execFileSync('python3', ['-c', 'import os; os.set_blocking(1, False)'], { stdio: 'inherit' })\n" +
			"console.log('x'.repeat(200_000))", strings.Repeat("x", 200_000) + "\n"},
	} {
		equal(t, row[0], b.value(t, api.JavaScript, row[0]), row[1])
	}
	contains(t, b.cell(t, api.JavaScript, "[1].forEach(async () => { throw new Error('each') })").Stderr, "Uncaught Error: each")
	contains(t, failure(t, b.cell(t, api.JavaScript, "import { nope } from 'fs'"), "SyntaxError").Value, "nope")
	b.value(t, api.JavaScript, "function process() {}\nvar Buffer")
	equal(t, "without its globals", valueOf(t, must(b.tryCell(t, api.Cell{Language: api.JavaScript, Code: "1", Env: systemPath}))(t)), "1")
	b.value(t, api.TypeScript, "import { sep } from 'node:path'\nimport type { Stats } from 'node:fs'")
	ran := b.cell(t, api.TypeScript, "interface P { sep: string }\nconst p: P = { sep }\np")
	equal(t, "TypeScript", string(ran.Results[0].JSON), `{"sep":"/"}`)
}

func TestBashCells(t *testing.T) {
	b := oneCodeBox(t)
	b.value(t, api.Bash, "kept=1; exec 3>/dev/null; cat; break")
	stopped := b.cell(t, api.Bash, "set -euo pipefail; IFS=$'\\n\\t'; f() { echo before; (exit 3); echo after; }; f; echo after")
	equal(t, "set -e", []string{stopped.Stdout, failure(t, stopped, "ExitStatus").Value}, []string{"before\n", "3"})
	failure(t, b.cell(t, api.Bash, "set -e; [[ -e nope ]] && echo found"), "ExitStatus")
	equal(t, "the next cell", b.value(t, api.Bash, "false; false | true && echo $kept$unset; continue 2"), "1\n")
	env := map[string]string{"count": "7", "name": "n", "status": "s"}
	equal(t, "any names", valueOf(t, must(b.tryCell(t, api.Cell{Language: api.Bash, Code: "echo $count$name$status", Env: env}))(t)), "7ns\n")
	contains(t, b.cell(t, api.Bash, "if then").Stderr, "line 1: syntax error")
	equal(t, "tracing", b.cell(t, api.Bash, "set -x; true").Stderr, "++ true\n")
}

func TestErrorsOfCellsShowOnlyTheirCode(t *testing.T) {
	b := oneCodeBox(t)
	b.py(t, "def half(n):\n    return n / 0")
	ran := b.cell(t, api.Python, "print('before')\nhalf(1)")
	python := failure(t, ran, "ZeroDivisionError")
	equal(t, "its value and output", python.Value+ran.Stdout+ran.Stderr, "division by zerobefore\n")
	contains(t, python.Traceback, `"<cell 2>", line 2`, "half(1)", `"<cell 1>", line 2, in half`, "return n / 0")
	syntax := failure(t, b.cell(t, api.Python, "!true\nx = = 1"), "SyntaxError")
	contains(t, syntax.Traceback, "line 2", "x = = 1")
	chained := failure(t, b.cell(t, api.Python, "import asyncio\ntry: await asyncio.sleep('a')\nfinally: display(nope)"), "NameError")
	failure(t, b.cell(t, api.Python, "input()"), "EOFError")
	failure(t, b.cell(t, api.Python, "raise SystemExit(2)"), "SystemExit")
	failure(t, b.cell(t, api.Python, "class Odd(Exception):\n    def __str__(self): 1 / 0\nraise Odd"), "Odd")
	equal(t, "the context", b.py(t, "half.__name__"), "half")

	script := failure(t, b.cell(t, api.TypeScript, "type T = 1\n\nconst f = (t: T) => { throw new RangeError('no') }\nf(1)"), "RangeError")
	equal(t, "TypeScript", script.Traceback, "RangeError: no\n    at f (<cell-1>:3:29)\n    at <cell-1>:4:1")
	contains(t, failure(t, b.cell(t, api.JavaScript, "\nlet x = (;"), "SyntaxError").Traceback, "<cell-1>:2:10\nlet x = (;")
	equal(t, "what is no Error", failure(t, b.cell(t, api.JavaScript, "throw 'plain'"), "Error").Value, "plain")
	lacks(t, python.Traceback+syntax.Traceback+chained.Traceback, "sublet", "\x1b", "run_until_complete")
}

func TestContextsAreSeparateAndTheirCellsTakeTurns(t *testing.T) {
	b := oneCodeBox(t)
	in := func(id, code string) api.Execution { return must(b.tryCell(t, api.Cell{ContextID: id, Code: code}))(t) }
	in("one", "n = 0; import time")
	failure(t, in("two", "n"), "NameError")
	var cells sync.WaitGroup
	for range 20 {
		cells.Go(func() {
			ran, err := b.tryCell(t, api.Cell{ContextID: "one", Code: "m = n; time.sleep(0.001); n = m + 1; print(n)"})
			if err != nil || ran.Stdout != fmt.Sprintln(ran.ExecutionCount-1) {
				t.Errorf("got %+v and %v", ran, err)
			}
		})
	}
	cells.Wait()
	equal(t, "a default context by its id", valueOf(t, in("bash", "echo $0")), "bash\n")
	refused(t, errorOf(b.tryCell(t, api.Cell{ContextID: "one", Language: api.Bash})), api.Conflict, "runs python")
	refused(t, errorOf(b.tryCell(t, api.Cell{ContextID: "../x"})), api.InvalidArgument, "context_id")
	refused(t, errorOf(b.tryCell(t, api.Cell{Code: "key = 'vault://a/b'"})), api.InvalidArgument, "only in env")

	request := api.CreateContextRequest{InSandbox: b.InSandbox, Cwd: "/nowhere"}
	refused(t, errorOf(b.CreateContext(t.Context(), request)), api.InvalidArgument, "cwd")
	request.Cwd, request.Language = "/tmp", api.Bash
	made := api.InContext{InSandbox: b.InSandbox, ContextID: must(b.CreateContext(t.Context(), request))(t).ContextID}
	equal(t, "its folder", valueOf(t, in(made.ContextID, "x=1; pwd; cd /; sleep 601 &")), "/tmp\n")
	must(b.RestartContext(t.Context(), made))(t)
	restarted := in(made.ContextID, "echo $x$PWD; ! pgrep -f 'sleep 60[1]'")
	equal(t, "restarted", []any{valueOf(t, restarted), restarted.ExecutionCount, restarted.Note}, []any{"/tmp\n", 1, ""})
	must(b.DeleteContext(t.Context(), made))(t)
	refused(t, errorOf(b.DeleteContext(t.Context(), made)), api.NotFound)
	var ids []string
	for _, c := range must(b.ListContexts(t.Context(), b.InSandbox))(t).Data {
		ids = append(ids, c.ContextID)
	}
	equal(t, "contexts", ids, []string{"bash", "one", "two"})

	for i := len(ids); i < 64; i++ {
		must(b.tryCell(t, api.Cell{ContextID: fmt.Sprint(i), Language: api.Bash}))(t)
	}
	refused(t, errorOf(b.tryCell(t, api.Cell{ContextID: "more"})), api.QuotaExceeded, "64 contexts")
	failure(t, in("bash", "exit"), api.ContextRestarting)
	equal(t, "in place of one that died", valueOf(t, in("more", "1")), "1")
}

func TestEnvOfACellLastsForThatCell(t *testing.T) {
	testenv.NeedPrograms(t, "python3", "node")
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{Env: map[string]string{"A": "own"}})
	for language, code := range map[api.Language]string{
		api.Python:     "!echo $A ${B-unset}",
		api.JavaScript: "console.log(process.env.A, process.env.B ?? 'unset')",
		api.Bash:       "sh -c 'echo \"$A\" ${B-unset}'",
	} {
		given := must(b.tryCell(t, api.Cell{Language: language, Code: code, Env: map[string]string{"A": "a=1", "B": "é"}}))(t)
		equal(t, string(language), valueOf(t, given)+b.value(t, language, code), "a=1 é\nown unset\n")
	}
}

func TestCellsRunInAnImageThatHasTheirLanguage(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		layer, err := debian()
		testenv.Need(t, err == nil, `the image of Debian that "make test" makes`)
		b := s.rent(t, api.CreateSandboxRequest{Image: newDepot(t).push(t, "debian:12", imageOf(t, nil, layer))})
		b.value(t, api.Bash, "x=kept")
		equal(t, "bash", b.value(t, api.Bash, "echo $x"), "kept\n")
		refused(t, errorOf(b.tryCell(t, api.Cell{Code: "1"})), api.Unsupported, "no python3 or python")
		equal(t, "contexts", len(must(b.ListContexts(t.Context(), b.InSandbox))(t).Data), 1)
	})
}

func TestRepeatedCellRunsOnce(t *testing.T) {
	b := oneCodeBox(t)
	b.py(t, "n = 0")
	request := api.RunCodeRequest{InSandbox: b.InSandbox, Cell: api.Cell{Code: "n += 1; print(n); n"}}
	request.IdempotencyKey = "once"
	first := must(b.RunCode(t.Context(), request))(t)
	equal(t, "the repeat", must(b.RunCode(t.Context(), request))(t), first)
	equal(t, "runs", b.py(t, "n"), "1")
}
