package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html"
	"image/png"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

var hasAnalysisPackages = sync.OnceValue(func() bool {
	const find = "from importlib.util import find_spec as f; assert all(map(f, ['pandas', 'matplotlib', 'PIL', 'IPython']))"
	return exec.Command("/usr/bin/python3", "-s", "-c", find).Run() == nil
})

func needAnalysisPackages(t *testing.T) {
	t.Helper()
	testenv.Need(t, hasAnalysisPackages(), `pandas, matplotlib, Pillow and IPython for /usr/bin/python3, which "make test" installs`)
}

func oneAnalysisBox(t *testing.T) box {
	t.Helper()
	needAnalysisPackages(t)
	return oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{Env: systemPath})
}

// hasFields checks that a JSON object has the fields of another.
func hasFields(t *testing.T, what string, got json.RawMessage, want string) {
	t.Helper()
	fields := decode[map[string]any](t, string(got))
	for name, value := range decode[map[string]any](t, want) {
		equal(t, what+": "+name, fields[name], value)
	}
}

func TestTablesAndPlotsAreResults(t *testing.T) {
	b := oneAnalysisBox(t)
	table := b.cell(t, api.Python, `
import pandas as pd, matplotlib.pyplot as plt
df = pd.DataFrame({"n": [0.1 + 0.2, None], "at": pd.date_range("2030-01-01", periods=2), "s": ["<a>", None]})
df`).Results[0]
	contains(t, table.Text, "2030-01-02")
	contains(t, table.HTML, "<table", "&lt;a&gt;")
	equal(t, "data", string(table.Data), `{"n":[0.30000000000000004,null],"at":["2030-01-01T00:00:00","2030-01-02T00:00:00"],"s":["<a>",null]}`)
	grouped := b.cell(t, api.Python, "pd.DataFrame({'g': list('aba'), 'v': [1, 2, 3]}).groupby('g').sum()").Results[0]
	equal(t, "data with an index", string(grouped.Data), `{"g":["a","b"],"v":[4,2]}`)
	lacks(t, b.py(t, "pd.DataFrame({f'column_{i}': [i] for i in range(30)})"), "...")

	for code, want := range map[string]string{
		`plt.plot([1, 2], [3, 4], label="a"); plt.axhline(3); plt.title("T"); plt.xlabel("Time (s)"); plt.yscale("log")`: `{
			"type": "line", "title": "T", "x_label": "Time (s)", "x_unit": "s", "y_unit": null, "x_scale": "linear", "y_scale": "log",
			"elements": [{"label": "a", "points": [[1, 3], [2, 4]]}]}`,
		`df.fillna(1).plot(x="at", y="n")`: `{"x_scale": "datetime",
			"elements": [{"label": "n", "points": [["2030-01-01T00:00:00", 0.30000000000000004], ["2030-01-02T00:00:00", 1]]}]}`,
		`plt.scatter(["a", "b"], [1, 2]); plt.show()`: `{"type": "scatter", "x_scale": "categorical", "x_tick_labels": ["a", "b"],
			"elements": [{"label": "Group 0", "points": [["a", 1], ["b", 2]]}]}`,
		`pd.DataFrame({"p": [1], "q": [3]}, index=["u"]).plot.barh()`: `{"type": "bar",
			"elements": [{"label": "u", "group": "p", "value": 1}, {"label": "u", "group": "q", "value": 3}]}`,
		`plt.pie([1, 3], labels=["a", "b"])`: `{"type": "pie",
			"elements": [{"label": "a", "angle": 90, "radius": 1}, {"label": "b", "angle": 270, "radius": 1}]}`,
		`plt.boxplot([1, 2, 3, 4, 50]); plt.xticks([1], ["A"])`: `{"type": "box_and_whisker", "elements": [
			{"label": "A", "min": 1, "first_quartile": 2, "median": 3, "third_quartile": 4, "max": 4, "outliers": [50]}]}`,
		`plt.switch_backend("Agg"); f, axes = plt.subplots(2); f.suptitle("S"); plt.savefig("saved.png"); f`: `{
			"type": "superchart", "title": "S", "elements": [
			{"type": "unknown", "title": null, "elements": []}, {"type": "unknown", "title": null, "elements": []}]}`,
	} {
		ran := b.cell(t, api.Python, code)
		var pictures []api.Result
		for _, result := range ran.Results {
			if result.PNG != nil {
				pictures = append(pictures, result)
			}
		}
		if valueOf(t, ran); len(pictures) != 1 {
			t.Fatalf("%s gave %d pictures", code, len(pictures))
		}
		must(png.Decode(bytes.NewReader(pictures[0].PNG)))(t)
		hasFields(t, code, pictures[0].Chart, want)
	}

	images := b.cell(t, api.Python, `
from PIL import Image
from IPython.display import display, HTML
display(HTML("<p>")); Image.new("RGB", (1, 1)).show(); Image.new("RGB", (3, 1)).save("three.png")
two = Image.new("RGB", (2, 1)); two.save("two.png"); two`).Results
	equal(t, "IPython's display", []any{images[0].HTML, len(images)}, []any{"<p>", 4})
	for width, image := range images[1:] {
		equal(t, "a width", must(png.DecodeConfig(bytes.NewReader(image.PNG)))(t).Width, width+1)
	}
	contains(t, b.py(t, "%time len(df)"), "Wall time", "\n2")
	equal(t, "a cell magic", b.py(t, "%%bash\necho $0"), "bash\n")
	for _, code := range []string{"%time 1 / 0", "%%capture\n1 / 0", "%%time\nx = 1\nx / 0"} {
		failure(t, b.cell(t, api.Python, code), "ZeroDivisionError")
	}
	b.sh(t, "echo 'def f(): return 1' >own.py")
	b.py(t, "import own\n%load_ext autoreload\n%autoreload 2")
	b.sh(t, "echo 'def f(): return 22' >own.py; touch -d '1 hour' own.py")
	reloaded := b.cell(t, api.Python, "own.f()")
	equal(t, "autoreload", valueOf(t, reloaded)+reloaded.Note, "22")
}

func TestPackageThatACellInstallsCanBeImported(t *testing.T) {
	testenv.NeedPrograms(t, "pip3")
	eachServer(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Env: systemPath})
		b.py(t, `
import zipfile
with zipfile.ZipFile("tiny-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny.py", "answer = 42")
    wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
    wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    wheel.writestr("tiny-1.0.dist-info/RECORD", "")`)
		failure(t, b.cell(t, api.Python, "import tiny"), "ModuleNotFoundError")
		equal(t, "after %pip", b.py(t, "%pip install -q --no-index --find-links . tiny>=1\nimport tiny\ntiny.answer"), "42")
	})
}

func TestSecretsAreMaskedInAllThatACellGives(t *testing.T) {
	needAnalysisPackages(t)
	testenv.NeedPrograms(t, "/usr/bin/node")
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{Env: systemPath})
	b.py(t, "import os, pandas as pd, matplotlib.pyplot as plt")
	start := newValue()
	value := start + `<&"'é\` + strings.Repeat("z", 40)
	env := s.secret(t, "a/b", value)
	env["N"] = s.secret(t, "a/n", "8675309123")["S"]
	ran := must(b.tryCell(t, api.Cell{Env: env, TimeoutS: 240, Code: `
s = os.environ["S"]
print(s); os.system("printenv S >&2")
display(s, {"key": s}, pd.DataFrame({"key": [s]}), [int(os.environ["N"])])
display({"image/png": b"\x89PNG" + s.encode(), "text/x-own": s}, raw=True)
plt.figure().text(0, 0, s.replace("$", "")); plt.show()
plt.plot([1]); plt.show()
raise ValueError(s)`}))(t)
	const mark = "[masked:a/b]"
	equal(t, "output", ran.Stdout+ran.Stderr, mark+"\n"+mark+"\n")
	equal(t, "text and JSON", []string{ran.Results[0].Text, string(ran.Results[1].JSON)}, []string{mark, `{"key":"` + mark + `"}`})
	for _, format := range []string{ran.Results[2].Text, ran.Results[2].HTML, string(ran.Results[2].Data)} {
		contains(t, format, mark)
	}
	equal(t, "a number", ran.Results[3], api.Result{Text: "[[masked:a/n]]", Omitted: []string{"json"}})
	equal(t, "pictures", [][]string{ran.Results[4].Omitted, ran.Results[5].Omitted, ran.Results[6].Omitted}, [][]string{{"png"}, {"png"}, nil})
	contains(t, ran.Note, "shows a secret")
	equal(t, "the error", failure(t, ran, "ValueError").Value, mark)
	lacks(t, string(must(json.Marshal(ran))(t)), start[:9], html.EscapeString(value))

	equal(t, "a later cell", b.py(t, "s"), mark)
	lacks(t, b.py(t, `"x" * (4 * 2**20 - 10) + s`), start[:6])
	const shorten = "import re; pd.reset_option('display.max_colwidth'); display(re.match('.*', s), pd.Series([s]))"
	lacks(t, string(must(json.Marshal(b.cell(t, api.Python, shorten)))(t)), start[:9])
	equal(t, "a drawn table", b.cell(t, api.Python, "plt.table([[s]]);").Results[0].Omitted, []string{"png"})
	equal(t, "printed in part", b.py(t, "print(s[:30] + '...'); print(end=s[:25])"), mark+"...\n"+mark)
	inBuffer := must(b.tryCell(t, api.Cell{Language: api.JavaScript, Env: env, Code: "[Buffer.from(process.env.S)]"}))(t).Results[0]
	equal(t, "a Buffer", []bool{strings.Contains(inBuffer.Text, mark), inBuffer.JSON == nil}, []bool{true, true})
	later := must(b.tryCell(t, api.Cell{Language: api.Bash, Env: env, Code: "echo ${S:0:10}\\\n"}))(t)
	equal(t, "the start of a value is not held for the next cell", len(later.Stdout), 11)
	b.py(t, "# "+value)
	events := s.events(t, api.EventFilter{SandboxID: b.SandboxID})
	var trail strings.Builder
	for _, e := range events {
		fmt.Fprintln(&trail, e.Kind, e.Operation, e.Secret, e.Command)
	}
	contains(t, trail.String(), "command.start rent_run_code  python context python", "raise ValueError(s)",
		"secret.use rent_run_code a/b", "command.start rent_run_code  # "+mark)
	lacks(t, trail.String(), start)
}

func TestCellOfNodeUsesAKeyThatCameAfterItsContextStarted(t *testing.T) {
	testenv.NeedPrograms(t, "node")
	s, value := oneProject(t, allGrants...), newValue()
	site := newSite(t, "https", knowing(&value))
	s.allow(t, site.name)
	b := s.rent(t, api.CreateSandboxRequest{})
	b.value(t, api.JavaScript, "const url = '"+site.url+"'")
	const fetch = "await (await fetch(url, { headers: { 'X-Key': process.env.S } })).text()"
	must(b.SetSandboxNetwork(t.Context(), api.SetSandboxNetworkRequest{InSandbox: b.InSandbox, Network: true}))(t)
	ran := must(b.tryCell(t, api.Cell{Language: api.JavaScript, Code: fetch, Env: s.confined(t, "a/b", value, site.name)}))(t)
	equal(t, "the site's answer", valueOf(t, ran), "known")
}

func TestHugeResultsAreCutAndSayHowToGetTheRest(t *testing.T) {
	b := oneCodeBox(t)
	within := func(limit int, code string) api.Execution {
		request := api.RunCodeRequest{InSandbox: b.InSandbox, Cell: api.Cell{Code: code}, Bounded: api.Bounded{MaxBytes: limit}}
		ran := must(b.RunCode(t.Context(), request))(t)
		if size := len(must(json.Marshal(ran))(t)); size > 4*limit {
			t.Errorf("%s gave %d bytes", code, size)
		}
		return ran
	}
	ran := within(2000, "print(*range(100_000), sep='\\n'); list(range(100_000))")
	contains(t, ran.Stdout, "0\n1\n", "bytes omitted", "99999\n")
	contains(t, ran.Results[0].Text, "[0, 1, ", "bytes omitted", " 99999]")
	equal(t, "what is left out", ran.Results[0].Omitted, []string{"json"})
	contains(t, ran.Note, "rent_get_process_output", "variable _", "/code/"+ran.ProcessID)
	cell := b.process(ran.ProcessID)
	equal(t, "the output", textOf(cell.output(t, api.OutputQuery{Grep: "^54321$"})), "54321\n")
	whole := must(b.GetCell(t.Context(), api.GetCellRequest{InProcess: cell.InProcess, Bounded: api.Bounded{MaxBytes: 4 << 20}}))(t)
	equal(t, "the result", len(decode[[]int](t, string(whole.Results[0].JSON))), 100_000)
	equal(t, "the variable", b.py(t, "_[54321]"), "54321")

	many := within(2000, "for i in range(5000): display(i)\n'last'")
	equal(t, "the main result among many", valueOf(t, many), "last")
	contains(t, many.Note, "a cell keeps 1000", "results are left out")
	contains(t, failure(t, within(2000, "raise ValueError('é' * 10**7)"), "ValueError").Traceback, "omitted")
	giant := within(2000, "['x' * 2**25]")
	contains(t, giant.Results[0].Text, "more bytes were not kept")
	contains(t, giant.Note, "past 16 MiB")
}
