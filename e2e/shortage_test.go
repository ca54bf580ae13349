package e2e

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/sublet-sh/sublet/api"
)

func TestBelowTheFloorOfDiskWorkWaitsOrIsRefused(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inMemory(256), "--min-free-disk", "64MiB", "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
	disk.leave(t, 48<<20)
	eventually(t, "the server has noticed", func() bool { return strings.Contains(s.log(), "new work must wait") })
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{})), api.Unavailable, "of disk free", "--min-free-disk")
	refused(t, errorOf(b.write(t, "file", "x")), api.Unavailable, "--min-free-disk")
	queued := s.submit(t, command("echo ran"))
	equal(t, "a job", queued.Status, api.StatusQueued)
	contains(t, queued.Note, "--min-free-disk")
	equal(t, "a command of a live sandbox", b.sh(t, "echo ok"), "ok\n")

	greedy := b.exec(t, "head -c 40M /dev/zero >big; sleep 40")
	equal(t, "one that takes the rest", greedy.Outcome, api.Outcome{Reason: api.ReasonKilled, LimitReached: api.LimitHostDisk})
	disk.empty(t)
	equal(t, "the job, later", s.poll(t, queued, 60).Output, "ran\n")
}

func TestOutputCannotFillTheHostsDisk(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inAFile(256), "--min-free-disk", "128MiB", "--spares", "0")
	b, bystander := s.rent(t, api.CreateSandboxRequest{}), s.rent(t, api.CreateSandboxRequest{}).startWithStdin(t, "cat")
	disk.leave(t, 60<<20)
	result := b.exec(t, "for i in $(seq 200); do head -c 200K /dev/zero; sleep 0.05; done")
	equal(t, "the talker", result.Outcome, api.Outcome{Reason: api.ReasonKilled, LimitReached: api.LimitHostDisk})
	equal(t, "a bystander", bystander.output(t, api.OutputQuery{}).Running, true)
}

func TestMeasuringIsNotEvaded(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		s.limit(t, api.Limits{MaxWorkspaceMB: new(8)})
		contains(t, s.job(t, api.RunJobRequest{Workspace: "w", Command: "touch taken; fallocate --keep-size -l 20M taken"}).Output, "supported")
		allocating := s.job(t, api.RunJobRequest{Workspace: "other", Command: "fallocate -l 20M taken; sleep 40"})
		equal(t, "an allocated file", allocating.Outcome, api.Outcome{Reason: api.ReasonKilled, LimitReached: api.LimitWorkspace})
		job := s.job(t, api.RunJobRequest{Workspace: "w", Command: "exec 3>hidden; rm hidden; head -c 20M /dev/zero >&3; sleep 40"})
		equal(t, "a deleted file that is open", job.Outcome, api.Outcome{Reason: api.ReasonKilled, LimitReached: api.LimitWorkspace})
	})
}

func TestSharedMemoryLastsUntilMemoryRunsOut(t *testing.T) {
	eachLimited(t, api.LimitMemory, api.Resources{MemoryMB: 64}, func(t *testing.T, b box) {
		segment := func(mb int) string {
			return fmt.Sprintf(`perl -e '$id = shmget(0, %d << 20, 0600); shmwrite($id, "x", $_ << 20, 1 << 20) for 0..%[1]d-1'`, mb)
		}
		// gVisor has no list of them, and numbers the first 1.
		count := byKernel("tail -n +2 /proc/sysvipc/shm | wc -l", `perl -e 'print shmctl(1, 2, $stat) ? 1 : 0, "\n"'`)
		b.sh(t, segment(40))
		equal(t, "segments after their process", b.sh(t, count), "1\n")
		equal(t, "a command that does not fit beside it", b.exec(t, overfill(40)).LimitReached, api.LimitMemory)
		equal(t, "segments afterwards", b.sh(t, count), "0\n")
		equal(t, "a command that fits now", b.exec(t, fill(40)).Outcome, exited(0))
	})
}

func TestBelowTheFloorOfMemoryWorkIsRefused(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--min-free-memory", "1PiB")
	refusal := s.http(t, "POST", "/v1/sandboxes", "")
	equal(t, "status and Retry-After", fmt.Sprint(refusal.StatusCode, " ", refusal.Header.Get("Retry-After")), "503 10")
	contains(t, refusal.body, "of memory free", "--min-free-memory")
}

// checkDatabase has SQLite verify the records of a server that is not running.
func (s *server) checkDatabase(t *testing.T) {
	t.Helper()
	database := must(sql.Open("sqlite", "file:"+s.state.Path("sublet.db")+"?mode=ro"))(t)
	defer database.Close()
	var verdict string
	check(t, database.QueryRowContext(t.Context(), "PRAGMA integrity_check").Scan(&verdict))
	equal(t, "the database", verdict, "ok")
}
