package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// readBackup stops where an archive has the zeros of a hole.
func readBackup(t *testing.T, body io.Reader) []byte {
	t.Helper()
	const most = 100 << 20
	archive := must(io.ReadAll(io.LimitReader(body, most)))(t)
	equal(t, "the backup is small", len(archive) < most, true)
	return archive
}

func (s *server) backUp(t *testing.T) []byte {
	t.Helper()
	body := must(s.admin(t).Backup(t.Context()))(t)
	defer body.Close()
	return readBackup(t, body)
}

// restoreAs starts a new server from the server's backup. It returns the token's holder there, and what was printed.
func (s *server) restoreAs(t *testing.T, m mode, archive []byte, flags ...string) (*server, string) {
	t.Helper()
	to := newServer(t, m, append([]string{"--spares", "0"}, flags...)...)
	to.findsGVisor = s.findsGVisor
	restore := to.cli(append([]string{"restore", "-", "--keep-tokens"}, flags...)...)
	restore.Stdin = bytes.NewReader(archive)
	result := finish(t, restore)
	equal(t, "restoring", []any{result.status, result.stderr}, []any{0, ""})
	key := must(s.state.ReadLine("master.key"))(t)
	to.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, "SUBLET_MASTER_KEY="+key) }
	to.start(t)
	return s.on(to), result.stdout
}

// wakeOn resumes the sandbox on a server that was restored.
func (b box) wakeOn(t *testing.T, s *server) box {
	t.Helper()
	b.server = s
	b.resume(t)
	return b
}

const (
	makeOddFiles = `set -e; echo text >$'caf\xe9'; ln $'caf\xe9' twin; mkfifo pipe; ln -s /nowhere link
		truncate -s 1T hole; printf mid | dd of=hole bs=1 seek=500G conv=notrunc status=none
		touch -d @1000000000.123456789 setid; chmod 6755 setid
		mkdir shut; echo in >shut/file; chmod 0 shut/file shut
		python3 -c 'import os
os.setxattr("twin", "user.a=b", b"\0c"); os.setxattr("twin", "user.empty", b"")
top = os.open(".", os.O_RDONLY)
for _ in range(300): os.mkdir("d" * 40); os.chdir("d" * 40)
open("deep", "w").write("deep"); os.link("deep", "far", dst_dir_fd=top)'`
	listOddFiles = `find . -mindepth 1 -name shut -prune -printf '%m\n' -o -printf '%d %f %y %U:%G %m %n %T@ %l\n' |
			sort | cat -v | uniq | sha256sum
		cat twin far; stat -c '%s' hole; [ $(stat -c %b hole) -lt 100 ] && dd if=hole bs=1 skip=500G count=3 status=none
		python3 -c 'import os; print(sorted((n, os.getxattr("twin", n)) for n in os.listxattr("twin")))'`
)

func TestBackupKeepsEveryKindOfFile(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0").newProject(t, allGrants...)
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		b.sh(t, makeOddFiles)
		if b.sandbox.Features.RootUser {
			b.shAs(t, "root", "touch owned; chown 12:34 owned; chmod 4711 owned; chown -h 56:78 link")
		}
		want := b.sh(t, listOddFiles)
		contains(t, want, "text\ndeep1099511627776\nmid", "user.a=b", "user.empty")
		archive := s.backUp(t)

		restored, said := s.restoreAs(t, m, archive)
		lacks(t, said, "Not as it was")
		b = restored.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		equal(t, "the files", b.sh(t, listOddFiles), want)
		equal(t, "in a shut folder", b.sh(t, "chmod 700 shut; stat -c %a shut/file"), "0\n")
	})
}

func TestBackupKeepsSnapshotsImagesSleepersAndOutput(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0").newProject(t, allGrants...)
		s.limit(t, api.Limits{AllowImages: append([]string{"own:1"}, hostAndDepots...)})
		env := s.secret(t, "a/b", newValue())
		job := s.job(t, command("echo out; echo err >&2"))
		// Under root, this one has a volume.
		sleeper := s.rent(t, api.CreateSandboxRequest{Env: env, Resources: api.Resources{DiskMB: 64}})
		list := sleeper.furnish(t) + "; echo $S"
		sleeper.sh(t, "head -c 1M /dev/urandom >~/big")
		parent := sleeper.snapshot(t)
		sleeper.sh(t, "rm dangling")
		snapshot, want := sleeper.snapshot(t), sleeper.sh(t, list)
		check(t, s.deleteSnapshot(t, parent))
		sleeper.putOnDisk(t)
		named := s.rent(t, api.CreateSandboxRequest{Name: "named", SnapshotID: snapshot})
		named.sh(t, "rm -r a; mkdir a; touch a/new")
		running := named.start(t, "echo so far; sleep 600")
		running.await(t, "so far")
		var onImage box
		if named.sandbox.Features.RootUser {
			depot := newDepot(t)
			pulled := depot.push(t, "used:1", imageOf(t, []string{"FROM=pulled"}, busybox(t)))
			onImage = s.rent(t, api.CreateSandboxRequest{Name: "on-image", Image: pulled})
			must(s.admin(t).DeleteImage(t.Context(), api.InImage{Image: pulled}))(t)
			must(s.pull(t, depot.push(t, "unused:1", imageOf(t, nil, busybox(t)))))(t)
			var saved bytes.Buffer
			own := imageOf(t, []string{"FROM=import"}, busybox(t))
			check(t, tarball.Write(must(name.NewTag("own:1"))(t), own, &saved))
			must(s.admin(t).ImportImages(t.Context(), api.ImportImageRequest{}, &saved))(t)
		}
		archive := s.backUp(t)
		equal(t, "the original goes on", named.sh(t, "ls a"), "new\n")

		var otherIDs []string
		if m == asRoot {
			otherIDs = []string{"--first-host-id", "1900000000"}
		}
		restored, said := s.restoreAs(t, m, archive, otherIDs...)
		contains(t, said, "1 snapshot", "master key")
		lacks(t, said, "Not as it was")
		equal(t, "a job's output", restored.poll(t, job, 0).Output, job.Output)
		equal(t, "a sandbox on disk", sleeper.wakeOn(t, restored).sh(t, list), want)
		equal(t, "a snapshot", restored.from(t, snapshot).sh(t, list), want)
		named = named.wakeOn(t, restored)
		equal(t, "one that ran", named.sh(t, "ls a; cat twin"), "new\ntext\n")
		out := named.process(running.ProcessID).wait(t)
		equal(t, "its process", out.Reason, api.ReasonLost)
		equal(t, "its output", textOf(named.process(running.ProcessID).output(t, api.OutputQuery{})), "so far\n")
		named.rollBack(t, snapshot)
		equal(t, "rolled back", named.sh(t, "ls a"), "b\n")
		if named.sandbox.Features.RootUser {
			equal(t, "images", len(must(restored.admin(t).ListImages(t.Context(), api.Page{}))(t).Data), 1)
			imported := restored.job(t, api.RunJobRequest{Image: "own:1", Command: "echo $FROM"})
			equal(t, "an import", imported.Output, "import\n")
			equal(t, "an image with no name", onImage.wakeOn(t, restored).sh(t, "echo $FROM"), "pulled\n")
		}
	})
}

func TestBackupRestoresForAnotherUser(t *testing.T) {
	testenv.NeedRoot(t)
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0").newProject(t, allGrants...)
		first := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		first.sh(t, "mkdir ~/replaced ~/moved; touch ~/replaced/old ~/moved/inner ~/deleted ~/kept plain")
		const look = "stat -c %u:%g plain; cd; ls -d kept deleted replaced/* 2>/dev/null; true"
		b := s.rent(t, api.CreateSandboxRequest{Name: "b", SnapshotID: first.snapshot(t), Workspace: "w"})
		b.sh(t, "cd; rm -r replaced deleted; mkdir replaced; touch replaced/new; mv moved elsewhere")
		want := b.sh(t, look)
		if m != asSingle {
			b.shAs(t, "root", "touch owned /var/tmp/private; chown 12:34 owned; ! test -w /etc || touch /etc/own")
		}
		archive, title := s.backUp(t), b.SandboxID+" of the project "+s.project.ProjectID

		for _, other := range slices.DeleteFunc(modes(), func(other mode) bool { return other == m }) {
			restored, said := s.restoreAs(t, other, archive)
			woken := b.wakeOn(t, restored)
			equal(t, "the files for "+string(other), woken.sh(t, look), want)
			if m != asSingle {
				woken.sh(t, "test -e /var/tmp/private")
			}
			equal(t, "a change to /etc is named", strings.Contains(said, "has changes to system folders"), m == asRoot)
			// Each thing either shows, or is named.
			for probe, difference := range map[string]string{
				"test -e ~/elsewhere/inner":             title + " has a renamed",
				`test "$(stat -c %u:%g owned)" = 12:34`: "has files of users",
			} {
				shows := woken.sh(t, probe+" && echo yes; true") == "yes\n"
				isNamed := strings.Contains(strings.ReplaceAll(said, ".\n", "\x00"), difference)
				if m != asSingle || strings.Contains(probe, "elsewhere") {
					equal(t, probe+" for "+string(other)+", after: "+said, shows, !isNamed)
				}
			}
		}
	})
}

func TestBackupKeepsASleepersDraftAndItsSnapshots(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		d := newDesk(t, startServer(t, m, "--spares", "0"))
		d.host(t, manyFiles)
		d.work(t, "one", "echo new >>file; git commit -qam second; rm deps/a/9; rm -r deps/b; mkdir deps/b")
		b := d.rent(t, api.CreateSandboxRequest{Name: "b", Workspace: "one"})
		const look = "git log --format=%s; git status --short; stat -c %u file; ls deps/a deps/b | wc -l; git fsck"
		snapshot, then := b.snapshot(t), b.sh(t, look)
		b.sh(t, "touch later; rm deps/a/8")
		now := b.sh(t, look)
		b.putOnDisk(t)

		other := map[mode]mode{asRoot: asSubordinate, asSubordinate: asSingle, asSingle: asRoot, asSelf: asSelf}[m]
		restored, said := d.restoreAs(t, other, d.backUp(t))
		lacks(t, said, "Not as it was")
		histories := must(filepath.Glob(restored.state.Path("layers/*/draft/history/*/objects/??/*")))(t)
		equal(t, "history is shared", finish(t, exec.Command("stat", "-c%h", histories[0])).stdout, "2\n")
		equal(t, "a copy of the snapshot", restored.from(t, snapshot).sh(t, look), then)
		b = b.wakeOn(t, restored)
		equal(t, "the draft", b.sh(t, look), now)
		b.rollBack(t, snapshot)
		equal(t, "rolled back", b.sh(t, look), then)
	})
}

func TestSlowBackupHoldsNothingUpAndStaysConsistent(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0").newProject(t, allGrants...)
		b := s.rent(t, api.CreateSandboxRequest{Name: "b", Workspace: "a"})
		b.sh(t, "echo first | tee state >~/state")
		s.job(t, inWorkspace("slow", "head -c 48M /dev/urandom >big", nil))
		s.job(t, inWorkspace("then", "true", nil))
		ending := s.rent(t, api.CreateSandboxRequest{Name: "ending"})
		ending.sh(t, "echo saved >~/state")
		deleted := ending.snapshot(t)

		// The reader stops within the second workspace.
		body := must(s.admin(t).Backup(t.Context()))(t)
		defer body.Close()
		start := must(io.ReadAll(io.LimitReader(body, 1<<20)))(t)
		b.sh(t, "echo second | tee state >~/state")
		newer := b.snapshot(t)
		b.sh(t, "echo third | tee state >~/state")
		b.rollBack(t, newer)
		check(t, s.deleteSnapshot(t, newer))
		must(s.TerminateSandbox(t.Context(), ending.InSandbox))(t)
		check(t, s.deleteSnapshot(t, deleted))
		check(t, s.deleteWorkspace(t, "slow"))
		s.job(t, inWorkspace("then", `echo "$S" >secret`, s.secret(t, "a/b", newValue())))

		restored, _ := s.restoreAs(t, m, append(start, readBackup(t, body)...))
		equal(t, "one that was rolled back", b.wakeOn(t, restored).sh(t, "cat state ~/state"), "second\nsecond\n")
		ending.server = restored
		equal(t, "one that ended", ending.peek(t).EndReason, api.EndLost)
		equal(t, "a deleted snapshot", restored.from(t, deleted).sh(t, "cat ~/state"), "saved\n")
		equal(t, "a deleted workspace", restored.job(t, inWorkspace("slow", "ls", nil)).Output, "")
		equal(t, "a newer secret", restored.job(t, inWorkspace("then", "cat secret", nil)).Output, "[masked:a/b]\n")
	})
}

func TestBackupMissesNoMovedFileAndTakesNoLateLogin(t *testing.T) {
	t.Parallel()
	s, login := startServer(t, ownMode(), "--spares", "0"), newValue()
	s.job(t, inWorkspace("slow", "mkdir a z; echo moved >z/file; head -c 48M /dev/urandom >big", nil))
	s.job(t, inWorkspace("then", "true", nil))
	body := must(s.admin(t).Backup(t.Context()))(t)
	defer body.Close()
	start := must(io.ReadAll(io.LimitReader(body, 1<<20)))(t)
	s.job(t, inWorkspace("slow", "mv z/file a; rm big", nil))
	marking := api.CreateWorkspaceRequest{InWorkspace: api.InWorkspace{InProject: s.project, Name: "then"}, Credentials: true}
	must(s.CreateWorkspace(t.Context(), marking))(t)
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "then"})
	must(b.write(t, "token", login))(t)

	restored, _ := s.restoreAs(t, ownMode(), append(start, must(io.ReadAll(body))(t)...))
	equal(t, "the moved file", restored.job(t, inWorkspace("slow", "cat a/file", nil)).Output, "moved\n")
	equal(t, "the login", restored.job(t, inWorkspace("then", "ls", nil)).Output, "")
}

func TestBackupLeavesOutAnAgentsLogin(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s, login := startServer(t, m, "--spares", "0"), newValue()
		s.job(t, inWorkspace("login", "true", nil))
		s.stop(t, syscall.SIGTERM)
		s.changeRecords(t, `UPDATE workspaces SET host_folder = '{"credentials": true}' WHERE name = 'login'`)
		s.start(t)
		b := s.rent(t, api.CreateSandboxRequest{Name: "b", Workspace: "login"})
		must(b.write(t, "token", login))(t)
		b.putOnDisk(t)
		archive := s.backUp(t)
		lacks(t, string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(archive)))(t)))(t)), login)
		restored, _ := s.restoreAs(t, m, archive)
		equal(t, "the workspace", b.wakeOn(t, restored).sh(t, "touch new; ls -A"), "new\n")
	})
}

func TestRestoreRevokesTheBackupsTokens(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		from := startServer(t, m, "--spares", "0")
		s := from.newProject(t, allGrants...)
		to := newServer(t, m, "--spares", "0")
		// As if the operator had copied the old token files too.
		const copyTokens = `mkdir -p "$1"; cp "$0"/*.token "$1"`
		check(t, m.command("sh", "-c", copyTokens, string(from.state), string(to.state)).Run())
		restore := to.cli("restore", "-")
		restore.Stdin = bytes.NewReader(from.backUp(t))
		restore.Env = append(restore.Env, "SUBLET_KEEP_TOKENS=true")
		contains(t, finish(t, restore).stdout, "tokens are revoked")
		to.start(t)
		oldAdmin := s.on(to)
		oldAdmin.Token = from.admin(t).Token
		for _, old := range []*server{s.on(to), from.on(to), oldAdmin} {
			refused(t, errorOf(old.Identity(t.Context())), api.Unauthenticated)
		}
		equal(t, "the new default token", to.job(t, command("echo ok")).Output, "ok\n")
		must(to.admin(t).GetProject(t.Context(), s.project))(t)
		equal(t, "leftovers", len(must(os.ReadDir(to.state.Path("trash")))(t)), 0)
	})
}
