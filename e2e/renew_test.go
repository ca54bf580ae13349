package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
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

func TestRenewalThawsASandboxThatPausedItselfWhileTheServerStoodStill(t *testing.T) {
	eachPausing(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Renew: new(true), AutoPause: true})
		go func() { _, _ = b.try(t, script("touch began; sleep 600")) }() // which ends with the test
		eventually(t, "a call is in progress", func() bool { return errorOf(b.read(t, "began")) == nil })
		must(b.extend(t, 1))(t)

		check(t, s.process.Process.Signal(syscall.SIGSTOP))
		time.Sleep(guestapi.ServerGrace + 2*time.Second)
		check(t, s.process.Process.Signal(syscall.SIGCONT))

		equal(t, "the output", b.sh(t, "echo awake"), "awake\n")
	})
}
