package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

const progressBar = `for i in $(seq 100); do printf '\r\033[32m%3d%%\033[0m' $i; done; echo; echo '"done"'`

// redrawn ends the heading of a section that has lost text.
const redrawn = " (redrawn text is left out; cat -v shows it) ---\n"

// afterFields returns a result's text without its line of JSON.
func afterFields(t *testing.T, r toolResult) string {
	t.Helper()
	fields, sections, _ := strings.Cut(r.Content[0].Text, "\n")
	decode[struct{}](t, fields)
	return sections
}

func TestAModelGetsPlainTextAndTheLastStateOfAProgressBar(t *testing.T) {
	t.Parallel()
	b := sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{})
	const lastState = "100%\n\"done\"\n"
	ran := b.tool(t, "rent_exec", b.arguments(fmt.Sprintf(`"cmd":%q`, progressBar+"; printf oops >&2; exit 3")))
	equal(t, "rent_exec", afterFields(t, ran), "--- stdout"+redrawn+lastState+"--- stderr ---\noops")
	contains(t, ran.Content[0].Text, `"exit_code":3`)
	equal(t, "the frames in structuredContent",
		strings.Count(decode[api.ExecResult](t, string(ran.Structured)).Stdout, "\r\x1b[32m"), 100)

	job := b.tool(t, "executor_run", fmt.Sprintf(`{"command":%q,"wait":120,"ephemeral":true}`, progressBar))
	equal(t, "executor_run", afterFields(t, job), "--- output"+redrawn+lastState)
	p := b.start(t, progressBar)
	output := b.tool(t, "rent_get_process_output", b.arguments(`"process_id":"`+p.ProcessID+`","wait_for_exit":true`))
	equal(t, "rent_get_process_output", afterFields(t, output), "--- stdout at 0"+redrawn+lastState)
	p = b.startWithStdin(t, "cat")
	echo := b.tool(t, "rent_write_stdin", b.arguments(`"process_id":"`+p.ProcessID+`","data":"a\rb\n","wait_ms":60000`))
	equal(t, "rent_write_stdin", afterFields(t, echo), "--- stdout at 0 (␍ is a carriage return) ---\na␍b\n")

	const source = "say \"hi\\n\"\r\n\tend\r"
	must(b.write(t, "source", source))(t)
	read := toolCall("rent_read_file", b.arguments(`"path":"source"`))
	equal(t, "a file, which is exact", afterFields(t, b.tool(t, "rent_read_file", b.arguments(`"path":"source"`))),
		"--- content ---\n"+source)
	lacks(t, b.http(t, "POST", "/mcp?results=text", read).body, "structuredContent")
	contains(t, b.http(t, "POST", "/mcp?results=both", read, "User-Agent", "claude-code/2").body, "structuredContent")
}

func (b box) shownToModel(t *testing.T, cmd string) toolResult {
	t.Helper()
	return b.tool(t, "rent_exec", b.arguments(fmt.Sprintf(`"cmd":%q`, cmd)))
}

func TestLongProgressBarsLeaveRoomForWhatIsBetweenThem(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.add(t, "home")
	b := f.add(t, "door", noRoom...).rent(t, api.CreateSandboxRequest{})
	bars := func(steps int) string {
		return fmt.Sprintf(`bar() { printf "\r$1 %%d/%d" $(seq %[1]d); echo; }; `, steps) +
			"bar Downloading; echo IMPORTANT WARNING; bar Installing"
	}
	run := func(cmd string) toolResult {
		return b.tool(t, "executor_run", fmt.Sprintf(`{"command":%q,"wait":120,"ephemeral":true}`, cmd))
	}
	const want = redrawn + "Downloading 1500/1500\nIMPORTANT WARNING\nInstalling 1500/1500\n"
	for _, r := range []toolResult{
		b.shownToModel(t, bars(1500)), run(bars(1500)),
		b.tool(t, "rent_run_code", b.arguments(fmt.Sprintf(`"language":"bash","code":%q`, bars(1500)))),
	} {
		contains(t, r.Content[0].Text, want)
		lacks(t, r.Content[0].Text, "omitted")
		lacks(t, r.Content[0].Text, `"more":true`)
		raw := decode[struct{ Stdout, Output, Tail string }](t, string(r.Structured))
		contains(t, raw.Stdout+raw.Output, "\rDownloading 1/1500\rDownloading 2/1500")
		equal(t, "structuredContent is within max_bytes", len(raw.Stdout+raw.Output+raw.Tail) <= 8192, true)
	}

	long := bars(1500) + "; seq 20000"
	for cmd, end := range map[string]string{long: "\n20000\n", bars(200_000): "Installing 200000/200000\n"} {
		shown := b.shownToModel(t, cmd).Content[0].Text
		contains(t, shown, "bytes omitted", "The middle of the output", end)
		equal(t, "the text is cut", len(shown) < 9000, true)
	}
	page, all := run(long), ""
	contains(t, page.Content[0].Text, want, "\n20000\n")
	for {
		fields, sections, _ := strings.Cut(page.Content[0].Text, "\n")
		_, output, _ := strings.Cut(sections, " ---\n")
		output, _, _ = strings.Cut(output, "--- tail")
		all += strings.ReplaceAll(output, "\n", "")
		job := decode[api.Job](t, fields)
		if !job.More {
			break
		}
		page = b.tool(t, "executor_job", fmt.Sprintf(`{"job_id":%q,"result_offset":%d}`, job.JobID, job.NextOffset))
	}
	equal(t, "the pages have every line", strings.HasSuffix(all, "1500/1500"+b.sh(t, `seq 20000 | tr -d '\n'`)), true)
}

func TestCarriageReturnsInDataCoverNothing(t *testing.T) {
	t.Parallel()
	b := sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{})
	must(b.write(t, "w.csv", "name,amount\r\nalice,1000\r\nbob,25\r\n"))(t)
	for cmd, want := range map[string]string{
		`awk -F, '{print $2, $1}' w.csv`:              "amount␍ name\n1000␍ alice\n25␍ bob\n",
		`paste -d, w.csv w.csv | tail -1`:             "bob,25␍,bob,25\n",
		`tr -d '\n' <w.csv`:                           "name,amount␍alice,1000␍bob,25␍",
		`tr -d '\n' <w.csv | grep --color=always bob`: "name,amount␍alice,1000␍bob,25\n",
	} {
		equal(t, cmd, afterFields(t, b.shownToModel(t, cmd)), "--- stdout (␍ is a carriage return) ---\n"+want)
	}
}

func TestASecretThatColoursSplitIsMasked(t *testing.T) {
	s, value := oneProject(t, allGrants...), newValue()
	env := s.secret(t, "a/b", "SECRET-"+value)
	b := s.rent(t, api.CreateSandboxRequest{Env: env})
	const grep = `echo "KEY=$S" | grep --color=always SECRET`
	p := b.start(t, grep)
	cell := func(code string) string {
		return b.tool(t, "rent_run_code", b.arguments(fmt.Sprintf(`"code":%q`, code))).Content[0].Text
	}
	job := fmt.Sprintf(`{"command":%q,"env":{"S":%q},"wait":120,"ephemeral":true}`, grep, env["S"])
	for _, shown := range []string{
		b.shownToModel(t, grep).Content[0].Text,
		s.tool(t, "executor_run", job).Content[0].Text,
		cell("!" + grep),
		cell("import subprocess\nraise Exception(subprocess.getoutput('" + grep + "'))"),
		textOf(p.output(t, api.OutputQuery{WaitForExit: true, Await: api.Await{StripANSI: true}})),
	} {
		contains(t, shown, "KEY=[masked:a/b]")
		lacks(t, shown, value)
	}
}

func (b box) readLines(t *testing.T, first, last, maxBytes int) (api.FileContent, error) {
	request := api.ReadFileRequest{AtPath: b.at("file"), StartLine: first, EndLine: last}
	request.MaxBytes = maxBytes
	return b.ReadFile(t.Context(), request)
}

func TestARangeOfLinesIsRead(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.sh(t, "seq 100000 >file")
		equal(t, "over MCP",
			afterFields(t, b.tool(t, "rent_read_file", b.arguments(`"path":"file","start_line":100,"end_line":140`))),
			"--- content ---\n"+b.sh(t, "seq 100 140"))
		contains(t, b.tool(t, "rent_read_file", b.arguments(`"path":"file","offset":10,"limit":3`)).Content[0].Text,
			"pass start_line and end_line")
		zeros := b.arguments(`"path":"file","offset":2,"start_line":0,"end_line":0,"max_bytes":4`)
		equal(t, "with zeros", afterFields(t, b.tool(t, "rent_read_file", zeros)), "--- content ---\n2\n3\n")
		equal(t, "far in", must(b.readLines(t, 99999, 200000, 0))(t).Content, "99999\n100000\n")
		for _, c := range []struct {
			file                  string
			first, last, maxBytes int
			want                  string
			end                   int
			more                  bool
		}{
			{"\uFEFFa\r\n\r\nc\r\nd", 2, 3, 0, "\r\nc\r\n", 3, false},
			{"a\nb\nc", 0, 1, 0, "a\n", 1, false},
			{"a\nb\nc", 2, 0, 0, "b\nc", 3, false},
			{"a\nb\nc", 3, 9, 1, "c", 3, false},
			{"aa\nbb\ncc\n", 1, 3, 8, "aa\nbb\n", 2, true},
			{"a\none two three\n", 2, 2, 10, "one two ", 0, true},
			{"ééé\n", 1, 1, 3, "é", 0, true},
			{"", 1, 5, 0, "", 0, false},
		} {
			must(b.write(t, "file", c.file))(t)
			got := must(b.readLines(t, c.first, c.last, c.maxBytes))(t)
			equal(t, fmt.Sprint(c), []any{got.Content, got.EndLine, got.More}, []any{c.want, c.end, c.more})
		}
		for _, file := range []string{"a\nb", "a\nb\n"} {
			must(b.write(t, "file", file))(t)
			refused(t, errorOf(b.readLines(t, 3, 0, 0)), api.InvalidArgument, "past the end", "line 2")
			refused(t, errorOf(b.readLines(t, 9, 0, 0)), api.InvalidArgument, "past the end", "line 2")
		}
		refused(t, errorOf(b.readLines(t, 2, 1, 0)), api.InvalidArgument, "at least start_line")
		both := api.ReadFileRequest{AtPath: b.at("file"), StartLine: 1, Offset: 1}
		refused(t, errorOf(b.ReadFile(t.Context(), both)), api.InvalidArgument, "leave out offset")
	})
}

func TestPartsOfAFileEndWithALineAndAreMasked(t *testing.T) {
	s, value := oneProject(t, allGrants...), newValue()
	const mark = "[masked:a-service/with-a-name-that-is-longer-than-its-value]"
	b := s.rent(t, api.CreateSandboxRequest{Env: s.secret(t, mark[len("[masked:"):len(mark)-1], value)})
	b.sh(t, `for i in $(seq 300); do echo "line $i has $S in it"; echo "and this has only words"; done >file`)
	want := b.sh(t, "cat file")
	equal(t, "a range", must(b.readLines(t, 3, 5, 0))(t).Content, strings.Join(strings.SplitAfter(want, "\n")[2:5], ""))
	var byOffset, byLine string
	for part := (api.FileContent{More: true}); part.More; byOffset += part.Content {
		part = call[api.FileContent](t, s, "rent_read_file",
			b.arguments(fmt.Sprintf(`"path":"file","offset":%d`, part.NextOffset)))
		equal(t, "a part is whole lines, within the limit",
			strings.HasSuffix(part.Content, "\n") && len(part.Content) <= 8192, true)
	}
	for part := (api.FileContent{More: true}); part.More; byLine += part.Content {
		part = must(b.readLines(t, part.EndLine+1, 0, 1000))(t)
		equal(t, "its lines", strings.Count(part.Content, "\n"), part.EndLine-part.StartLine+1)
	}
	contains(t, want, mark)
	equal(t, "by offset", byOffset, want)
	equal(t, "by line", byLine, want)
}

func TestAPartOfAFileFillsItsRoom(t *testing.T) {
	s := oneProject(t, allGrants...)
	for name, value := range map[string]string{
		"a/short-value-with-a-name-that-is-long": newValue()[:12], "a/long": strings.Repeat(newValue(), 8),
	} {
		b := s.rent(t, api.CreateSandboxRequest{Env: s.secret(t, name, value)})
		b.sh(t, `for i in $(seq 1000); do echo "k=$S"; done >file`)
		line := "k=[masked:" + name + "]\n"
		for _, room := range []int{len(line), 100, 8192} {
			want := strings.Repeat(line, room/len(line))
			part := call[api.FileContent](t, s, "rent_read_file",
				b.arguments(fmt.Sprintf(`"path":"file","max_bytes":%d`, room)))
			equal(t, "by offset", part.Content, want)
			part = must(b.readLines(t, 3, 900, room))(t)
			equal(t, "by line", []any{part.Content, part.EndLine}, []any{want, 2 + room/len(line)})
		}
		part := must(b.readLines(t, 3, 4, 100))(t)
		equal(t, "a range", []any{part.Content, part.EndLine}, []any{line + line, 4})
		must(b.write(t, "file", "a "+strings.Repeat("x", 20_000)))(t)
		equal(t, "a long word",
			len(call[api.FileContent](t, s, "rent_read_file", b.arguments(`"path":"file"`)).Content), 8192)
	}
}

func TestEditsNameTheirLinesAndLandTogether(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Env: s.secret(t, "a/b", newValue())})
		const before = "one\r\nsame\r\n\r\nsame same\r\ntwo\r\n"
		must(b.write(t, "file", before))(t)
		edit := func(more string) string {
			return b.tool(t, "rent_edit_file", b.arguments(`"path":"file",`+more)).Content[0].Text
		}
		large := fmt.Sprintf(`{"old":"one","new":"%s"}`, strings.Repeat("x", 1<<20))
		for arguments, want := range map[string]string{
			`"old":"same","new":"x"`:                                               "3 times, on lines 2 and 4;",
			`"edits":[{"old":"one","new":"1"},{"old":"same","new":"x"}]`:           "edits[1].old occurs 3 times",
			`"edits":[{"old":"one","new":"1"},{"old":"one","new":"x"}]`:            "edits[1].old does not occur",
			`"edits":[{"old":"one","new":"1"},{"old":"two","new":"[masked:a/b]"}]`: "only stands for a secret",
			`"edits":[{"old":"one"}]`:                                              "edits[0].new is required",
			`"edits":[{"old":"one","new":"1"}],"old":"a","new":""`:                 "give either",
			`"edits":[` + large + "," + large + "]":                                "2 MiB in all",
			`"old":"one"`:                                                          "new is required",
			`"new":"one"`:                                                          "old is required",
		} {
			contains(t, edit(arguments), want)
		}
		equal(t, "after the refusals", b.sh(t, "cat file"), before)
		edits := []api.Edit{{Old: "one", New: "private"}, {Old: "same", ReplaceAll: true}, {Old: "private", New: "1"}}
		edited := must(b.EditFile(t.Context(), api.EditFileRequest{AtPath: b.at("file"), Edits: edits}))(t)
		equal(t, "what was made", []any{edited.Replaced, b.sh(t, "cat file")}, []any{5, "1\r\n\r\n\r\n \r\ntwo\r\n"})
		trail := fmt.Sprint(s.events(t, api.EventFilter{}))
		contains(t, trail, "(3 entries)")
		lacks(t, trail, "private")
		b.sh(t, "yes | head -100 >file")
		contains(t, edit(`"old":"y","new":"n"`), "100 times, on lines 1, 2, 3,", "20 and later ones")
	})
}

func TestOneCallWaitsForAnEndOrAPort(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.start(t, "echo early; sleep 0.3; echo late; exit 4")
		ended := p.output(t, api.OutputQuery{WaitForExit: true})
		equal(t, "at its end", []any{textOf(ended), ended.Outcome}, []any{"early\nlate\n", exited(4)})
		equal(t, "the CLI's status", finish(t, b.cli("sandbox", "wait", b.SandboxID, p.ProcessID)).status, 4)
		equal(t, "the port of a process that failed", *p.output(t, api.OutputQuery{WaitForPort: 8000}).Listening, false)
		contains(t, finish(t, b.cli("sandbox", "wait", b.SandboxID, p.ProcessID, "--port", "8000")).stderr,
			"nothing listens")

		p = b.start(t, untilReleased+"; exec python3 -m http.server 8000")
		briefly := api.Await{WaitMS: 1}
		contains(t, p.output(t, api.OutputQuery{WaitForExit: true, Await: briefly}).Note, "not ended yet")
		contains(t, p.output(t, api.OutputQuery{WaitForPort: 8000, Await: briefly}).Note, "Nothing takes connections")
		daemon := b.start(t, "(sleep 0.5; touch go; exec python3 -m http.server 8001) >/dev/null 2>&1 &")
		patiently := api.Await{WaitMS: 120_000}
		equal(t, "a server", *p.output(t, api.OutputQuery{WaitForPort: 8000, Await: patiently}).Listening, true)
		equal(t, "a daemon", *daemon.output(t, api.OutputQuery{WaitForPort: 8001, Await: patiently}).Listening, true)
		equal(t, "the CLI", finish(t, b.cli("sandbox", "wait", b.SandboxID, p.ProcessID, "--port", "8000")).status, 0)

		zero := b.arguments(`"process_id":"` + p.ProcessID + `","wait_for_port":0`)
		equal(t, "with port 0", call[api.Output](t, b.server, "rent_get_process_output", zero).Listening, nil)
		two := b.arguments(`"process_id":"` + p.ProcessID + `","wait_for_exit":true,"wait_for":"x"`)
		contains(t, b.tool(t, "rent_get_process_output", two).Content[0].Text, "only one of")
	})
}

func TestNothingListensInAPausedSandbox(t *testing.T) {
	eachPausing(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		p, port := b.start(t, "exec python3 -m http.server 8000"), api.OutputQuery{WaitForPort: 8000}
		equal(t, "at first", *p.output(t, port).Listening, true)
		b.pause(t)
		paused := p.output(t, port)
		equal(t, "while it is paused", *paused.Listening, false)
		contains(t, paused.Note, "rent_resume_sandbox")
		b.resume(t)
		equal(t, "afterwards", *p.output(t, port).Listening, true)
	})
}
