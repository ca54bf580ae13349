package e2e

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// images returns the folders of the server's memory images.
func (s *server) images(t *testing.T) []string {
	t.Helper()
	return must(filepath.Glob(s.state.Path("layers/memory-*")))(t)
}

func (s *server) awaitImages(t *testing.T, count int) {
	t.Helper()
	eventually(t, "only the memory images that are needed are left", func() bool { return len(s.images(t)) == count })
}

// hibernate pauses a sandbox, whose memory must go to disk.
func (b box) hibernate(t *testing.T) {
	t.Helper()
	paused := b.pause(t)
	equal(t, "the pause", []any{paused.State, paused.Keep, paused.Note}, []any{api.StatePaused, api.KeepMemory, ""})
}

func TestPauseGoesToDiskWithItsProcessesAndOutlastsAReboot(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := startGVisorServer(t, m, "--spares", "0", "--max-sandboxes", "1")
		b := s.inGVisor(t, api.CreateSandboxRequest{})
		b.setGoing(t)
		p := b.start(t, counter)
		p.await(t, "^3$")
		b.hibernate(t)
		b.hibernate(t)
		eventually(t, "no process is left", func() bool { return s.processes() == nil })
		must(s.TerminateSandbox(t.Context(), s.rent(t, api.CreateSandboxRequest{}).InSandbox))(t) // in its slot

		s.reboot(t)
		next := standsStill(t, p)
		equal(t, "its note", b.resume(t).Note, "")
		p.await(t, next)
		b.hibernate(t)
		b.resume(t)
		s.crash(t)
		b.goesOn(t)
		equal(t, "the counter", must(p.kill(t, "KILL"))(t).Running, false)
		lines := bytes.Fields([]byte(textOf(p.wait(t))))
		equal(t, "its last line is its count of lines", decode[int](t, string(lines[len(lines)-1])), len(lines))
	})
}

func TestProcessesGoOnFromAPauseOnlyOnce(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := startGVisorServer(t, m, "--spares", "0")
		b := s.inGVisor(t, api.CreateSandboxRequest{Name: "once"})
		p := b.startWithStdin(t, adder)
		b.hibernate(t)
		b.resume(t)
		p.add(t, 5, 5)
		s.reboot(t)
		contains(t, b.resume(t).Note, p.ProcessID)
		equal(t, "the process", p.wait(t).Reason, api.ReasonLost)
		equal(t, "its file", b.sh(t, "cat sums"), "5\n")
	})
}

func TestSandboxThatPausesByItselfKeepsItsProcessesOnDisk(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := startGVisorServer(t, m, "--spares", "0")
		b := s.inGVisor(t, api.CreateSandboxRequest{AutoPause: true, AutoResume: true})
		p := b.startWithStdin(t, adder)
		for sum, serverIsDown := range []bool{false, true} {
			must(b.extend(t, 1))(t)
			if serverIsDown {
				s.stop(t, syscall.SIGKILL)
				s.start(t)
			}
			eventually(t, "no process is left", func() bool { return s.processes() == nil })
			equal(t, "what it keeps", b.peek(t).Keep, api.KeepMemory)
			p.add(t, 1, sum+1)
		}
	})
}

func TestPausedSandboxIsCopiedRolledBackAndEndedWithItsProcesses(t *testing.T) {
	eachGVisorProject(t, func(t *testing.T, s *server) {
		b := s.inGVisor(t, api.CreateSandboxRequest{})
		p := b.startWithStdin(t, adder)
		p.add(t, 5, 5)
		b.hibernate(t)
		snapshot := b.snapshotWithMemory(t)
		s.from(t, snapshot).theOne(t, adder).add(t, 1, 6)

		b.rollBack(t, snapshot)
		equal(t, "after a rollback", []any{b.peek(t).State, b.peek(t).Keep, p.wait(t).Running}, []any{api.StatePaused, api.KeepMemory, false})
		b.resume(t)
		p = b.theOne(t, adder)
		p.add(t, 2, 7)

		b.hibernate(t)
		equal(t, "with files alone", b.putOnDisk(t).Keep, api.KeepFiles)
		equal(t, "its process", p.wait(t).Reason, api.ReasonLost)
		contains(t, b.resume(t).Note, p.ProcessID)

		p = b.start(t, "sleep 600")
		b.hibernate(t)
		must(s.TerminateSandbox(t.Context(), b.InSandbox))(t)
		equal(t, "after its end", p.wait(t).Running, false)
	})
}

func TestBackupKeepsMemoryImages(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := startGVisorServer(t, m, "--spares", "0")
		b := s.inGVisor(t, api.CreateSandboxRequest{Name: "kept"})
		b.setGoing(t)
		snapshot := b.snapshotWithMemory(t)
		b.hibernate(t)
		restored, said := s.restoreAs(t, map[mode]mode{asRoot: asSubordinate, asSubordinate: asRoot, asSelf: asSelf}[m], s.backUp(t))
		lacks(t, said, "Not as it was")
		restored.from(t, snapshot).goesOn(t)
		b = b.wakeOn(t, restored)
		b.goesOn(t)
		equal(t, "it counts as a copy", b.sh(t, "cat /dev/sublet-copies"), "1\n")
	})
}

func TestPausesAtOnceKeepToTheProjectsRoom(t *testing.T) {
	t.Parallel()
	s := sharedGVisorServer(t, ownMode()).newProject(t, allGrants...)
	s.limit(t, api.Limits{MaxSnapshotMB: new(100)})
	var boxes []box
	for range 3 {
		b := s.inGVisor(t, api.CreateSandboxRequest{})
		b.sh(t, "head -c 55M /dev/urandom >/dev/shm/kept")
		boxes = append(boxes, b)
	}
	notes := make(chan string)
	for _, b := range boxes {
		go func() {
			paused, err := b.PauseSandbox(t.Context(), b.InSandbox)
			notes <- fmt.Sprint(paused.Note, err)
		}()
	}
	equal(t, "sandboxes that stay frozen", strings.Count(<-notes+<-notes+<-notes, "of its 100"), 2)
	for _, b := range boxes {
		b.resume(t)
		equal(t, "its memory", b.sh(t, "stat -c %s /dev/shm/kept"), fmt.Sprintln(55<<20))
	}
}
