package lease_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestRenewalsAreStoredTogetherAndLater(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{Renew: new(true)})
	var last time.Time
	for range 50 {
		result, err := b.exec("true")
		testenv.Check(t, err)
		testenv.Equal(t, "the deadline has moved", result.TimeoutAt.After(last), true)
		last = result.TimeoutAt
	}
	_, told := b.guest.Lease()
	testenv.Equal(t, "the leases that the guest was sent", told, 1)
	listed, err := b.Leases.List(t.Context(), b.Caller.Project, api.ListSandboxesRequest{Page: api.Page{Limit: 10}})
	testenv.Check(t, err)
	testenv.Equal(t, "a list is behind the last reply", listed.Data[0].TimeoutAt.Before(last), false)
	testenv.Eventually(t, "the store has caught up", func() bool { return b.stored().TimeoutAt.Equal(listed.Data[0].TimeoutAt) })
}

func TestCrashLeavesARenewedDeadlineAsItWas(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{Renew: new(true), TimeoutS: 100})
	_, err := b.exec("true")
	testenv.Check(t, err)
	renewed, _ := b.Leases.Live(b.id)
	for range 3 {
		b.Crash()
		b.Start()
		recovered, _ := b.Leases.Live(b.id)
		testenv.Equal(t, "the deadline has moved by", recovered.TimeoutAt.Sub(renewed.TimeoutAt), 0)
	}
}

func TestShortenedLeaseStaysShortAfterACrash(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{Renew: new(true), TimeoutS: 1000})
	shorter := api.ExtendSandboxRequest{InSandbox: api.InSandbox{SandboxID: b.id}, TimeoutS: 100}
	_, err := b.Leases.Extend(t.Context(), b.Caller.Project, shorter)
	testenv.Check(t, err)
	shortened, _ := b.Leases.Live(b.id)
	b.Crash()
	b.Start()
	recovered, _ := b.Leases.Live(b.id)
	testenv.Equal(t, "the deadline has moved by", recovered.TimeoutAt.Sub(shortened.TimeoutAt), 0)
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

func TestRenewalsAreSentIfTheDeadlineFileCannotBeSet(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{Renew: new(true)})
	deadlineFile := filepath.Join(b.SandboxFolder(b.stored().Folder), "deadline")
	testenv.Check(t, os.Remove(deadlineFile))
	testenv.Check(t, os.Symlink("no/such/folder", deadlineFile))
	_, err := b.exec("true")
	testenv.Check(t, err)
	renewed, _ := b.Leases.Live(b.id)
	told, _ := b.guest.Lease()
	testenv.Equal(t, "the guest is behind by", renewed.TimeoutAt.Sub(told.Deadline), 0)
}

func TestRenewalMakesUpForALeaseThatTheGuestHasMissed(t *testing.T) {
	b := rent(t, api.CreateSandboxRequest{Renew: new(true)})
	resume := b.guest.Stall()
	longer := api.ExtendSandboxRequest{InSandbox: api.InSandbox{SandboxID: b.id}, TimeoutS: 5000}
	_, err := b.Leases.Extend(t.Context(), b.Caller.Project, longer)
	testenv.Equal(t, "the error", api.CodeOf(err), api.Unavailable)
	resume()
	_, err = b.exec("true")
	testenv.Check(t, err)
	testenv.Eventually(t, "the guest has had another lease than the first and the late one", func() bool {
		_, count := b.guest.Lease()
		return count > 2
	})
}
