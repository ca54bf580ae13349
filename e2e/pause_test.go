package e2e

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// eachPausing runs a test on a server of its own, in each mode that can pause. In the others it checks the refusal.
func eachPausing(t *testing.T, test func(*testing.T, *server), flags ...string) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, append(flags, "--spares", "0")...)
		b := s.rent(t, api.CreateSandboxRequest{})
		if b.sandbox.Features.Pause {
			must(s.TerminateSandbox(t.Context(), b.InSandbox))(t)
			test(t, s)
			return
		}
		refused(t, errorOf(s.PauseSandbox(t.Context(), b.InSandbox)), api.Unsupported, "freezer")
		refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{AutoPause: true})), api.Unsupported, "freezer")
		overE2B := s.http(t, "POST", "/e2b/sandboxes/"+strings.TrimPrefix(b.SandboxID, "lse_")+"/pause", "{}",
			"X-Api-Key", s.Token)
		contains(t, overE2B.body, "pause with mode: 'filesystem'")
		testenv.Need(t, m == asSubordinate || m == asSingle, "a cgroup that the server can write to")
	})
}

// counter prints 1, 2, 3 and so on from its memory.
const counter = "i=0; while :; do echo $((++i)); sleep 0.02; done"

func (b box) pause(t *testing.T) api.Sandbox {
	t.Helper()
	return must(b.PauseSandbox(t.Context(), b.InSandbox))(t)
}

func (b box) resume(t *testing.T) api.Sandbox {
	t.Helper()
	return must(b.ResumeSandbox(t.Context(), api.ResumeSandboxRequest{InSandbox: b.InSandbox}))(t)
}

// standsStill checks that a counter prints nothing, and returns the pattern of a line that is yet to come.
func standsStill(t *testing.T, p proc) string {
	t.Helper()
	time.Sleep(100 * time.Millisecond) // for what was on its way
	before := p.output(t, api.OutputQuery{})
	after := p.output(t, api.OutputQuery{Cursor: before.Cursor, Await: api.Await{WaitMS: 300}})
	equal(t, "while paused", []any{textOf(after), after.Running}, []any{"", true})
	return "^" + strconv.Itoa(strings.Count(textOf(before), "\n")+3) + "$"
}

func TestPausedSandboxKeepsItsMemoryAcrossARestart(t *testing.T) {
	eachPausing(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		p := b.start(t, counter)
		p.await(t, "^2$")
		paused := b.pause(t)
		equal(t, "the state", paused.State, api.StatePaused)
		equal(t, "a repeat", b.pause(t), paused)
		next := standsStill(t, p)
		for _, err := range []error{
			errorOf(b.try(t, script("true"))), errorOf(b.read(t, "x")), errorOf(p.kill(t, "")), errorOf(p.send(t, api.Input{Data: "x"})),
			errorOf(s.ExtendSandbox(t.Context(), api.ExtendSandboxRequest{InSandbox: b.InSandbox, TimeoutS: 5})),
		} {
			refused(t, err, api.Conflict, "rent_resume_sandbox")
		}
		for state, want := range map[api.State]int{"": 1, api.StatePaused: 1, api.StateRunning: 0} {
			equal(t, "listed as "+string(state), len(must(s.ListSandboxes(t.Context(), api.ListSandboxesRequest{State: state}))(t).Data), want)
		}

		s.crash(t)
		equal(t, "after a restart", b.get(t), paused)
		b.snapshot(t)
		standsStill(t, p)
		if resumed := b.resume(t); resumed.State != api.StateRunning || resumed.PausedAt != nil || time.Until(resumed.TimeoutAt) > 300*time.Second {
			t.Errorf("resumed, it is %+v", resumed)
		}
		p.await(t, next)
		equal(t, "a command", b.sh(t, "echo ok"), "ok\n")

		b.pause(t)
		equal(t, "terminated", must(s.TerminateSandbox(t.Context(), b.InSandbox))(t).State, api.StateTerminated)
		equal(t, "its process", p.wait(t).Reason, api.ReasonSandboxEnded)
		refused(t, errorOf(s.ResumeSandbox(t.Context(), api.ResumeSandboxRequest{InSandbox: b.InSandbox})), api.SandboxEnded)
		equal(t, "its cgroups", s.settled(t, 0).Cgroups, 0)
	})
}

func TestNoDeadlineFiresAcrossAPause(t *testing.T) {
	eachPausing(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		p := b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: counter}, TimeoutS: 4})
		must(s.ExtendSandbox(t.Context(), api.ExtendSandboxRequest{InSandbox: b.InSandbox, TimeoutS: 4}))(t)
		b.pause(t)
		next := standsStill(t, p)
		s.stop(t, syscall.SIGKILL)
		time.Sleep(4 * time.Second)
		s.start(t)
		b.resume(t)
		p.await(t, next)
		equal(t, "the rest of its time", p.wait(t).Reason, api.ReasonTimeout)
	})
}

func TestAutoPausePausesEvenWithNoServer(t *testing.T) {
	eachPausing(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{AutoPause: true})
		p, runOut := b.start(t, counter), api.ExtendSandboxRequest{InSandbox: b.InSandbox, TimeoutS: 1}
		must(s.ExtendSandbox(t.Context(), runOut))(t)
		eventually(t, "it has paused", func() bool { return b.get(t).State == api.StatePaused })
		next := standsStill(t, p)
		b.resume(t)
		p.await(t, next)

		deadline := must(s.ExtendSandbox(t.Context(), runOut))(t).TimeoutAt
		s.stop(t, syscall.SIGKILL)
		time.Sleep(2 * time.Second)
		log := s.state.Path("logs/" + p.ProcessID)
		before := must(os.ReadFile(log))(t)
		time.Sleep(300 * time.Millisecond)
		equal(t, "the log, with no server", must(os.ReadFile(log))(t), before)
		s.start(t)
		equal(t, "paused at", b.get(t).PausedAt, &deadline)
		next = standsStill(t, p)
		b.resume(t)
		p.await(t, next)
	})
}

func TestPausedSandboxEndsAfterItsRetention(t *testing.T) {
	eachPausing(t, func(t *testing.T, s *server) {
		watched, alone := s.rent(t, api.CreateSandboxRequest{}), s.rent(t, api.CreateSandboxRequest{})
		watched.pause(t)
		eventually(t, "it has ended", func() bool { return watched.get(t).EndReason == api.EndTimeout })
		alone.start(t, counter)
		alone.pause(t)
		s.stop(t, syscall.SIGKILL)
		eventually(t, "it has ended by itself", func() bool { return len(s.processes()) == 0 })
		s.start(t)
		if underGVisor() { // which was on disk, where only a server can end it
			eventually(t, "it has ended", func() bool { return alone.get(t).EndReason != "" })
		}
		equal(t, "its end", alone.get(t).EndReason, api.EndTimeout)
	}, "--keep-paused", "2s")
}

func TestExecAnswersWhileItsSandboxIsPaused(t *testing.T) {
	eachPausing(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		answered := make(chan api.ExecResult, 1)
		go func() {
			// A failure leaves the result empty.
			result, _ := b.try(t, api.ExecRequest{Command: api.Command{Cmd: "echo before; touch started; until [ -e go ]; do sleep 0.02; done"}, TimeoutS: 6})
			answered <- result
		}()
		eventually(t, "the command runs", func() bool { return errorOf(b.read(t, "started")) == nil })
		b.pause(t)

		result := <-answered
		equal(t, "running, paused, timed out and the output", []any{result.Running, result.Paused, result.TimedOut, result.Stdout}, []any{true, true, false, "before\n"})
		contains(t, result.Note, "paused", "rent_resume_sandbox")
		b.resume(t)
		must(b.write(t, "go", ""))(t)
		equal(t, "its end", b.process(result.ProcessID).wait(t).Outcome, exited(0))
	})
}
