package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func (b box) tryRollback(t *testing.T, snapshot string) (api.RolledBack, error) {
	return b.RollBackSandbox(t.Context(), api.RollbackRequest{InSandbox: b.InSandbox, SnapshotID: snapshot})
}

// rollBack returns the snapshot of the present.
func (b box) rollBack(t *testing.T, snapshot string) string {
	t.Helper()
	return must(b.tryRollback(t, snapshot))(t).SnapshotID
}

func (b box) fork(t *testing.T) box {
	t.Helper()
	forks := must(b.ForkSandbox(t.Context(), api.ForkRequest{InSandbox: b.InSandbox}))(t)
	equal(t, "the errors", forks.Errors, []api.Error{})
	return box{b.server, api.InSandbox{SandboxID: forks.Sandboxes[0].SandboxID}, forks.Sandboxes[0]}
}

func (b box) diffSince(t *testing.T, r api.DiffRequest) string {
	t.Helper()
	r.InSandbox = b.InSandbox
	return must(b.Diff(t.Context(), r))(t).Diff
}

// eachKindOfWork runs a test on a /work that is scratch, on a volume where there are any, and a workspace.
func eachKindOfWork(t *testing.T, test func(*testing.T, *server, api.CreateSandboxRequest)) {
	eachProject(t, func(t *testing.T, s *server) {
		kinds := map[string]api.CreateSandboxRequest{
			"scratch": {}, "volume": {Resources: api.Resources{DiskMB: 64}}, "workspace": {Workspace: "kept"},
		}
		for name, request := range kinds {
			t.Run(name, func(t *testing.T) { test(t, s, request) })
		}
	})
}

func TestRollbackGoesBackAndForth(t *testing.T) {
	eachKindOfWork(t, func(t *testing.T, s *server, request api.CreateSandboxRequest) {
		b := s.rent(t, request)
		list := "(" + b.furnish(t) + ") 2>&1 || true"
		early, before := b.snapshot(t), b.sh(t, list)
		b.sh(t, `rm -r a/b dangling ~/note; echo more >>twin; mv a moved; mkdir a; echo new >a/b; chmod 755 .`)
		if b.sandbox.Features.WritableSystem {
			b.sh(t, "sudo sh -c 'mv /usr/moved /usr/sbin; rm /etc/new'")
		}
		p, after := b.start(t, "sleep 600"), b.sh(t, list)

		once := api.RollbackRequest{InSandbox: b.InSandbox, SnapshotID: early, Repeatable: key(t, "once")}
		rolled := must(s.RollBackSandbox(t.Context(), once))(t)
		contains(t, rolled.Note, p.ProcessID)
		equal(t, "its process", p.wait(t).Reason, api.ReasonLost)
		equal(t, "the files", b.sh(t, list), before)
		b.sh(t, "touch ~/since")
		equal(t, "a repeat", must(s.RollBackSandbox(t.Context(), once))(t).SnapshotID, rolled.SnapshotID)
		b.sh(t, "rm ~/since")
		got := b.get(t)
		equal(t, "the sandbox", []any{got.State, got.TimeoutAt, got.SnapshotID}, []any{api.StateRunning, b.sandbox.TimeoutAt, early})

		b.rollBack(t, rolled.SnapshotID)
		equal(t, "the files after the way back", b.sh(t, list), after)
		b.putOnDisk(t)
		b.rollBack(t, b.rollBack(t, b.rollBack(t, early)))
		equal(t, "a paused one", b.get(t).State, api.StatePaused)
		b.resume(t)
		equal(t, "its files", b.sh(t, list), before)
		equal(t, "the events", len(s.events(t, api.EventFilter{SandboxID: b.SandboxID, Kind: api.KindSandboxRollback})), 5)
	})
}

func TestCheckpointsCopyOnlyWhatHasChangedAndStayShallow(t *testing.T) {
	eachKindOfWork(t, func(t *testing.T, s *server, request api.CreateSandboxRequest) {
		b := s.rent(t, request)
		b.sh(t, "mkdir big; for i in $(seq 20); do head -c 1M /dev/urandom >big/$i; done")
		const list = "find . -type f | sort | xargs cat | md5sum; ls"
		ids, wants := []string{b.snapshot(t)}, []string{b.sh(t, list)}
		for i := range 40 {
			if i > 20 && i%2 == 0 {
				b.rollBack(t, ids[len(ids)-1])
			}
			b.sh(t, fmt.Sprintf("echo %d >step; touch new%[1]d; rm -f new%d", i, i-3))
			taken := must(s.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: b.InSandbox}))(t)
			if taken.SizeBytes > 200<<10 {
				t.Errorf("checkpoint %d takes %d bytes", i, taken.SizeBytes)
			}
			ids, wants = append(ids, taken.SnapshotID), append(wants, b.sh(t, list))
		}
		for _, id := range ids[:len(ids)-10] {
			check(t, s.deleteSnapshot(t, id))
		}
		for i := len(ids) - 10; i < len(ids); i += 3 {
			b.rollBack(t, ids[i])
			equal(t, "the files of a checkpoint", b.sh(t, list), wants[i])
			if underGVisor() {
				continue // which does not show the host's mounts
			}
			mount := s.from(t, ids[i]).sh(t, "grep ' / / .* overlay ' /proc/self/mountinfo")
			if layers := strings.Count(mount, ":"); layers > 18 {
				t.Errorf("it has about %d layers", layers)
			}
		}
	})
}

func TestSnapshotSeesWritesThroughAMapping(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	b.sh(t, "head -c 1M /dev/zero >ballast; printf 0 >mapped")
	p := b.startWithStdin(t, `python3 -uc '
import mmap, sys
file = open("mapped", "r+b")
pages = mmap.mmap(file.fileno(), 0)
for line in sys.stdin:
    pages[0:1] = line[0].encode()
    print("wrote", line, end="")'`)
	for _, digit := range []string{"1", "2", "3"} {
		must(p.send(t, api.Input{Data: digit + "\n"}))(t)
		p.await(t, "wrote "+digit)
		equal(t, "the snapshot", b.job(t, api.RunJobRequest{SnapshotID: b.snapshot(t), Command: "cat mapped"}).Output, digit)
	}
}

func TestSnapshotAndForkHaveTheWorkspaceAndTheEnv(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		value := newValue()
		env := s.secret(t, "service/key", value)
		env["PLAIN"] = "kept"
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "kept", Env: env})
		b.sh(t, "echo first >file")
		id := b.snapshot(t)
		fork := b.fork(t)
		equal(t, "the fork", fork.sh(t, "cat file; rm file; touch own; echo $PLAIN"), "first\nkept\n")
		equal(t, "the original", b.sh(t, "ls; echo second >file"), "file\n")

		s.secret(t, "service/key", value+"-rotated")
		copied := s.rent(t, api.CreateSandboxRequest{SnapshotID: id, Env: map[string]string{"PLAIN": "own"}})
		equal(t, "a start from it", copied.sh(t, "cat file; echo $PLAIN ${#S}"), fmt.Sprintln("first\nown", len(value+"-rotated")))
		equal(t, "a job", s.job(t, api.RunJobRequest{SnapshotID: id, Command: "cat file; echo $PLAIN"}).Output, "first\nkept\n")

		bare := s.rent(t, api.CreateSandboxRequest{})
		back := bare.rollBack(t, id)
		equal(t, "another sandbox that is rolled to it", bare.sh(t, "cat file; echo $PLAIN"), "first\nkept\n")
		bare.rollBack(t, back)
		equal(t, "and back", bare.sh(t, "ls; echo ${PLAIN-unset}"), "unset\n")
		must(s.admin(t).DeleteGrant(t.Context(), api.InGrant{InProject: s.project, Grant: api.GrantSecrets}))(t)
		refused(t, errorOf(bare.tryRollback(t, id)), api.PermissionDenied, "secrets.use")
		refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{SnapshotID: id})), api.PermissionDenied, "secrets.use")
	})
}

func TestRefusedRollbackChangesNothing(t *testing.T) {
	s := oneProject(t, api.GrantRent, api.GrantEgress)
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "kept", Reach: withNetwork})
	id := b.snapshot(t)
	b.sh(t, "head -c 3M /dev/zero >big")
	p := b.start(t, "sleep 600")
	must(b.setNetwork(t, false, nil))(t)

	other := s.rent(t, api.CreateSandboxRequest{Workspace: "kept"})
	refused(t, errorOf(b.tryRollback(t, id)), api.Conflict, "kept")
	other.putOnDisk(t)
	refused(t, errorOf(b.tryRollback(t, "absent")), api.NotFound)
	refused(t, errorOf(b.tryRollback(t, s.rent(t, api.CreateSandboxRequest{}).snapshot(t))), api.Conflict, "no copy of the workspace")
	refused(t, errorOf(s.newProject(t, allGrants...).rent(t, api.CreateSandboxRequest{}).tryRollback(t, id)), api.NotFound)
	s.limit(t, api.Limits{MaxSnapshotMB: new(2)})
	refused(t, errorOf(b.tryRollback(t, id)), api.QuotaExceeded, "the present")
	equal(t, "it runs on", []any{p.output(t, api.OutputQuery{}).Running, b.sh(t, "ls")}, []any{true, "big\n"})

	s.limit(t, api.Limits{MaxSnapshotMB: new(20)})
	b.rollBack(t, id)
	equal(t, "the files and the network", []any{b.sh(t, "ls"), b.get(t).Network}, []any{"", false})
}

func TestCrashDuringARollbackLosesNeitherState(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "kept"})
		const count = "cat f* ~/note | sort | uniq -c | tr -s ' '"
		fill := func(word string) { b.sh(t, "for f in f{1..2000} ~/note; do echo "+word+" >$f; done") }
		fill("old")
		id := b.snapshot(t)
		fill("new")
		request := api.RollbackRequest{InSandbox: b.InSandbox, SnapshotID: id, Repeatable: key(t, "once")}
		go func() { _, _ = s.RollBackSandbox(t.Context(), request) }()
		eventually(t, "files are being put back", func() bool {
			content, _ := os.ReadFile(filepath.Join(s.state.Path("workspaces/default/kept"), "f1"))
			return string(content) != "new\n"
		})
		s.crash(t)
		equal(t, "the files", b.sh(t, count), " 2001 old\n")
		b.rollBack(t, must(s.RollBackSandbox(t.Context(), request))(t).SnapshotID)
		equal(t, "those from before", b.sh(t, count), " 2001 new\n")
	})
}

func TestRollbackIsFinishedThoughTheLeaseHasRunOut(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "kept"})
	b.sh(t, "echo target >file")
	target := b.snapshot(t)
	b.sh(t, "echo present >file")
	present := b.snapshot(t)
	b.putOnDisk(t)
	s.stop(t, syscall.SIGKILL)
	// As a crash just after the rollback's commit leaves it.
	s.changeRecords(t, fmt.Sprintf(`UPDATE sandboxes SET state = 'running', paused_at = NULL, timeout_at = created_at,
		snapshot_id = '%s', rolling_from = '%s'`, target, present))
	s.start(t)
	eventually(t, "it has ended", func() bool { return b.peek(t).EndReason == api.EndTimeout })
	equal(t, "the workspace", s.job(t, inWorkspace("kept", "cat file", nil)).Output, "target\n")
}

func TestDiffSinceASnapshot(t *testing.T) {
	eachKindOfWork(t, func(t *testing.T, s *server, request api.CreateSandboxRequest) {
		testenv.NeedPrograms(t, "git")
		request.Env = s.secret(t, "service/key", newValue())
		b := s.rent(t, request)
		b.sh(t, `mkdir -p src .git out; seq 9 >src/lines; echo a >gone; echo b >same; echo x >tool; echo /out >.gitignore`)
		id := b.snapshot(t)
		equal(t, "at once", b.diffSince(t, api.DiffRequest{SnapshotID: id}), "")
		b.sh(t, `touch -r src/lines /tmp/time; sed -i s/5/0/ src/lines; touch -r /tmp/time src/lines
			rm gone; touch same; chmod +x tool; ln -s tool link; printf 'no end' >$'odd\nname'; echo built >out/o; touch .git/x`)
		patch := b.diffSince(t, api.DiffRequest{SnapshotID: id})
		lacks(t, patch, "same", "out/o", ".git/x")
		copied := s.from(t, id)
		must(copied.write(t, "/tmp/patch", patch))(t)
		const list = "rm -rf out .git; find . -printf '%p %m %l\n' | sort; cat src/lines odd*"
		contains(t, b.diffSince(t, api.DiffRequest{SnapshotID: id, Stat: true}), " src/lines | +1 -1\n", "5 files changed")
		contains(t, b.diffSince(t, api.DiffRequest{SnapshotID: id, Path: "/work/out"}), "+built")
		equal(t, "the patch, applied", copied.sh(t, "git apply /tmp/patch; "+list), b.sh(t, list))

		b.sh(t, "echo $S >key; truncate -s 1G hole")
		got := b.diffSince(t, api.DiffRequest{SnapshotID: id})
		contains(t, got, "+[masked:service/key]\n", "Binary files /dev/null and b/hole differ")
		refused(t, errorOf(b.Diff(t.Context(), api.DiffRequest{InSandbox: b.InSandbox, SnapshotID: id, Path: "/etc"})), api.InvalidArgument)
	})
}

func TestRollbackOfADraftLeavesItsFolderAlone(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, manyFiles)
		b := d.createSandbox(t, "--dir", ".", "--draft", "try")
		b.sh(t, "echo early >file; git commit -qam early; rm deps/top; rm -r deps/a; mkdir deps/a; echo own >deps/a/1")
		const list = "cat file lines; git log --format=%s; git status --short; ls deps deps/a; ls deps/b | wc -l"
		id, before := b.snapshot(t), b.sh(t, list)

		d.host(t, "echo mine >>lines; git commit -qam mine")
		d.ok(t, "sync", "try")
		b.sh(t, "echo late >file; git commit -qam late; echo back >deps/top; rm -r deps/b")
		contains(t, d.ok(t, "sandbox", "diff", b.SandboxID, id), "-early\n+late\n", "+mine\n")
		d.ok(t, "apply", "try")
		folder, after := d.contents(t), b.sh(t, list+" || true")

		present := strings.TrimSpace(d.ok(t, "sandbox", "rollback", b.SandboxID, id))
		equal(t, "the draft", b.sh(t, list), before)
		equal(t, "the folder", d.contents(t), folder)
		lacks(t, d.ok(t, "diff", "try"), "-mine")
		b.rollBack(t, present)
		equal(t, "the draft after the way back", b.sh(t, list+" || true"), after)
		d.ok(t, "undo")
		equal(t, "the folder after an undo", d.host(t, "cat file; tail -1 lines"), "old\nmine\n")
	})
}

func TestCrashWhileADraftIsRolledBackLeavesItWhole(t *testing.T) {
	t.Parallel()
	d := newDesk(t, startServer(t, ownMode(), "--spares", "0"))
	b := d.createSandbox(t, "--name", "box", "--dir", ".", "--draft", "try")
	b.sh(t, "echo target >file")
	target := b.snapshot(t)
	b.sh(t, "echo present >file")
	d.ok(t, "diff", "try")
	present := b.snapshot(t)
	b.putOnDisk(t)
	d.stop(t, syscall.SIGKILL)
	state := d.state.Path("workspaces/default/try/state")
	check(t, os.Rename(state, state+".last"))
	d.changeRecords(t, fmt.Sprintf(`UPDATE sandboxes SET snapshot_id = '%s', rolling_from = '%s'`, target, present))
	d.start(t)
	equal(t, "the draft", b.sh(t, "cat file"), "target\n")
	contains(t, d.ok(t, "diff", "try"), "+target")

	b.putOnDisk(t)
	d.stop(t, syscall.SIGKILL)
	check(t, os.Remove(state))
	d.start(t)
	d.backUp(t) // which no damaged draft must stop
}

func TestRollbackOfADraftThatFollowsSaysWhatComesBack(t *testing.T) {
	d := newDesk(t, oneProject(t, allGrants...))
	b := d.createSandbox(t, "--dir", ".")
	contains(t, must(b.tryRollback(t, b.snapshot(t)))(t).Note, "follows the user's folder", "sublet undo")
}

func TestSnapshotAfterARollbackHasTheDraftsHistory(t *testing.T) {
	d := newDesk(t, oneProject(t, allGrants...))
	b := d.createSandbox(t, "--dir", ".", "--draft", "try")
	id := b.snapshot(t)
	d.host(t, "echo mine >>lines; git commit -qam mine; echo uncommitted >>file")
	d.ok(t, "sync", "try")
	b.rollBack(t, id)
	d.ok(t, "sync", "try")
	equal(t, "the fork's history", b.fork(t).sh(t, "git fsck --no-dangling; git log --format=%s"), "mine\nfirst\n")
}

func TestKeptSandboxesCountOnceAndWithinBounds(t *testing.T) {
	s := oneProject(t, api.GrantRent)
	s.limit(t, api.Limits{MaxSnapshotMB: new(5)})
	large, small := s.rent(t, api.CreateSandboxRequest{Name: "large"}), s.rent(t, api.CreateSandboxRequest{Name: "small"})
	id := large.snapshot(t)
	large.sh(t, "head -c 4M /dev/zero >big")
	large.putOnDisk(t)
	large.rollBack(t, id)

	large.sh(t, "head -c 7M /dev/zero >big")
	large.putOnDisk(t)
	small.putOnDisk(t)
	refused(t, errorOf(small.ResumeSandbox(t.Context(), api.ResumeSandboxRequest{InSandbox: small.InSandbox})),
		api.QuotaExceeded, "twice")
	large.sh(t, "rm big")
	large.putOnDisk(t)
	small.sh(t, "true")
}

func TestForkOfADraftIsADraftOfItsOwn(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, manyFiles)
		b := d.createSandbox(t, "--dir", ".", "--draft", "try")
		b.sh(t, "echo both >file; rm deps/top")
		id, fork := b.snapshot(t), b.fork(t)
		got := fork.sh(t, "pwd -P; cat file deps/a/7; ls deps; rm -r src; git commit -qam forked; git log --format=%s")
		equal(t, "the fork", got, d.folder+"\nboth\n7\na\nb\nforked\nfirst\n")
		equal(t, "the original", b.sh(t, "ls src; git log --format=%s"), "code\nfirst\n")
		must(d.TerminateSandbox(t.Context(), b.InSandbox))(t)
		must(d.TerminateSandbox(t.Context(), fork.InSandbox))(t)
		d.ok(t, "discard", "try")

		job := d.job(t, api.RunJobRequest{SnapshotID: id, Command: "git status --short; ls deps"})
		equal(t, "a job from the snapshot", job.Output, " M file\na\nb\n")
		eventually(t, "the job's draft is gone", func() bool { return len(d.drafts(t)) == 1 })
		d.ok(t, "apply", fork.sandbox.Workspace)
		equal(t, "the folder", d.host(t, "cat file; git log --format=%s"), "both\nforked\nfirst\n")

		d.ok(t, "discard", fork.sandbox.Workspace)
		for range 2 { // the first copy gives the second no right either
			late := d.rent(t, api.CreateSandboxRequest{SnapshotID: id})
			late.rollBack(t, id)
			equal(t, "without the folder", late.sh(t, "cat file; git status --short; test ! -e deps/b"), "both\n M file\n")
			contains(t, d.ok(t, "diff", late.sandbox.Workspace), "+both")
		}
	})
}
