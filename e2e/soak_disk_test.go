package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const (
	// soakDiskMB has room for the host image of each server whose sandboxes still live.
	soakDiskMB      = 6000
	longestFullDisk = 1500 * time.Millisecond
)

// withFullDisk takes every block that becomes free, the server's reserve too, for some time. It calls last before it gives them back.
func (s *soak) withFullDisk(t *testing.T, duration time.Duration, last func()) {
	s.diskPhase.Add(1)
	defer s.diskPhase.Add(1)
	s.disk.leave(t, 0)
	for began := time.Now(); time.Since(began) < duration; time.Sleep(2 * time.Millisecond) {
		s.disk.leave(t, 0)
	}
	last()
	s.disk.empty(t)
	s.count("times that the disk was full")
}

// roomSince reports whether the disk has had room from that phase until now.
func (s *soak) roomSince(diskPhase int64) bool {
	return diskPhase%2 == 0 && s.diskPhase.Load() == diskPhase
}

// isForWantOfDisk reports whether a call was refused for a full disk. The server sees the disk's state a moment late.
func (s *soak) isForWantOfDisk(err error) bool {
	if code := api.CodeOf(err); s.diskPhase.Load() == 0 || code != api.Unavailable && code != api.QuotaExceeded {
		return false
	}
	return strings.Contains(err.Error(), "disk is full") || strings.Contains(err.Error(), "--min-free-disk")
}

// checkLog allows no error but that of a full disk.
func (s *soak) checkLog(t *testing.T) {
	for line := range strings.Lines(s.server.log()) {
		if !strings.Contains(line, "disk is full") && !strings.Contains(line, "no space left") {
			lacks(t, line, "ERROR", "panic", "DATA RACE")
		}
	}
}
