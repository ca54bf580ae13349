package e2e

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// Every probe here is bounded, so that it is harmless if its limit fails.

// fill returns a command that has so many MiB in memory for a moment.
func fill(mb int) string { return fmt.Sprintf("dd if=/dev/zero of=/dev/null bs=%dM count=1", mb) }

// overfill returns a command that has them for long enough that a measured limit ends it too.
func overfill(mb int) string {
	return fmt.Sprintf("dd if=/dev/zero of=/dev/null bs=%dM count=1000", mb)
}

// enforces reports whether a sandbox has a limit, and ends the test if it must and does not.
func (b box) enforces(t *testing.T, limit api.Limit) bool {
	t.Helper()
	enforced := slices.Contains(b.sandbox.Enforced, limit)
	if !enforced && b.mode.hasSystemd() {
		t.Fatalf("%s is not enforced:\n%s", limit, finish(t, b.cli("doctor")).stdout)
	}
	return enforced
}

// eachLimited runs a test in a sandbox with the given resources, in each mode that enforces the limit.
// In the others it checks that they are refused.
func eachLimited(t *testing.T, limit api.Limit, r api.Resources, test func(*testing.T, box)) {
	eachServer(t, func(t *testing.T, s *server) {
		if s.rent(t, api.CreateSandboxRequest{}).enforces(t, limit) {
			test(t, s.rent(t, api.CreateSandboxRequest{Resources: r}))
			return
		}
		refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{Resources: r})), api.Unsupported, string(limit), "sublet doctor")
		testenv.Need(t, s.mode == asSubordinate || s.mode == asSingle, "a cgroup that the server can write to")
	})
}

func TestCommandThatFillsMemoryIsKilledAndTheSandboxLivesOn(t *testing.T) {
	eachLimited(t, api.LimitMemory, api.Resources{MemoryMB: 128}, func(t *testing.T, b box) {
		bystander := b.startWithStdin(t, "cat")
		outOfMemory := api.Outcome{Reason: api.ReasonOutOfMemory, LimitReached: api.LimitMemory}
		equal(t, "one program", b.exec(t, overfill(400)).Outcome, outOfMemory)
		result := b.exec(t, "echo before; "+overfill(400))
		equal(t, "the last of a script", result.Outcome, outOfMemory)
		equal(t, "its output", result.Stdout, "before\n")
		equal(t, "a script that goes on", b.exec(t, overfill(400)+"; true").Outcome, api.Outcome{Reason: api.ReasonExited, ExitCode: new(0), LimitReached: api.LimitMemory})
		equal(t, "within the limit", b.exec(t, fill(32)).Outcome, exited(0))
		equal(t, "a bystander", bystander.output(t, api.OutputQuery{}).Running, true)
		equal(t, "a job", b.job(t, api.RunJobRequest{Command: overfill(400), Resources: api.Resources{MemoryMB: 128}}).Outcome, outOfMemory)
	})
}

// On cgroup v2 the guest shares the limit, and here it is the largest process.
func TestSandboxThatIsFullOfSmallProcessesLivesOn(t *testing.T) {
	eachLimited(t, api.LimitMemory, api.Resources{MemoryMB: 64}, func(t *testing.T, b box) {
		b.sh(t, "head -c 31M /dev/zero >/dev/shm/ballast")
		// Each holds 1 MiB while it waits for a reader. The kernel ends them one at a time, so memory stays nearly full.
		const hold = "dd if=/dev/zero bs=1M count=1 2>/dev/null > >(exec sleep 600) &"
		reached := 0
		for range 60 {
			if b.exec(t, "exec >/dev/null 2>&1; "+hold+" sleep 0.05").LimitReached == api.LimitMemory {
				reached++
			}
		}
		if reached == 0 {
			t.Error("memory never ran out")
		}
		eventually(t, "a command has made room", func() bool { return b.exec(t, "rm -f /dev/shm/ballast").Reason == api.ReasonExited })
		equal(t, "afterwards", b.sh(t, "echo ok"), "ok\n")
	})
}

func TestMemoryThatProcessesShareCountsOnce(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	eachLimited(t, api.LimitMemory, api.Resources{MemoryMB: 128}, func(t *testing.T, b box) {
		b.start(t, `python3 -c '
import os, time
held = b"x" * (60 << 20)
for _ in range(5):
    if os.fork() == 0: time.sleep(600)
print("forked"); time.sleep(600)'`).await(t, "forked")
		equal(t, "beside six that hold the same 60 MiB", b.exec(t, "sleep 0.5").Outcome, exited(0))
		equal(t, "those", b.sh(t, "pgrep -c python3"), "6\n")
	})
}

func TestChildrenThatRepeatTheirParentsMemoryDoNotCountIt(t *testing.T) {
	testenv.NeedPrograms(t, "gcc")
	eachLimited(t, api.LimitMemory, api.Resources{MemoryMB: 256}, func(t *testing.T, b box) {
		must(b.write(t, "a.c", `#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(void) {
	char *held = malloc(160 << 20);
	memset(held, 1, 160 << 20);
	if (!vfork()) { usleep(500000); _exit(0); }
	prctl(PR_SET_DUMPABLE, 0);
	for (int i = 0; i < 3; i++) if (!fork()) { memset(held, 2, 2 << 20); break; }
	usleep(500000);
}`))(t)
		equal(t, "after vfork, and undumpable after fork", b.exec(t, "gcc a.c && ./a.out").Outcome, exited(0))
	})
}

func TestProjectsCeilingsHoldOrAreRefused(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		s.limit(t, api.Limits{MaxMemoryMB: new(64)})
		equal(t, "a job", s.job(t, command(overfill(200))).Reason, api.ReasonOutOfMemory)
		_, err := s.admin(t).SetLimits(t.Context(), api.SetLimitsRequest{InProject: s.project, Limits: api.Limits{MaxCPUCount: new(1)}})
		if s.rent(t, api.CreateSandboxRequest{}).enforces(t, api.LimitCPU) {
			check(t, err)
		} else {
			refused(t, err, api.Unsupported, "max_cpu_count")
		}
	})
}

func TestCommandsAreTheFirstToGoWhenMemoryRunsOut(t *testing.T) {
	onlyBubblewrap(t, "the host sees only the sandbox as a whole")
	eachBox(t, func(t *testing.T, b box) {
		for _, user := range b.users() {
			p := b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: "read; cat /proc/self/oom_score_adj", User: user}, Stdin: true})
			must(p.send(t, api.Input{Data: "\n"}))(t)
			equal(t, "the score of "+user, textOf(p.wait(t)), "1000\n")
		}
	})
}

func TestFullSharedMemoryLeavesRoomToEmptyIt(t *testing.T) {
	eachLimited(t, api.LimitMemory, api.Resources{MemoryMB: 64}, func(t *testing.T, b box) {
		contains(t, b.exec(t, "head -c 200M /dev/zero >/dev/shm/big").Stderr, "No space left")
		equal(t, "with memory full too", b.exec(t, overfill(200)).Reason, api.ReasonOutOfMemory)
		equal(t, "afterwards", b.sh(t, "rm /dev/shm/big; echo ok"), "ok\n")
	})
}

func TestProcessorsAreSharedOut(t *testing.T) {
	eachLimited(t, api.LimitCPU, api.Resources{CPUCount: 1}, func(t *testing.T, b box) {
		var elapsed, user, system float64
		times := b.sh(t, `TIMEFORMAT='%R %U %S'; { time { for i in 1 2 3 4; do timeout 2 sh -c 'while :; do :; done' & done; wait; }; } 2>&1`)
		must(fmt.Sscan(times, &elapsed, &user, &system))(t)
		// A busy machine can only make it use less.
		if user+system > 1.15*elapsed {
			t.Errorf("one processor gave %.2f s of work in %.2f s", user+system, elapsed)
		}
		// gVisor also counts, for a program, the time in which it has waited for one of the host's processors.
		if reported := *b.usage(t).CPUSeconds; reported < byKernel(0.8*(user+system), 0.05) || reported > user+system+1 {
			t.Errorf("usage says %.2f s, and the shell %.2f s", reported, user+system)
		}
	})
}

func TestForkBombStopsAtItsLimit(t *testing.T) {
	eachLimited(t, api.LimitProcesses, api.Resources{MaxProcesses: 40}, func(t *testing.T, b box) {
		// Bash tries a refused fork again for 15 s, and dash gives up.
		result := b.exec(t, `sh -c 'for i in $(seq 300); do sleep 600 >/dev/null 2>&1 & echo $i; done'`)
		if started := strings.Count(result.Stdout, "\n"); started < 20 || started > 40 {
			t.Errorf("%d processes started", started)
		}
		if b.usage(t).Processes != nil || b.mode.hasSystemd() {
			equal(t, "the limit", result.LimitReached, api.LimitProcesses)
		}
		equal(t, "a neighbour", b.job(t, command("for i in $(seq 60); do sleep 1 & done; wait; echo ok")).Output, "ok\n")
		must(b.process(result.ProcessID).kill(t, "KILL"))(t)

		bomb := b.start(t, `echo up; split() { if [ $1 -lt 8 ]; then split $(($1 + 1)) & split $(($1 + 1)) & fi; sleep 600; }; split 0`)
		bomb.await(t, "fork: retry")
		equal(t, "the bomb", must(bomb.kill(t, "KILL"))(t).Running, false)
		equal(t, "afterwards", b.sh(t, "ps -eo comm="), "guest\nps\n")
	})
}

func TestScratchSpaceIsBounded(t *testing.T) {
	eachLimited(t, api.LimitDisk, api.Resources{DiskMB: 16}, func(t *testing.T, b box) {
		hard := b.sandbox.Features.HardDiskLimit
		testenv.Need(t, hard || b.mode != asRoot, "loop devices")
		b.sh(t, "head -c 6M /dev/zero >/tmp/a; head -c 6M /dev/zero >~/b")
		result := b.exec(t, "head -c 40M /dev/zero >c && sleep 40")
		equal(t, "the limit", result.LimitReached, api.LimitDisk)
		if hard {
			contains(t, result.Stderr, "No space left")
		} else {
			equal(t, "the reason", result.Reason, api.ReasonKilled)
		}
		refused(t, errorOf(b.write(t, "more", strings.Repeat("x", 1<<20))), api.QuotaExceeded, "disk_mb")

		b.sh(t, "rm c")
		eventually(t, "there is room again", func() bool { return errorOf(b.write(t, "more", "x")) == nil })
		if used := *b.usage(t).DiskBytes; used < 12<<20 || used > 14<<20 {
			t.Errorf("12 MiB of files take %d bytes", used)
		}
	})
}

func TestWorkspaceIsMeasured(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		s.limit(t, api.Limits{MaxWorkspaceMB: new(8)})
		job := s.job(t, api.RunJobRequest{Workspace: "w", Command: "echo kept >note; head -c 20M /dev/zero >big; sleep 40"})
		equal(t, "the job", job.Outcome, api.Outcome{Reason: api.ReasonKilled, LimitReached: api.LimitWorkspace})
		into := api.WorkspaceArchiveRequest{InWorkspace: api.InWorkspace{InProject: s.project, Name: "w"}}
		refused(t, errorOf(s.UploadWorkspace(t.Context(), into, bytes.NewReader(make([]byte, 1024)))), api.QuotaExceeded, "--max-workspace-mb")
		equal(t, "a job that makes room", s.job(t, api.RunJobRequest{Workspace: "w", Command: "rm big; cat note"}).Output, "kept\n")
	})
}

func TestCopiesOfWorkspacesAreBounded(t *testing.T) {
	s := oneProject(t, allGrants...)
	into := api.WorkspaceArchiveRequest{InWorkspace: api.InWorkspace{InProject: s.project, Name: "w"}}
	const most = 64
	ended := make(chan error, most+1)
	stalled, feed := io.Pipe()
	defer feed.Close()
	for range most + 1 {
		// Less than a header, which the copy waits for.
		go func() {
			ended <- errorOf(s.UploadWorkspace(t.Context(), into, io.MultiReader(strings.NewReader("x"), stalled)))
		}()
	}
	refused(t, <-ended, api.QuotaExceeded, "64 copies")
	feed.Close()
	for range most {
		<-ended
	}
	eventually(t, "there is room again", func() bool { return errorOf(s.UploadWorkspace(t.Context(), into, tarOf(t))) == nil })
}

func (b box) usage(t *testing.T) api.Usage {
	t.Helper()
	return must(b.GetSandbox(t.Context(), b.InSandbox))(t).Usage
}

func TestUsageIsReportedAndKeptAtTheEnd(t *testing.T) {
	eachLimited(t, api.LimitMemory, api.Resources{MemoryMB: 256}, func(t *testing.T, b box) {
		holder := b.start(t, "dd if=/dev/zero bs=100M count=1 | { head -c 1 >/dev/null; echo full; sleep 600; }")
		holder.await(t, "full")
		b.usage(t)
		must(holder.kill(t, "KILL"))(t)
		b.sh(t, "head -c 30M /dev/zero >/dev/shm/held")
		b.start(t, "sleep 600 & echo up; wait").await(t, "up")
		live := b.usage(t)
		if *live.MemoryBytes < 30<<20 || *live.MemoryBytes > 60<<20 || *live.PeakMemoryBytes < 100<<20 {
			t.Errorf("memory %d, at its peak %d", *live.MemoryBytes, *live.PeakMemoryBytes)
		}
		if live.Processes != nil || b.mode == asRoot {
			equal(t, "processes", *live.Processes, 2)
		}
		must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
		equal(t, "the peak, after the end", b.usage(t).PeakMemoryBytes, live.PeakMemoryBytes)
	})
}

func TestProjectHasCeilings(t *testing.T) {
	s := oneProject(t, allGrants...)
	standard := s.rent(t, api.CreateSandboxRequest{}).sandbox.Resources
	tooMuch := api.CreateSandboxRequest{Resources: api.Resources{DiskMB: 4*standard.DiskMB + 1}}
	refused(t, errorOf(s.CreateSandbox(t.Context(), tooMuch)), api.QuotaExceeded, fmt.Sprint("at most ", 4*standard.DiskMB), "--max-disk-mb")

	s.limit(t, api.Limits{MaxDiskMB: new(64), MaxProcesses: new(50)})
	standard.DiskMB, standard.MaxProcesses = 64, 50
	equal(t, "a silent call", s.rent(t, api.CreateSandboxRequest{}).sandbox.Resources, standard)
	refused(t, errorOf(s.tryJob(t, api.RunJobRequest{Command: "true", Resources: api.Resources{MaxProcesses: 51}})), api.QuotaExceeded, "at most 50", "--max-processes N")
}

func TestLimitsHoldAcrossARestart(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0", "--memory-mb", "64", "--disk-mb", "16")
		before := s.settled(t, 0)
		b := s.rent(t, api.CreateSandboxRequest{})
		s.crash(t)
		equal(t, "the disk", b.exec(t, "head -c 40M /dev/zero >big && sleep 40").LimitReached, api.LimitDisk)
		equal(t, "memory", b.exec(t, "rm big; "+overfill(200)).Reason, api.ReasonOutOfMemory)
		must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
		equal(t, "the footprint", s.settled(t, 0), before)
	})
}

func TestSecondProjectIsWarnedOfSharedIDs(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		created := finish(t, s.cli("project", "create", "warned"))
		equal(t, "status", created.status, 0)
		if s.mode != asSelf {
			equal(t, "a warning", strings.Contains(created.stderr, "the same host ids"), s.mode != asRoot)
		}
	})
}

func TestCommandsRunUnderTheLowestLimitOnProcesses(t *testing.T) {
	eachLimited(t, api.LimitProcesses, api.Resources{MaxProcesses: 8}, func(t *testing.T, b box) {
		for range 5 {
			equal(t, "a pipeline", b.sh(t, "echo ok | cat | cat"), "ok\n")
		}
	})
}
