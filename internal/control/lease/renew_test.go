package lease_test

import (
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestRenewalsAreStoredTogetherAndLater(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{Renew: new(true)})
	began, last := time.Now(), time.Time{}
	for range 50 {
		result, err := b.exec("true")
		testenv.Check(t, err)
		testenv.Equal(t, "the deadline has moved", result.TimeoutAt.After(last), true)
		last = result.TimeoutAt
	}
	// One for the creation, and at most one a second.
	if _, told := b.guest.Lease(); told > 1+int(time.Since(began).Seconds()) {
		t.Errorf("the guest was told %d leases in %v", told, time.Since(began))
	}
	listed, err := b.Leases.List(t.Context(), b.Caller.Project, api.ListSandboxesRequest{Page: api.Page{Limit: 10}})
	testenv.Check(t, err)
	testenv.Equal(t, "a list is behind the last reply", listed.Data[0].TimeoutAt.Before(last), false)
	testenv.Eventually(t, "the store has caught up", func() bool { return b.stored().TimeoutAt.Equal(listed.Data[0].TimeoutAt) })
}

func TestCrashNeverShortensARenewedLease(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{Renew: new(true), TimeoutS: 100})
	result, err := b.exec("true")
	testenv.Check(t, err)
	told, _ := b.guest.Lease()
	testenv.Equal(t, "the guest would end early", told.Deadline.Before(result.TimeoutAt), false)

	for range 3 {
		b.Crash()
		b.Start()
		recovered, _ := b.Leases.Live(b.id)
		// The end of the call renewed it once more, after the reply was made.
		if more := recovered.TimeoutAt.Sub(result.TimeoutAt); more < 0 || more > 10*time.Second+time.Since(result.TimeoutAt.Add(-100*time.Second)) {
			t.Errorf("after a crash, the lease is %v longer", more)
		}
	}
}

func TestRenewalAfterALongWhileIsStoredAtOnce(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{Renew: new(true), TimeoutS: 10})
	before := b.stored().TimeoutAt
	time.Sleep(1100 * time.Millisecond) // past its slack
	_, err := b.Leases.Get(t.Context(), b.Caller.Project, b.id)
	testenv.Check(t, err)
	testenv.Equal(t, "the store has it", b.stored().TimeoutAt.Sub(before) > time.Second, true)
	told, _ := b.guest.Lease()
	testenv.Equal(t, "the guest has it", told.Deadline.Sub(before) > 2*time.Second, true)
}

func TestRenewingLeaseOutlastsACallAndThenRunsOut(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{Renew: new(true), TimeoutS: 2})
	first := b.stored().TimeoutAt
	ended := make(chan api.ExecResult)
	go func() {
		result, _ := b.exec(fake.Block)
		ended <- result
	}()
	testenv.Eventually(t, "the call is past the first deadline", func() bool { return time.Since(first) > time.Second })
	testenv.Equal(t, "the state", b.stored().State, api.StateRunning)
	b.guest.Exit(b.Events(api.KindCommandStart)[0].ProcessID)
	testenv.Equal(t, "the command's end", (<-ended).Reason, api.ReasonExited)
	testenv.Equal(t, "the lease's", b.awaitState(api.StateTerminated).EndReason, api.EndTimeout)
}
