package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// Scripts that mount a small disk on $0.
const (
	inMemory = `mount -t tmpfs -o size=256m small "$0"`
	inAFile  = `truncate -s 256M "$0.ext4"; mkfs.ext4 -qm0 "$0.ext4"; mount -o loop "$0.ext4" "$0"; rm "$0.ext4"`
)

// onSmallDisk returns a server whose state folder is on a file system of its own, and a function that leaves so many bytes of that free.
func onSmallDisk(t *testing.T, mount string, flags ...string) (s *server, leave func(free int64)) {
	t.Helper()
	testenv.Need(t, world.entered, "root and iproute2, for mounts of its own")
	disk := asRoot.folder(t)
	equal(t, "mounting a disk", finish(t, exec.Command("sh", "-ec", mount, disk)), outcome{})
	t.Cleanup(func() { check(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	s = newServer(t, asRoot, flags...)
	check(t, os.Mkdir(filepath.Join(disk, "state"), 0o700))
	check(t, os.Symlink(filepath.Join(disk, "state"), string(s.state)))
	s.start(t)
	ballast := must(os.Create(filepath.Join(disk, "ballast")))(t)
	t.Cleanup(func() { ballast.Close() })
	return s, func(free int64) {
		var space unix.Statfs_t
		check(t, ballast.Truncate(0))
		check(t, unix.Statfs(disk, &space))
		if size := int64(space.Bavail)*space.Bsize - free; size > 0 {
			check(t, unix.Fallocate(int(ballast.Fd()), 0, 0, size))
		}
	}
}

func TestBelowTheFloorOfDiskWorkWaitsOrIsRefused(t *testing.T) {
	t.Parallel()
	s, leave := onSmallDisk(t, inMemory, "--min-free-disk", "64MiB", "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
	leave(48 << 20)
	eventually(t, "the server has noticed", func() bool { return strings.Contains(s.log(), "new work must wait") })
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{})), api.Unavailable, "of disk free", "--min-free-disk")
	refused(t, errorOf(b.write(t, "file", "x")), api.Unavailable, "--min-free-disk")
	queued := s.submit(t, command("echo ran"))
	equal(t, "a job", queued.Status, api.StatusQueued)
	contains(t, queued.Note, "--min-free-disk")
	equal(t, "a command of a live sandbox", b.sh(t, "echo ok"), "ok\n")

	greedy := b.exec(t, "head -c 40M /dev/zero >big; sleep 40")
	equal(t, "one that takes the rest", greedy.Outcome, api.Outcome{Reason: api.ReasonKilled, LimitReached: api.LimitHostDisk})
	leave(1 << 30)
	equal(t, "the job, later", s.poll(t, queued, 60).Output, "ran\n")
}

func TestOutputCannotFillTheHostsDisk(t *testing.T) {
	t.Parallel()
	s, leave := onSmallDisk(t, inAFile, "--min-free-disk", "128MiB", "--spares", "0")
	b, bystander := s.rent(t, api.CreateSandboxRequest{}), s.rent(t, api.CreateSandboxRequest{}).startWithStdin(t, "cat")
	leave(60 << 20)
	result := b.exec(t, "for i in $(seq 200); do head -c 200K /dev/zero; sleep 0.05; done")
	equal(t, "the talker", result.Outcome, api.Outcome{Reason: api.ReasonKilled, LimitReached: api.LimitHostDisk})
	equal(t, "a bystander", bystander.output(t, api.OutputQuery{}).Running, true)
}

func TestMeasuringIsNotEvaded(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		s.limit(t, api.Limits{MaxWorkspaceMB: new(8)})
		contains(t, s.job(t, api.RunJobRequest{Workspace: "w", Command: "fallocate -l 20M taken"}).Output, "not supported")
		job := s.job(t, api.RunJobRequest{Workspace: "w", Command: "exec 3>hidden; rm hidden; head -c 20M /dev/zero >&3; sleep 40"})
		equal(t, "a deleted file that is open", job.Outcome, api.Outcome{Reason: api.ReasonKilled, LimitReached: api.LimitWorkspace})
	})
}

func TestSharedMemoryGoesWithItsProcess(t *testing.T) {
	testenv.NeedRoot(t)
	before := must(os.ReadFile("/proc/sys/kernel/shm_rmid_forced"))(t)
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	equal(t, "segments", b.sh(t, "ipcmk -M 1M >/dev/null; tail -n +2 /proc/sysvipc/shm"), "")
	equal(t, "the host's setting", must(os.ReadFile("/proc/sys/kernel/shm_rmid_forced"))(t), before)
}

func TestBelowTheFloorOfMemoryWorkIsRefused(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--min-free-memory", "1PiB")
	refusal := s.http(t, "POST", "/v1/sandboxes", "")
	equal(t, "status and Retry-After", fmt.Sprint(refusal.StatusCode, " ", refusal.Header.Get("Retry-After")), "503 10")
	contains(t, refusal.body, "of memory free", "--min-free-memory")
}

func TestFullDiskGivesClearErrorsAndCorruptsNothing(t *testing.T) {
	t.Parallel()
	s, leave := onSmallDisk(t, inMemory, "--min-free-disk", "0", "--spares", "0")
	env := s.secret(t, "kept/secret", "from-before-the-disk-filled")
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
	must(b.write(t, "file", "whole"))(t)
	p := b.startWithStdin(t, "echo before; read; head -c 1M /dev/zero; exit 3")
	p.await(t, "before")

	doomed := s.rent(t, api.CreateSandboxRequest{})

	leave(0)
	refused(t, errorOf(p.send(t, api.Input{Data: "\n"})), api.Unavailable, "was carried out", "disk is full")
	equal(t, "a command whose output has no room", p.wait(t).Outcome, exited(3))
	refused(t, errorOf(b.write(t, "file", strings.Repeat("x", 1<<20))), api.QuotaExceeded, "disk is full")
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{})), api.Unavailable, "disk is full")
	big := api.SetSecretRequest{InSecret: s.inSecret("kept/secret"), Value: strings.Repeat("x", 60_000)}
	refused(t, errorOf(s.admin(t).SetSecret(t.Context(), big)), api.Unavailable, "disk is full")
	_, _ = s.TerminateSandbox(t.Context(), doomed.InSandbox) // whose files may or may not make room for its record

	leave(1 << 30)
	must(s.TerminateSandbox(t.Context(), doomed.InSandbox))(t)
	equal(t, "the sandbox, with room again", b.sh(t, "cat file"), "whole")
	s.crash(t)
	equal(t, "the secret", s.job(t, api.RunJobRequest{Command: "echo ${#S}", Env: env}).Output, "27\n")
	equal(t, "what was terminated", doomed.get(t).EndReason, api.EndTerminated)
	equal(t, "the command's end", p.wait(t).Outcome, exited(3))
	contains(t, textOf(p.wait(t)), "before\n")
	s.stop(t, syscall.SIGTERM)
	s.checkDatabase(t)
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
