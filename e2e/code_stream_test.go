package e2e

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// transcript streams a cell, and returns its output with each result's text in brackets. It calls reading for each part.
func (b box) transcript(t *testing.T, cell api.Cell, reading func()) string {
	t.Helper()
	var all strings.Builder
	end := must(b.StreamCode(t.Context(), api.StreamCodeRequest{InSandbox: b.InSandbox, Cell: cell}, func(out api.Output) error {
		reading()
		for _, chunk := range out.Chunks {
			all.WriteString(chunk.Data)
		}
		return nil
	}, func(r api.Result) error {
		all.WriteString("[" + r.Text + "]")
		return nil
	}))(t)
	equal(t, "the cell's error", end.Error, nil)
	return all.String()
}

func TestStreamHasResultsAndOutputInTheOrderOfTheCell(t *testing.T) {
	b := oneCodeBox(t)
	const rounds = 300
	var want strings.Builder
	for i := range rounds {
		fmt.Fprintf(&want, "é %d\n[%d]", i, i)
	}
	want.WriteString("last\n[-1]")
	for language, code := range map[api.Language]string{
		api.Python:     "for i in range(%d): print('é', i); display(i)\nprint('last'); -1",
		api.JavaScript: "for (let i = 0; i < %d; i++) { console.log(`é ${i}`); display(i) }\nconsole.log('last'); -1",
	} {
		cell := api.Cell{Language: language, Code: fmt.Sprintf(code, rounds)}
		equal(t, string(language), b.transcript(t, cell, func() {}), want.String())
	}
}

func TestSlowReaderOfACellThatDisplaysMissesNothing(t *testing.T) {
	t.Parallel()
	testenv.NeedPrograms(t, "python3")
	b := startServer(t, ownMode(), "--log-cap", "1MiB", "--spares", "0").rent(t, api.CreateSandboxRequest{})
	stall := sync.OnceFunc(func() { time.Sleep(500 * time.Millisecond) })
	got := b.transcript(t, api.Cell{Code: "for i in range(400): print('x' * 50_000); display(1)"}, stall)
	if want := strings.Repeat(strings.Repeat("x", 50_000)+"\n[1]", 400); got != want {
		t.Errorf("got %d bytes that are not the %d which the cell has given", len(got), len(want))
	}
}

func TestThreadThatDisplaysDoesNotCostItsContext(t *testing.T) {
	b := oneCodeBox(t)
	b.py(t, `
import sys, threading
sys.setswitchinterval(1e-6)
n = 0
def chatter():
    while n < 100: display("")
threading.Thread(target=chatter).start()`)
	for range 100 {
		b.py(t, "n += 1")
	}
	equal(t, "the count", strings.TrimSpace(b.py(t, "n")), "100")
}

func TestResultDoesNotCutIntoALineThatEndsLikeASecret(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{})
	value := "start" + newValue()
	cell := api.Cell{Code: "print(end='a start'); display(1); print(end=', a start'); 2", Env: s.secret(t, "a/b", value)}
	equal(t, "the stream", b.transcript(t, cell, func() {}), "a start[1], a start[2]")
	cell.Code = "import sys; sys.stderr.write('start'); display(1); print('whole line'); 2"
	contains(t, b.transcript(t, cell, func() {}), "[1]whole line\n")
}

func TestStreamTellsOfWhatWasPrintedBetweenCells(t *testing.T) {
	b := oneCodeBox(t)
	b.value(t, api.Bash, "(until [ -e go ]; do sleep 0.01; done; echo late; touch printed) &")
	b.sh(t, "touch go; until [ -e printed ]; do sleep 0.02; done")
	contains(t, (<-b.begin(t, api.Cell{Language: api.Bash, Code: "echo now"}).ended).Note, "5 bytes between cells")
}

func TestStalledReaderDoesNotCostAnInterruptedCellItsContext(t *testing.T) {
	t.Parallel()
	testenv.NeedPrograms(t, "node")
	b := startServer(t, ownMode(), "--log-cap", "1MiB", "--spares", "0").rent(t, api.CreateSandboxRequest{})
	b.value(t, api.JavaScript, "let x = 1")
	cell := api.Cell{Language: api.JavaScript, Code: "for (;;) console.log('x'.repeat(50_000))", TimeoutS: 600}
	stall := func(out api.Output) error {
		p, last := b.process(out.ProcessID), int64(-1)
		eventually(t, "the cell is held back", func() bool {
			time.Sleep(200 * time.Millisecond)
			before := last
			last = p.output(t, api.OutputQuery{TailBytes: 1}).Cursor
			return last == before
		})
		must(p.kill(t, ""))(t)
		return io.EOF
	}
	_, err := b.StreamCode(t.Context(), api.StreamCodeRequest{InSandbox: b.InSandbox, Cell: cell}, stall, nil)
	equal(t, "the stream was left", errors.Is(err, io.EOF), true)
	equal(t, "the variable", b.value(t, api.JavaScript, "console.log(x)"), "1\n")
}
