package lease_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/controltest"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A rented is a sandbox of a test's server, which may have been started again since.
type rented struct {
	*controltest.Server
	t     *testing.T
	id    string
	guest *fake.Guest
}

func rent(t *testing.T, r api.CreateSandboxRequest) rented {
	t.Helper()
	t.Parallel()
	return rentOn(t, controltest.New(t, &fake.Runtime{}, 8), r)
}

func rentOn(t *testing.T, s *controltest.Server, r api.CreateSandboxRequest) rented {
	t.Helper()
	if r.TimeoutS == 0 {
		r.TimeoutS = 3600
	}
	created, err := s.Leases.Create(t.Context(), s.Caller, r)
	testenv.Check(t, err)
	b := rented{Server: s, t: t, id: created.SandboxID}
	b.guest = s.Runtime.Guest(b.stored().Folder)
	return b
}

func (b rented) stored() store.Sandbox {
	b.t.Helper()
	record, err := b.Store.Sandbox(b.t.Context(), b.Caller.Project, b.id)
	testenv.Check(b.t, err)
	return record
}

func (b rented) exec(script string) (api.ExecResult, error) {
	return b.Leases.Exec(b.t.Context(), b.Caller, api.ExecRequest{
		InSandbox: api.InSandbox{SandboxID: b.id}, Command: api.Command{Cmd: script},
		TimeoutS: 600, Bounded: api.Bounded{MaxBytes: 1024},
	})
}

func (b rented) startBlocking() string {
	b.t.Helper()
	r := api.StartProcessRequest{InSandbox: api.InSandbox{SandboxID: b.id}, Command: api.Command{Cmd: fake.Block}}
	started, err := b.Leases.StartProcess(b.t.Context(), b.Caller, r)
	testenv.Check(b.t, err)
	return started.ProcessID
}

// storedEnd waits until a process's end is on record.
func (b rented) storedEnd(id string) (reason api.Reason) {
	b.t.Helper()
	testenv.Eventually(b.t, "the process has its end on record", func() bool {
		record, _ := b.Store.Process(b.t.Context(), b.id, id)
		reason = record.Reason
		return reason != ""
	})
	return reason
}

func (b rented) awaitState(state api.State) store.Sandbox {
	b.t.Helper()
	testenv.Eventually(b.t, "the sandbox is "+string(state), func() bool { return b.stored().State == state })
	return b.stored()
}

func TestEachCommandThatRacesWithTheEndIsRefusedOrRecorded(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{})
	var calls sync.WaitGroup
	for _, script := range []string{"true", fake.Block, "true", fake.Block, "true", "true"} {
		calls.Go(func() {
			for err := error(nil); err == nil; {
				_, err = b.exec(script)
			}
		})
	}
	testenv.Eventually(t, "many have run", func() bool { return len(b.guest.Ran()) > 30 })
	for range 4 {
		calls.Go(func() {
			ended, err := b.Leases.Terminate(t.Context(), b.Caller.Project, b.id)
			testenv.Equal(t, "the error", err, nil)
			testenv.Equal(t, "the state", ended.State, api.StateTerminated)
		})
	}
	calls.Wait()
	b.AwaitIdle()

	testenv.Equal(t, "ends of the sandbox", len(b.Events(api.KindSandboxEnd)), 1)
	testenv.Equal(t, "ends of commands", len(b.Events(api.KindCommandEnd)), len(b.Events(api.KindCommandStart)))
	live, err := b.Store.LiveProcesses(t.Context())
	testenv.Check(t, err)
	testenv.Equal(t, "processes without an end", len(live), 0)
	for _, event := range b.Events(api.KindCommandEnd) {
		if event.Command == fake.Block && event.Outcome != string(api.ReasonSetupFailed) {
			testenv.Equal(t, "the end of a command that ran", event.Outcome, string(api.ReasonSandboxEnded))
		}
	}
}

func TestCommandThatTheGuestRefusesLeavesNoRecord(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{})
	_, err := b.exec(fake.Refuse)
	testenv.Equal(t, "the refusal", api.CodeOf(err), api.InvalidArgument)
	r := api.ListProcessesRequest{InSandbox: api.InSandbox{SandboxID: b.id}, Page: api.Page{Limit: 10}}
	listed, err := b.Leases.ListProcesses(t.Context(), b.Caller.Project, r)
	testenv.Check(t, err)
	testenv.Equal(t, "processes", len(listed.Data), 0)
	testenv.Equal(t, "events of its end", len(b.Events(api.KindCommandEnd)), 1)
}

func TestNoCommandRunsWithoutItsRecord(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{})
	testenv.Check(t, b.Projects.Revoke(b.Caller.Project, b.Caller.TokenID, api.Event{}))
	_, err := b.exec("true")
	testenv.Equal(t, "the refusal", api.CodeOf(err), api.Unauthenticated)
	testenv.Equal(t, "commands that ran", len(b.guest.Ran()), 0)
}

func TestCreatesAtOnceKeepToTheSlotsAndGiveBackWhatFails(t *testing.T) {
	t.Parallel()
	var starts, created atomic.Int32
	s := controltest.New(t, &fake.Runtime{OnStart: func(runtime.Spec) error {
		if starts.Add(1) <= 3 {
			return errors.New("a launch has failed")
		}
		return nil
	}}, 3)
	createMany := func() {
		var calls sync.WaitGroup
		for range 10 {
			calls.Go(func() {
				if _, err := s.Leases.Create(t.Context(), s.Caller, api.CreateSandboxRequest{TimeoutS: 3600}); err == nil {
					created.Add(1)
				}
			})
		}
		calls.Wait()
	}
	createMany()
	createMany()
	testenv.Equal(t, "sandboxes", created.Load(), 3)
	testenv.Equal(t, "those that were ended", len(s.Leases.TerminateMatching(s.Caller.Project, nil).Data), 3)
	s.AwaitIdle()
}

func TestGuestThatDiesLosesItsLeaseAndItsProcesses(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{})
	p := b.startBlocking()
	b.guest.Die()
	testenv.Equal(t, "the sandbox's end", b.awaitState(api.StateFailed).EndReason, api.EndLost)
	testenv.Equal(t, "the process's", b.storedEnd(p), api.ReasonLost)
	b.AwaitIdle()
}

func TestLeaseRunsOutOrPauses(t *testing.T) {
	plain := rent(t, api.CreateSandboxRequest{TimeoutS: 1})
	pausing := rentOn(t, plain.Server, api.CreateSandboxRequest{TimeoutS: 1, AutoPause: true, AutoResume: true})
	ended := plain.awaitState(api.StateTerminated)
	testenv.Equal(t, "the reason", ended.EndReason, api.EndTimeout)
	testenv.Equal(t, "the time", ended.EndedAt, ended.TimeoutAt)

	pausing.awaitState(api.StatePaused)
	told, _ := pausing.guest.Lease()
	testenv.Equal(t, "the guest is paused", told.Paused, true)
	_, err := pausing.exec("true")
	testenv.Check(t, err)
	told, _ = pausing.guest.Lease()
	testenv.Equal(t, "the guest is paused after a call", told.Paused, false)
	testenv.Equal(t, "the state", pausing.stored().State, api.StateRunning)
}

func TestListAnswersWhileAGuestIsStalled(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{})
	resume := b.guest.Stall()
	var extend sync.WaitGroup
	extend.Go(func() {
		r := api.ExtendSandboxRequest{InSandbox: api.InSandbox{SandboxID: b.id}, TimeoutS: 7200}
		_, _ = b.Leases.Extend(t.Context(), b.Caller.Project, r)
	})
	defer extend.Wait()
	defer resume()
	testenv.Eventually(t, "the list has the longer lease", func() bool {
		listed, err := b.Leases.List(t.Context(), b.Caller.Project, api.ListSandboxesRequest{Page: api.Page{Limit: 10}})
		testenv.Check(t, err)
		return time.Until(listed.Data[0].TimeoutAt) > time.Hour
	})
}

func TestNextServerTakesOverLeasesAndProcesses(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{})
	dead := rentOn(t, b.Server, api.CreateSandboxRequest{})
	finished, running, lost := b.startBlocking(), b.startBlocking(), dead.startBlocking()
	b.Crash()
	b.guest.Exit(finished)
	dead.guest.Die()
	b.Start()

	testenv.Equal(t, "the process that ended meanwhile", b.storedEnd(finished), api.ReasonExited)
	testenv.Equal(t, "the sandbox that died meanwhile", dead.stored().EndReason, api.EndLost)
	testenv.Equal(t, "its process", dead.storedEnd(lost), api.ReasonLost)
	testenv.Equal(t, "slots", b.Leases.Slots.Usage(b.Caller.Project).Held, 1)
	b.guest.Exit(running)
	testenv.Equal(t, "the process that ran on", b.storedEnd(running), api.ReasonExited)
	result, err := b.exec("hello")
	testenv.Check(t, err)
	testenv.Equal(t, "a new command's output", result.Stdout, "hello")
}
