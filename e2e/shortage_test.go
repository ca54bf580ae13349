package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// onSmallDisk returns a server whose state folder is on a file system of its own, and a function that leaves so many bytes of that free.
func onSmallDisk(t *testing.T, flags ...string) (s *server, leave func(free int64)) {
	t.Helper()
	testenv.Need(t, world.entered, "root and iproute2, for mounts of its own")
	disk := asRoot.folder(t)
	check(t, unix.Mount("small", disk, "tmpfs", 0, "size=256m"))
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
	s, leave := onSmallDisk(t, "--min-free-disk", "64MiB", "--spares", "0")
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

func TestBelowTheFloorOfMemoryWorkIsRefused(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--min-free-memory", "1PiB")
	refusal := s.http(t, "POST", "/v1/sandboxes", "")
	equal(t, "status and Retry-After", fmt.Sprint(refusal.StatusCode, " ", refusal.Header.Get("Retry-After")), "503 10")
	contains(t, refusal.body, "of memory free", "--min-free-memory")
}

func TestFullDiskGivesClearErrorsAndCorruptsNothing(t *testing.T) {
	t.Parallel()
	s, leave := onSmallDisk(t, "--min-free-disk", "0", "--spares", "0")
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
