package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

func TestGuestKeepsToARenewedDeadlineWhileNoServerRuns(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		const length = 6 * time.Second
		s := startServer(t, m, "--spares", "0")
		b := s.rent(t, api.CreateSandboxRequest{TimeoutS: int(length.Seconds()), Renew: new(true)})
		var told time.Time
		eventually(t, "the lease is well past its first deadline", func() bool {
			told = b.exec(t, "true").TimeoutAt
			return told.Sub(b.sandbox.TimeoutAt) > 2*time.Second
		})
		s.stop(t, syscall.SIGKILL)
		latest := time.Now().Add(length) // the end of the last call has renewed it once more

		eventually(t, "the guest has ended", func() bool { return len(s.processes()) == 0 })
		equal(t, "it has ended early", time.Now().Before(told), false)
		s.start(t)
		ended := b.get(t)
		equal(t, "the reason", ended.EndReason, api.EndTimeout)
		if ended.EndedAt.Before(told) || ended.EndedAt.After(latest) {
			t.Errorf("the lease was to end at %v, and is recorded as ended at %v", told, ended.EndedAt)
		}
	})
}
