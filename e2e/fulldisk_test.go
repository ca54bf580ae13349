package e2e

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

func TestFullDiskGivesClearErrorsAndCorruptsNothing(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inMemory(256), "--min-free-disk", "0", "--spares", "0")
	env := s.secret(t, "kept/secret", "from-before-the-disk-filled")
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
	must(b.write(t, "file", "whole"))(t)
	p := b.startWithStdin(t, "echo before; read; head -c 1M /dev/zero; exit 3")
	p.await(t, "before")

	doomed := s.rent(t, api.CreateSandboxRequest{})

	disk.leave(t, 0)
	refused(t, errorOf(p.send(t, api.Input{Data: "\n"})), api.Unavailable, "disk is full")
	equal(t, "the command that was not written to", p.output(t, api.OutputQuery{}).Running, true)
	disk.empty(t)
	disk.leave(t, 512<<10)
	must(p.send(t, api.Input{Data: "\n"}))(t)
	lostOutput := api.Outcome{Reason: api.ReasonExited, ExitCode: new(3), LimitReached: api.LimitHostDisk}
	equal(t, "a command whose output has no room", p.wait(t).Outcome, lostOutput)
	refused(t, errorOf(b.write(t, "file", strings.Repeat("x", 1<<20))), api.Unavailable, "disk is full")
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{})), api.Unavailable, "disk is full")
	big := api.SetSecretRequest{InSecret: s.inSecret("kept/secret"), Value: strings.Repeat("x", 60_000)}
	refused(t, errorOf(s.admin(t).SetSecret(t.Context(), big)), api.Unavailable, "disk is full")
	equal(t, "a sandbox that is terminated", must(s.TerminateSandbox(t.Context(), doomed.InSandbox))(t).State, api.StateTerminated)

	disk.empty(t)
	eventually(t, "the trail has caught up", func() bool {
		return len(s.events(t, api.EventFilter{Kind: api.KindSandboxTerminate})) == 1 && len(s.events(t, api.EventFilter{Kind: api.KindCommandStdin})) == 1
	})
	equal(t, "the sandbox, with room again", b.sh(t, "cat file"), "whole")
	s.crash(t)
	equal(t, "the secret", s.job(t, api.RunJobRequest{Command: "echo ${#S}", Env: env}).Output, "27\n")
	equal(t, "what was terminated", doomed.get(t).EndReason, api.EndTerminated)
	equal(t, "the command's end", p.wait(t).Outcome, lostOutput)
	contains(t, textOf(p.wait(t)), "before\n")
	s.stop(t, syscall.SIGTERM)
	s.checkDatabase(t)
}

// eachSmallDisk runs a test, in parallel, on a server of each mode whose state folder is on a small ext4 disk.
func eachSmallDisk(t *testing.T, mb int, test func(*testing.T, *server, smallDisk), flags ...string) {
	eachMode(t, func(t *testing.T, m mode) {
		disk := newSmallDisk(t, inAFile(mb))
		s := disk.newServer(t, m, append(flags, "--spares", "0")...)
		s.start(t)
		test(t, s, disk)
	})
}

func (s *server) health(t *testing.T) int {
	t.Helper()
	return s.http(t, "GET", "/healthz", "").StatusCode
}

func TestCommandThatOutgrowsTheDiskIsStoppedAndToldWhy(t *testing.T) {
	eachSmallDisk(t, 800, func(t *testing.T, s *server, _ smallDisk) {
		b := s.rent(t, api.CreateSandboxRequest{})
		if b.sandbox.DiskMB > (800-512)/2 {
			t.Errorf("a sandbox gets %d MiB, so it alone can bring the disk to its floor", b.sandbox.DiskMB)
		}
		result := b.exec(t, "yes | head -c 850M >big")
		failed := result.ExitCode == nil || *result.ExitCode != 0
		if !failed || result.LimitReached != api.LimitDisk && result.LimitReached != api.LimitHostDisk {
			t.Errorf("the writer ended as %+v", result)
		}
		equal(t, "what it wrote", b.sh(t, "tr -d 'y\\n' <big | wc -c; rm big"), "0\n")
		equal(t, "another project", s.newProject(t, allGrants...).job(t, command("echo ok")).Output, "ok\n")
	})
}

func TestWriteThatTheDiskRefusesNamesIt(t *testing.T) {
	eachSmallDisk(t, 128, func(t *testing.T, s *server, disk smallDisk) {
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		writers := []proc{b.startWithStdin(t, "read; head -c 20M /dev/zero >/tmp/big"), b.startWithStdin(t, "read; head -c 20M /dev/zero >big")}
		for _, p := range writers {
			disk.leave(t, 4<<20)
			must(p.send(t, api.Input{Data: "\n"}))(t)
			equal(t, "the outcome", p.wait(t).Outcome, api.Outcome{Reason: api.ReasonExited, ExitCode: new(1), LimitReached: api.LimitHostDisk})
			disk.empty(t)
		}
	}, "--min-free-disk", "0")
}

func TestFilesOutlastADiskThatSomethingElseFills(t *testing.T) {
	eachSmallDisk(t, 400, func(t *testing.T, s *server, disk smallDisk) {
		boxes := []box{s.rent(t, api.CreateSandboxRequest{}), s.rent(t, api.CreateSandboxRequest{Resources: api.Resources{DiskMB: 64}})}
		equal(t, "hard limits", []bool{boxes[0].sandbox.Features.HardDiskLimit, boxes[1].sandbox.Features.HardDiskLimit}, []bool{false, s.mode == asRoot})
		// Direct reads write the file back, and then read what the disk really has.
		const sum = "dd if=data iflag=direct bs=1M status=none | sha256sum"
		var sums []string
		for _, b := range boxes {
			sums = append(sums, b.sh(t, "head -c 20M /dev/urandom | tee data | sha256sum"))
		}
		readers := []proc{boxes[0].startWithStdin(t, "read; "+sum), boxes[1].startWithStdin(t, "read; "+sum)}

		disk.leave(t, 0)
		eventually(t, "the reserve is given up", func() bool { return strings.Contains(s.log(), "gives up its reserve") })
		equal(t, "health", s.health(t), 503)
		for i, p := range readers {
			must(p.send(t, api.Input{Data: "\n"}))(t)
			equal(t, "the checksum on a full disk", textOf(p.wait(t)), sums[i])
		}
		equal(t, "a command that makes room", boxes[0].sh(t, "rm -f /tmp/*; echo ok"), "ok\n")

		disk.empty(t)
		equal(t, "health with room again", s.health(t), 200)
		for i, b := range boxes {
			equal(t, "the checksum with room again", b.sh(t, "echo more >other; "+sum), sums[i])
		}
	}, "--min-free-disk", "64MiB")
}

func TestServerStartsOnAFullDiskByItsReserve(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inMemory(500), "--spares", "0", "--min-free-disk", "256MiB")
	b := s.rent(t, api.CreateSandboxRequest{})
	b.sh(t, "echo kept >file")
	s.stop(t, syscall.SIGKILL)
	disk.leave(t, 0)
	s.start(t)
	equal(t, "its sandbox", must(b.read(t, "file"))(t).Content, "kept\n")

	s.stop(t, syscall.SIGKILL)
	disk.leave(t, 0)
	contains(t, finish(t, s.cli("serve")).stderr, "is full")
	disk.empty(t)
	s.start(t)
	equal(t, "afterwards", b.sh(t, "cat file"), "kept\n")
}

func TestEmptyVolumesLeaveAsMuchAsTheyTake(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inMemory(400), "--spares", "0", "--min-free-disk", "16MiB")
	before := disk.free(t) - 16<<20
	for range 16 {
		s.rent(t, api.CreateSandboxRequest{Resources: api.Resources{DiskMB: 24}})
	}
	if left := disk.free(t) - 16<<20; left < before/3 || left > before*3/4 {
		t.Errorf("of %d MiB above the floor, %d are left", before>>20, left>>20)
	}
}

func TestVolumeIsGivenOnlyWhereItsBlocksCanBeSpared(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inAFile(400), "--min-free-disk", "64MiB", "--spares", "0")
	before := disk.free(t)
	small := s.rent(t, api.CreateSandboxRequest{Resources: api.Resources{DiskMB: 64}})
	small.sh(t, "head -c 30M /dev/zero >a; sync a; rm a")
	if taken := before - disk.free(t); !small.sandbox.Features.HardDiskLimit || taken < 64<<20 {
		t.Errorf("a volume of 64 MiB holds %d bytes, with %+v", taken, small.sandbox.Features)
	}
	large := s.rent(t, api.CreateSandboxRequest{Resources: api.Resources{DiskMB: 200}})
	equal(t, "a limit that would take most of the room", []any{large.sandbox.Features.HardDiskLimit, large.sandbox.DiskMB}, []any{false, 200})
}

func TestSettingKeepsHardLimits(t *testing.T) {
	t.Parallel()
	s, _ := onSmallDisk(t, inAFile(400), "--hard-disk-limit", "--disk-mb", "100", "--min-free-disk", "128MiB", "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{})
	result := b.exec(t, "head -c 150M /dev/zero >big")
	equal(t, "the outcome", result.Outcome, api.Outcome{Reason: api.ReasonExited, ExitCode: new(1), LimitReached: api.LimitDisk})
	tooLarge := api.CreateSandboxRequest{Resources: api.Resources{DiskMB: 200}}
	refused(t, errorOf(s.CreateSandbox(t.Context(), tooLarge)), api.Unavailable, "cannot reserve", "--hard-disk-limit")
	s.crash(t)
	equal(t, "after a restart", b.exec(t, "head -c 150M /dev/zero >big").LimitReached, api.LimitDisk)

	refusal := finish(t, newServer(t, asSubordinate).cli("serve", "--hard-disk-limit"))
	equal(t, "an ordinary user's status", refusal.status, 1)
	contains(t, refusal.stderr, "--hard-disk-limit needs", "root")
}

func TestOutputThatHasNoRoomIsReportedAsLost(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inAFile(128), "--min-free-disk", "0", "--spares", "0")
	job := s.submit(t, api.RunJobRequest{Command: "read; seq 200000", Stdin: true})
	disk.leave(t, 128<<10)
	equal(t, "health", s.health(t), 503)
	disk.empty(t)
	disk.leave(t, 512<<10)
	must(s.WriteJobStdin(t.Context(), api.JobStdinRequest{InJob: s.inJob(job), Input: api.Input{Data: "\n"}}))(t)

	const printed = 1288895
	ended := s.poll(t, job, 120)
	equal(t, "the outcome", ended.Outcome, api.Outcome{Reason: api.ReasonExited, ExitCode: new(0), LimitReached: api.LimitHostDisk})
	equal(t, "bytes kept and lost", int64(len(ended.Output))+ended.DroppedBytes, printed)
	contains(t, ended.Note, "lost", "disk was full")

	disk.empty(t)
	equal(t, "health with room again", s.health(t), 200)
	s.crash(t)
	again := s.poll(t, job, 0)
	equal(t, "after a restart", []any{again.Outcome, again.DroppedBytes}, []any{ended.Outcome, ended.DroppedBytes})
	contains(t, finish(t, s.cli("job", "logs", job.JobID)).stderr, "bytes of output are missing", "disk was full")
}

func TestCallThatAFullDiskRefusesHasChangedNothing(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inMemory(128), "--min-free-disk", "0", "--spares", "0")
	s.job(t, api.RunJobRequest{Workspace: "w", Command: "echo kept >file"})
	workspace := api.InWorkspace{InProject: s.project, Name: "w"}
	b := s.rent(t, api.CreateSandboxRequest{})
	b.sh(t, "echo old >file")
	before := b.get(t)

	disk.leave(t, 0)
	for what, err := range map[string]error{
		"delete a workspace": errorOf(s.DeleteWorkspace(t.Context(), workspace)),
		"create a workspace": errorOf(s.CreateWorkspace(t.Context(), api.CreateWorkspaceRequest{InWorkspace: api.InWorkspace{InProject: s.project, Name: "new"}})),
		"move a file":        errorOf(s.MoveFile(t.Context(), api.MoveRequest{AtPath: b.at("file"), To: "moved"})),
		"edit a file":        errorOf(s.EditFile(t.Context(), api.EditFileRequest{AtPath: b.at("file"), Old: "old", New: "new"})),
		"make a folder":      errorOf(s.MakeFolder(t.Context(), b.at("folder"))),
		"extend a lease":     errorOf(s.ExtendSandbox(t.Context(), api.ExtendSandboxRequest{InSandbox: b.InSandbox, TimeoutS: 5000})),
		"run a command":      errorOf(b.try(t, script("touch ran"))),
	} {
		t.Run(what, func(t *testing.T) { refused(t, err, api.Unavailable, "disk is full") })
	}

	disk.empty(t)
	equal(t, "the sandbox's files", b.sh(t, "ls; cat file"), "file\nold\n")
	equal(t, "its lease", b.get(t).TimeoutAt, before.TimeoutAt)
	equal(t, "the workspaces", must(filepath.Glob(s.state.Path("workspaces/default/*")))(t), []string{s.state.Path("workspaces/default/w")})
	equal(t, "the workspace's file", s.job(t, api.RunJobRequest{Workspace: "w", Command: "cat file"}).Output, "kept\n")
	must(s.DeleteWorkspace(t.Context(), workspace))(t)
	equal(t, "events of its deletion", len(s.events(t, api.EventFilter{Kind: api.KindWorkspaceDelete})), 1)
}

func TestWorkspaceWhoseDeletionACrashCutShortIsWhole(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	s.job(t, api.RunJobRequest{Workspace: "w", Command: "echo kept >file"})
	s.stop(t, syscall.SIGKILL)
	database := must(sql.Open("sqlite", "file:"+s.state.Path("sublet.db")))(t)
	var id string
	check(t, database.QueryRowContext(t.Context(), "SELECT id FROM workspaces").Scan(&id))
	check(t, database.Close())
	// As between the two steps of a deletion.
	check(t, os.Rename(s.state.Path("workspaces/default/w"), s.state.Path("trash/"+id)))
	s.start(t)
	equal(t, "its file", s.job(t, api.RunJobRequest{Workspace: "w", Command: "cat file"}).Output, "kept\n")
}

func TestQueuedJobWhoseTurnComesOnAFullDiskRunsLater(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inMemory(128), "--min-free-disk", "0", "--spares", "0", "--max-jobs", "1")
	running := s.submit(t, inWorkspace("w", "echo up; sleep 600", nil))
	s.awaitJobOutput(t, running, "up")
	queued := s.submit(t, inWorkspace("w", "echo ran >>runs; cat runs", nil))
	disk.leave(t, 0)
	must(s.cancel(t, running))(t)
	// Its sandbox's folder would make a little room.
	for range 20 {
		disk.leave(t, 0)
		time.Sleep(50 * time.Millisecond)
	}
	disk.empty(t)
	equal(t, "the job", s.poll(t, queued, 60).Output, "ran\n")
}

func TestWorkThatIsStoppedOnAFullDiskStaysSoAfterACrash(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t, inMemory(128), "--min-free-disk", "0", "--spares", "0", "--max-jobs", "1")
	s.submit(t, command("sleep 600"))
	queued := s.submit(t, command("echo ran"))
	b := s.rent(t, api.CreateSandboxRequest{})
	p := b.start(t, "sleep 600")
	disk.leave(t, 0)
	killed := must(s.KillJob(t.Context(), api.KillJobRequest{InJob: s.inJob(queued)}))(t)
	terminated := must(s.TerminateSandbox(t.Context(), b.InSandbox))(t)
	equal(t, "live sandboxes", len(must(s.ListSandboxes(t.Context(), api.ListSandboxesRequest{}))(t).Data), 0)
	equal(t, "queued jobs", len(must(s.ListJobs(t.Context(), api.ListJobsRequest{InProject: s.project, Status: api.StatusQueued}))(t).Data), 0)
	s.stop(t, syscall.SIGKILL)
	contains(t, s.log(), `yet" id=`+queued.JobID, `yet" id=`+b.SandboxID)

	disk.empty(t)
	s.start(t)
	equal(t, "the sandbox's end", b.get(t).EndReason, api.EndTerminated)
	equal(t, "its time", b.get(t).EndedAt, terminated.EndedAt)
	equal(t, "the job's end", s.poll(t, queued, 0).Reason, api.ReasonKilled)
	equal(t, "its time", s.poll(t, queued, 0).EndedAt, killed.EndedAt)
	equal(t, "the command's", p.wait(t).Reason, api.ReasonSandboxEnded)
	equal(t, "events of its end", len(s.events(t, api.EventFilter{Kind: api.KindSandboxEnd})), 1)
}
