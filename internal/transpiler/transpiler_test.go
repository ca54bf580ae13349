package transpiler

import (
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestACellBecomesAScriptWithItsLinesInPlace(t *testing.T) {
	for _, row := range []struct {
		cell, script string
		hasValue     bool
	}{
		{"const a = 1; let b, c = f(1, d, 2), e; -5", "var a = 1; var b = void 0, c = f(1, d, 2), e = void 0; -5;", true},
		{"class A {}\n[1]", "var A = class A { }; [1];", true},
		{"export const a = 1; export { a as b }; export default class B {}", "var a = 1; var B = class B { };", false},
		{"export default function () {}", "exports.default = function() { };", false},
		{"x = a / b / c; y = / `/; if (x) /'/.test(y); else a.in / 2", "x = a / b / c; y = / `/; if (x) /'/.test(y); else a.in / 2;", false},
		{"s = `${{ a: `\nconst b` }.a}\nimport('x')`", "s = `${{ a: ` const b` }.a} import('x')`;", true},
		{"o = { import(a) {} }; o.import(import.meta.url, import('x'))",
			`o = { import(a) { } }; o.import(_sublet.meta.url, _sublet.load("x"));`, true},
		{"import a, {\nb as c,\nd\n} from 'm' with { type: 'json' }",
			`var { default: a, b: c, d } = _sublet.exportsOf(await _sublet.load("m", { with: { type : "json" } }), "m");`, false},
		{"import * as n from 'm'",
			`var { } = _sublet.exportsOf(await _sublet.load("m", void 0), "m"), n = await _sublet.load("m", void 0);`, false},
		{"f(); undefined", "f(); void 0;", true},
		{"1 === 1; // a;\n/* b */", "true;", true},
		{"'a;//b'", `"a;//b";`, true},
		{"l: for (;;) {}", "l: for (; ; ) { }", false},
		{"x; new Map(); ;", "x; /* @__PURE__ */ new Map();", true},
		{"{ a: 1 }", "({ a: 1 });", true},
		{"// nothing", "", false},
	} {
		got := transpile(row.cell, api.JavaScript, "cell")
		if script := strings.Join(strings.Fields(got.Script), " "); script != row.script || got.HasValue != row.hasValue {
			t.Errorf("%q gave %q, %t and the error %q", row.cell, script, got.HasValue, got.Error)
		}
	}
	if got := transpile("import {\na,\nb\n} from 'm'\nlast", api.JavaScript, "cell"); strings.Count(got.Script, "\n") != 4 {
		t.Errorf("the lines have moved in %q", got.Script)
	}
	if got := transpile("const k = 1; k = 2", api.JavaScript, "cell"); !strings.Contains(got.Error, "constant") {
		t.Errorf("an assignment to a constant gave %+v", got)
	}
}

// FuzzTranspile checks that whatever esbuild takes can be rewritten, into what it takes again.
func FuzzTranspile(f *testing.F) {
	for _, seed := range []string{
		"import a, * as b from 'c'; export default async function f() {}", "let a = /[/]/g, [b] = c, d\nclass E extends F {}",
		"for await (const a of b) `${a / 2}`", "import {'a b' as c, as as as} from 'd'; import {} from 'e'; import 'f'",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		first := transpile(cell, api.JavaScript, "cell")
		if first.Error != "" && first.Excerpt == "" {
			t.Fatalf("%q cannot be rewritten: %s", cell, first.Error)
		}
		if again := transpile(first.Script, api.JavaScript, "cell"); again.Error != "" {
			t.Fatalf("%q became %q: %s", cell, first.Script, again.Error)
		}
	})
}
