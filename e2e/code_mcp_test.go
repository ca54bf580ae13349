package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// shownCell is the result of rent_run_code as an MCP client gets it.
type shownCell struct {
	Content []struct {
		Type, Text string
		Data       []byte
	}
	StructuredContent api.Execution
}

func (b box) showCell(t *testing.T, code string) (shown shownCell, body string) {
	t.Helper()
	body = b.http(t, "POST", "/mcp", toolCall("rent_run_code", b.arguments(`"timeout_s":240,"code":`+quoted(t, code)))).body
	return decode[struct{ Result shownCell }](t, body).Result, body
}

func quoted(t *testing.T, text string) string { return string(must(json.Marshal(text))(t)) }

func TestAModelGetsACellsTextAndEachPictureOnce(t *testing.T) {
	b := oneAnalysisBox(t)
	shown, body := b.showCell(t, `
from PIL import Image
from IPython.display import Markdown
print('"quoted"', end="\r"); print("replaced")
display(Image.new("RGB", (30, 20)), Markdown("*md*"), Image.new("RGB", (4000, 100)))
display({"image/png": b"damaged", "application/pdf": b"%PDF"}, raw=True)
1 / 0`)
	equal(t, "blocks", len(shown.Content), 3)
	contains(t, shown.Content[0].Text, "ZeroDivisionError", "scaled down from 4000x100", "is not shown",
		"␍replaced\n--- display, picture 1 ---\n<PIL", "--- display ---\n*md*\n", "--- error ---\nTraceback")
	for i, width := range []int{30, 2000} {
		equal(t, "a width", must(png.DecodeConfig(bytes.NewReader(shown.Content[i+1].Data)))(t).Width, width)
	}
	equal(t, "pictures in base64", strings.Count(body, "iVBOR"), 2)
	equal(t, "what is left out", shown.StructuredContent.Results[3].Omitted, []string{"pdf", "png"})

	many, _ := b.showCell(t, "for _ in range(12): display(Image.new('L', (1, 1)))")
	equal(t, "blocks", len(many.Content), 11)
	contains(t, many.Content[0].Text, "shows 10 pictures")
	long, _ := b.showCell(t, "Markdown('long ' * 20_000)")
	contains(t, long.Content[0].Text, "markdown is left out; raise max_bytes")
}

func TestCancellingAnMCPCallInterruptsItsCell(t *testing.T) {
	b := oneCodeBox(t)
	b.py(t, "import time; x = 1")
	call := b.hold(t, newestProtocol, "", "rent_run_code", b.arguments(`"timeout_s":600,"code":"open('up', 'w'); time.sleep(600)"`))
	b.sh(t, "until [ -e up ]; do sleep 0.02; done")
	check(t, call.Close())
	equal(t, "its variables", b.py(t, "x"), "1")
}

// analysis returns the calls by which a model loads a CSV as people save it, cleans it and plots it.
func analysis(t *testing.T) [][2]string {
	var csv strings.Builder
	csv.WriteString("\ufeffday, region ,sales\r\n\r\n")
	for i := range 120 {
		sales := fmt.Sprint(100 + i*7%50)
		if i%20 == 0 {
			sales = "n/a"
		}
		fmt.Fprintf(&csv, "2030-01-%02d,%s,%s\r\n", i/4+1, []string{"North", " north", "South", "SOUTH "}[i%4], sales)
	}
	const in = `{"sandbox_id":"sales",`
	cell := func(code string) [2]string {
		return [2]string{"rent_run_code", in + `"timeout_s":240,"code":` + quoted(t, code) + `}`}
	}
	return [][2]string{
		{"rent_create_sandbox", `{"name":"sales","env":{"PATH":"/usr/bin:/bin"}}`},
		{"rent_write_file", in + `"path":"sales.csv","content":` + quoted(t, csv.String()) + `}`},
		cell("import pandas as pd\ndf = pd.read_csv('sales.csv', parse_dates=['day'])\ndf"),
		cell("df = df.rename(columns=str.strip).dropna()\ndf['region'] = df.region.str.strip().str.title()\n" +
			"df.groupby('region').sales.agg(['count', 'mean'])"),
		cell("df.pivot_table('sales', 'day', 'region').plot(title='Sales')"),
	}
}

// maxAnalysisText bounds the text that a model reads for all of the analysis.
const maxAnalysisText = 3000

func TestACSVIsCleanedAndPlottedOverMCPAlone(t *testing.T) {
	needAnalysisPackages(t)
	s := oneProject(t, allGrants...)
	var text strings.Builder
	var last shownCell
	for _, call := range analysis(t) {
		body := s.http(t, "POST", "/mcp", toolCall(call[0], call[1])).body
		last = decode[struct{ Result shownCell }](t, body).Result
		text.WriteString(last.Content[0].Text + "\n")
		t.Logf("%s: %d bytes, of which %d are text:\n%s", call[0], len(body), len(last.Content[0].Text), last.Content[0].Text)
	}
	contains(t, text.String(), "[120 rows x 3 columns]", "North      54", "South      60")
	lacks(t, text.String(), "<table", "note")
	equal(t, "the text is short", text.Len() < maxAnalysisText, true)
	must(png.Decode(bytes.NewReader(last.Content[1].Data)))(t)
	hasFields(t, "the chart", last.StructuredContent.Results[1].Chart, `{"type": "line", "title": "Sales"}`)
}

func TestACSVIsCleanedAndPlottedByClaudeCode(t *testing.T) {
	needAnalysisPackages(t)
	got := oneProject(t, allGrants...).useTools(t, "claude", "stdio", 300, analysis(t)...)
	contains(t, got, "[120 rows x 3 columns]", "North      54", `"type":"image"`)
	lacks(t, got, "dataframe", "x_ticks")
	equal(t, "pictures", strings.Count(got, "iVBOR"), 1)
	var results []int
	for _, message := range decode[struct {
		Messages []struct{ Content json.RawMessage }
	}](t, got).Messages {
		if bytes.Contains(message.Content, []byte(`"tool_result"`)) {
			results = append(results, len(message.Content))
		}
	}
	t.Log("the bytes of each result in the last request:", results)
	equal(t, "calls", len(results), len(analysis(t)))
}
