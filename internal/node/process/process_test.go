package process_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/testenv"
)

const id = "prc_1"

// A fixture is a process that has not started, and a guest to run it.
type fixture struct {
	*process.Process
	logs   process.Logs
	client *guestclient.Client
	guest  *fake.Guest
	ends   atomic.Int32
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	r := &fake.Runtime{}
	m, err := sandbox.Open(sandbox.Config{State: state.Folder(t.TempDir()), Runtime: r, Monitor: &capacity.Monitor{}})
	testenv.Check(t, err)
	t.Cleanup(m.Close)
	s, err := m.Create(t.Context(), sandbox.Request{Spec: runtime.Spec{Image: &image.Image{}}})
	testenv.Check(t, err)
	t.Cleanup(s.Close)
	f := &fixture{logs: process.Logs{Folder: t.TempDir(), Cap: outlog.MinCap}, client: s.Guest, guest: r.Guest(s.Name)}
	f.Process = f.logs.New(id, func(outlog.Ending) {
		f.ends.Add(1)
		testenv.Equal(t, "the end that others see before its owner has it", f.Ending().Reason, "")
	})
	return f
}

func (f *fixture) prepare(t *testing.T, script string) *process.Prepared {
	t.Helper()
	prepared, err := f.Prepare(f.client, guestapi.Start{Script: script})
	testenv.Check(t, err)
	return prepared
}

func TestCommandRunsOnlyWhenItIsToldTo(t *testing.T) {
	f := newFixture(t)
	f.prepare(t, "cancelled").Cancel()
	testenv.Equal(t, "the refusal", api.CodeOf(f.prepare(t, fake.Refuse).Run()), api.InvalidArgument)
	logs, _ := os.ReadDir(f.logs.Folder)
	testenv.Equal(t, "logs", len(logs), 0)

	testenv.Check(t, f.prepare(t, "run").Run())
	<-f.Done()
	testenv.Equal(t, "what ran", fmt.Sprint(f.guest.Ran()), "[run]")
	summary, err := f.Summary(1024)
	testenv.Check(t, err)
	testenv.Equal(t, "the output", summary.Stdout, "run")
}

func TestReadersMissNoOutput(t *testing.T) {
	f := newFixture(t)
	want := fake.Block
	var readers sync.WaitGroup
	copies := make([]bytes.Buffer, 4)
	for i := range copies {
		readers.Go(func() { // from before the start on
			_, err := f.Copy(t.Context(), api.RawQuery{Stream: api.BothStreams}, &copies[i])
			testenv.Equal(t, "the error", err, nil)
		})
	}
	testenv.Check(t, f.prepare(t, fake.Block).Run())
	awaited := make(chan api.Output)
	go func() {
		query := api.OutputQuery{Await: api.Await{WaitFor: "line 199", WaitMS: 600_000}, Bounded: api.Bounded{MaxBytes: 1 << 16}}
		out, _ := f.Output(t.Context(), query)
		awaited <- out
	}()
	for n := range 200 {
		line := fmt.Sprintln("line", n)
		f.guest.Print(id, line)
		want += line
	}
	out := <-awaited
	testenv.Equal(t, "the wait was woken while it ran", out.Running && strings.Contains(process.Join(out.Chunks, ""), "199"), true)
	f.guest.Exit(id)
	readers.Wait()
	for _, copied := range copies {
		testenv.Equal(t, "the output", copied.String(), want)
	}
}

func TestOnlyOneOfManyEndsCounts(t *testing.T) {
	f := newFixture(t)
	var enders sync.WaitGroup
	enders.Go(func() { testenv.Equal(t, "the error of a kill from before the start", f.Kill(t.Context(), 0), nil) })
	testenv.Check(t, f.prepare(t, fake.Block).Run())
	enders.Go(func() { f.guest.Exit(id) })
	enders.Go(func() { f.Finish(outlog.Ending{Reason: api.ReasonTimeout}) })
	enders.Go(f.guest.Die)
	enders.Wait()
	<-f.Done()
	testenv.Equal(t, "ends", f.ends.Load(), 1)
}

func TestEndOfAGuestThatDiesIsTheExpectedOne(t *testing.T) {
	for _, reason := range []api.Reason{api.ReasonLost, api.ReasonSandboxEnded} {
		t.Run(string(reason), func(t *testing.T) {
			f := newFixture(t)
			testenv.Check(t, f.prepare(t, fake.Block).Run())
			if reason != api.ReasonLost {
				f.Expect(reason)
			}
			f.guest.Die()
			<-f.Done()
			testenv.Equal(t, "the end", f.Ending().Reason, reason)
		})
	}
}

func TestLogTellsTheEndOnceTheGuestHasGone(t *testing.T) {
	f := newFixture(t)
	testenv.Check(t, f.prepare(t, "hello").Run())
	<-f.Done()
	later := f.logs.New(id, func(outlog.Ending) {})
	testenv.Equal(t, "it has begun", later.Began(), true)
	later.Resume(guestclient.Exited())
	testenv.Equal(t, "the end", later.Ending(), f.Ending())
}
