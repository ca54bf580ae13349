package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/api"
)

func TestCharacterSplitByAPauseIsReadWhole(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.startWithStdin(t, `printf '\360\237'; echo between >&2; read; printf '\230\200\n'`)
		during := p.await(t, "between")
		must(p.send(t, api.Input{Data: "\n"}))(t)
		after := p.output(t, api.OutputQuery{Cursor: during.Cursor, Await: awaiting("\n")})
		equal(t, "both polls", textOf(during)+textOf(after), "between\n\U0001F600\n")
		equal(t, "lossy", during.Lossy || after.Lossy, false)
	})
}

func TestTextIsCutBetweenCharacters(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		const want = "aé文😀é文😀z"
		p := b.process(b.exec(t, "printf "+want).ProcessID)
		for limit := 1; limit <= 6; limit++ {
			got := ""
			for out := (api.Output{More: true}); out.More; got += textOf(out) {
				out = p.output(t, api.OutputQuery{Cursor: out.Cursor, Bounded: api.Bounded{MaxBytes: limit}})
			}
			equal(t, fmt.Sprint("pages of ", limit), got, want)
		}
		equal(t, "the tail", textOf(p.output(t, api.OutputQuery{TailBytes: 7})), "😀z")
	})
}

func TestBinaryOutputIsLossyAsTextAndExactAsBase64(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		result := b.exec(t, `printf 'x\000y\377z'`)
		equal(t, "stdout", result.Stdout, "x\uFFFDy\uFFFDz")
		equal(t, "lossy", result.Lossy, true)
		exact := b.process(result.ProcessID).output(t, api.OutputQuery{Encoding: api.Base64})
		equal(t, "base64", textOf(exact), base64.StdEncoding.EncodeToString([]byte("x\x00y\xffz")))
		equal(t, "an unfinished character at the end", b.exec(t, `printf 'a\360\237'`).Stdout, "a\uFFFD")
	})
}

func TestOutputOfAShortCommandIsNeverLost(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		for range 200 {
			p := b.start(t, "echo boom >&2; exit 3")
			for _, out := range []api.Output{p.wait(t), p.output(t, api.OutputQuery{})} {
				equal(t, "chunks", out.Chunks, []api.Chunk{{Stream: "stderr", Data: "boom\n"}})
				equal(t, "outcome", out.Outcome, exited(3))
			}
		}
	})
}

func TestLongOutputOverMCPKeepsItsStartAndEnd(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		answer := b.tool(t, "rent_exec", `{"sandbox_id":"`+b.SandboxID+`","cmd":"echo FIRST; printf '%0300000d\\n' 0; echo LAST; exit 1"}`)
		result := decode[api.ExecResult](t, string(answer.Structured))
		equal(t, "the text", afterFields(t, answer), "--- stdout ---\n"+result.Stdout)
		equal(t, "outcome", result.Outcome, exited(1))
		const total = 300_012
		if !strings.HasPrefix(result.Stdout, "FIRST\n") || !strings.HasSuffix(result.Stdout, "LAST\n") || len(result.Stdout) > 8192 {
			t.Errorf("stdout has %d bytes: %.20q", len(result.Stdout), result.Stdout)
		}
		start, end, _ := strings.Cut(result.Stdout, fmt.Sprintf("\n[... %d bytes omitted ...]\n", result.OmittedBytes))
		equal(t, "shown and omitted", len(start)+len(end)+int(result.OmittedBytes), total)
		contains(t, result.Note, "rent_get_process_output", "cursor "+strconv.Itoa(len(start)))
		equal(t, "the whole", len(textOf(b.process(result.ProcessID).wait(t))), total)
	})
}

func TestLogPastItsCapKeepsItsStartAndNewestPart(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--log-cap", "1MiB")
	b := s.rent(t, api.CreateSandboxRequest{})
	p := b.start(t, "echo START; head -c 200M /dev/zero; echo END")
	const total = 200<<20 + 10
	must(s.FollowProcess(t.Context(), api.StreamProcessRequest{InProcess: p.InProcess, StreamQuery: api.StreamQuery{Cursor: total}}, func(api.Output) error { return nil }))(t)

	out := p.output(t, api.OutputQuery{Bounded: api.Bounded{MaxBytes: 4 << 20}})
	text := textOf(out)
	if !strings.HasPrefix(text, "START\n") || !strings.HasSuffix(text, "END\n") {
		t.Errorf("the log reads %.10q...%q", text, text[len(text)-10:])
	}
	equal(t, "read and dropped", int64(utf8.RuneCountInString(text))+out.DroppedBytes, total)
	equal(t, "cursor", out.Cursor, total)
	if size := must(os.Stat(s.state.Path("logs/" + p.ProcessID)))(t).Size(); size > 3<<19 {
		t.Errorf("the log takes %d bytes", size)
	}
	if peak := must(strconv.Atoi(strings.Fields(b.sh(t, "grep VmHWM /proc/1/status"))[1]))(t); peak > 50<<10 {
		t.Errorf("the guest has used %d KiB", peak)
	}
	raw := s.http(t, "GET", p.path()+"/raw", "")
	equal(t, "the trailer", raw.Trailer.Get("Sublet-Dropped-Bytes"), strconv.Itoa(total-len(raw.body)))
}

func TestWaitingForOutput(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.startWithStdin(t, "echo booting; read; printf 'listening on '; sleep 0.1; echo 8080; read")
		first := p.output(t, api.OutputQuery{Await: api.Await{WaitMS: 60_000}})
		equal(t, "the first output", textOf(first), "booting\n")

		early := p.output(t, api.OutputQuery{Cursor: first.Cursor, Await: api.Await{WaitMS: 50, WaitFor: "booting"}})
		equal(t, "a match before the cursor", *early.Matched, false)

		written := must(p.send(t, api.Input{Data: "\n", Await: awaiting(`^listening on \d+$`)}))(t)
		equal(t, "a match across two writes", *written.Matched && written.Running, true)
		equal(t, "the output since the write", textOf(written.Output), "listening on 8080\n")

		ended := must(p.send(t, api.Input{Data: "\n", Await: awaiting("never")}))(t)
		equal(t, "the end without a match", *ended.Matched || ended.Running, false)

		_, err := b.ProcessOutput(t.Context(), api.ProcessOutputRequest{InProcess: p.InProcess, OutputQuery: api.OutputQuery{Await: awaiting("(hunter2")}})
		refused(t, err, api.InvalidArgument, "wait_for")
		lacks(t, err.Error(), "hunter2")
	})
}

func TestSearchingALongLog(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.process(b.exec(t, `seq 400000; sleep 0.1; printf '\033[31merror\033[0m: bad\n' >&2; sleep 0.1; printf last`).ProcessID)
		found := p.output(t, api.OutputQuery{Grep: `^(2|399999|error: .*|last)$`, Await: api.Await{StripANSI: true}})
		equal(t, "matches", found.Chunks, []api.Chunk{
			{Stream: "stdout", Data: "2\n", Offset: 2},
			{Stream: "stdout", Data: "399999\n", Offset: 2688881},
			{Stream: "stderr", Data: "error: bad\n", Offset: 2688895},
			{Stream: "stdout", Data: "last", Offset: 2688915},
		})
		paged := ""
		for out := (api.Output{More: true}); out.More; paged += textOf(out) {
			out = p.output(t, api.OutputQuery{Cursor: out.Cursor, Grep: `^\d00000$`, Bounded: api.Bounded{MaxBytes: 15}})
		}
		equal(t, "matches page by page", paged, "100000\n200000\n300000\n400000\n")
		equal(t, "the tail", textOf(p.output(t, api.OutputQuery{TailBytes: 8})), "bad\nlast")
	})
}

func TestStreamsResumeAndEnd(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.start(t, `echo one; sleep 0.2; echo two >&2; sleep 0.2; printf 'three\377'; exit 4`)
		equal(t, "raw stdout", b.http(t, "GET", p.path()+"/raw?stream=stdout", "").body, "one\nthree\xff")
		equal(t, "raw stderr", b.http(t, "GET", p.path()+"/raw?stream=stderr", "").body, "two\n")

		events := b.http(t, "GET", p.path()+"/stream", "", "Last-Event-ID", "4")
		equal(t, "media type", events.Header.Get("Content-Type"), "text/event-stream")
		contains(t, events.body, "id: 14\nevent: output\n", `{"stream":"stderr","data":"two\n","offset":4}`, "event: end\n", `"exit_code":4`)
		lacks(t, events.body, "one")
	})
}
