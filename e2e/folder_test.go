package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// checkout returns a repository with one commit. Under root it belongs to an ordinary user.
func checkout(t *testing.T, m mode) (folder string, owner uint32) {
	t.Helper()
	testenv.NeedPrograms(t, "git")
	if m == asRoot {
		m = asSingle
	}
	folder = m.folder(t)
	made := finish(t, m.command("env", "HOME="+folder, "sh", "-ec", `cd "$0"; git init -q --template=; echo old >file; git add file; git -c user.name=A -c user.email=a@world.test commit -qm first`, folder))
	equal(t, "making a checkout", made, outcome{})
	return folder, ownerOf(t, folder)
}

func ownerOf(t *testing.T, path string) uint32 {
	t.Helper()
	var stat syscall.Stat_t
	check(t, syscall.Lstat(path, &stat))
	return stat.Uid
}

func (s *server) addFolder(t *testing.T, name string, folder api.HostFolder) error {
	return errorOf(s.admin(t).CreateWorkspace(t.Context(), api.CreateWorkspaceRequest{InWorkspace: api.InWorkspace{InProject: s.project, Name: name}, HostFolder: folder}))
}

func TestAgentWorksOnARealCheckout(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		folder, owner := checkout(t, s.mode)
		check(t, s.addFolder(t, "app", api.HostFolder{Path: folder, Live: true, WritableGit: true}))
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "app"})
		equal(t, "inside", b.sh(t, "echo new >>file; mkdir sub; git -c user.name=B -c user.email=b@world.test commit -qam second; stat -c %U file"), "user\n")
		must(b.write(t, "sub/made", "text"))(t)
		equal(t, "outside", string(must(os.ReadFile(folder+"/file"))(t)), "old\nnew\n")
		equal(t, "the owners", []uint32{ownerOf(t, folder+"/sub"), ownerOf(t, folder+"/sub/made"), ownerOf(t, folder+"/.git/index")}, []uint32{owner, owner, owner})

		for _, user := range b.users() {
			equal(t, "what "+user+" got through", b.shAs(t, user, `for try in 'chmod u+s file' 'chmod g+s file' \
				'perl -e "sysopen F, q(s), 65, 04755 or die"'; do if sh -c "$try" 2>/dev/null; then echo "$try"; fi; done`), "")
		}
		refused(t, errorOf(b.WriteFile(t.Context(), api.WriteFileRequest{UploadFileRequest: api.UploadFileRequest{AtPath: b.at("file"), Mode: "4755"}, Content: "x"})), api.PermissionDenied, "set-id")
		equal(t, "the mode", must(os.Stat(folder+"/file"))(t).Mode(), fs.FileMode(0o644))

		refused(t, errorOf(s.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: b.InSandbox})), api.Conflict, "live folder")
		refused(t, errorOf(s.ForkSandbox(t.Context(), api.ForkRequest{InSandbox: b.InSandbox})), api.Conflict, "live folder")
		if b.sandbox.Features.RootUser {
			s.limit(t, api.Limits{AllowImages: hostAndDepots})
			image := newDepot(t).push(t, "box:1", imageOf(t, nil, busybox(t)))
			equal(t, "an image", s.job(t, api.RunJobRequest{Image: image, Workspace: "app", Command: "touch more ~/x; sudo stat -c %U more /bin/sh"}).Output, "user\nroot\n")
			equal(t, "its file's owner", ownerOf(t, folder+"/more"), owner)
		}

		must(s.TerminateSandbox(t.Context(), b.InSandbox))(t)
		at := api.InWorkspace{InProject: s.project, Name: "app"}
		refused(t, errorOf(s.DeleteWorkspace(t.Context(), at)), api.PermissionDenied, "admin")
		must(s.admin(t).DeleteWorkspace(t.Context(), at))(t)
		check(t, s.addFolder(t, "again", api.HostFolder{Path: folder, Live: true}))
		must(s.admin(t).DeleteProject(t.Context(), api.DeleteProjectRequest{InProject: s.project, Terminate: true}))(t)
		equal(t, "after it was removed", string(must(os.ReadFile(folder+"/sub/made"))(t)), "text")
	})
}

func TestFolderOptionsAndRefusals(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		folder, _ := checkout(t, s.mode)
		request := api.CreateWorkspaceRequest{InWorkspace: api.InWorkspace{InProject: s.project, Name: "mine"}, HostFolder: api.HostFolder{Path: folder}}
		refused(t, errorOf(s.CreateWorkspace(t.Context(), request)), api.PermissionDenied, "admin")
		for path, cause := range map[string]string{"relative": "absolute", folder + "/none": "not exist", folder + "/file": "not a folder", "/": "state folder", s.state.Path("logs"): "state folder"} {
			refused(t, s.addFolder(t, "bad", api.HostFolder{Path: path}), api.InvalidArgument, cause)
		}
		check(t, s.addFolder(t, "fixed", api.HostFolder{Path: folder, ReadOnly: true}))
		refused(t, s.addFolder(t, "fixed", api.HostFolder{Path: folder}), api.Conflict)
		contains(t, s.job(t, api.RunJobRequest{Workspace: "fixed", Command: "cat file; touch new"}).Output, "old\n", "Read-only")
		refused(t, errorOf(s.rent(t, api.CreateSandboxRequest{Workspace: "fixed"}).write(t, "new", "x")), api.PermissionDenied, "workspace", "write to /tmp")
		check(t, s.addFolder(t, "open", api.HostFolder{Path: folder, Live: true, WritableGit: true}))
		equal(t, "with writable_git", s.job(t, api.RunJobRequest{Workspace: "open", Command: "git config a.b c; mkdir inner"}).Outcome, exited(0))

		check(t, s.addFolder(t, "outer", api.HostFolder{Path: folder, Live: true}))
		check(t, s.addFolder(t, "inner", api.HostFolder{Path: folder + "/inner", Live: true}))
		equal(t, "a link for a folder", s.job(t, inWorkspace("outer", "rmdir inner; ln -s /etc inner", nil)).Outcome, exited(0))
		contains(t, s.job(t, api.RunJobRequest{Workspace: "inner", Command: "ls"}).Detail, "a link has taken")
	})
}

func TestLiveFolderHasAllOfGitReadOnlyUnlessAsked(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		d := newDesk(t, s)
		d.host(t, "git init -q --bare .git/modules/sub; git worktree add -q ~/linked")
		before := filesOf(t, d.folder+"/.git")
		check(t, s.addFolder(t, "app", api.HostFolder{Path: d.folder, Live: true}))
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "app"})
		equal(t, "reading", b.sh(t, "echo new >>file; git status --short; git log --format=%s"), " M file\nfirst\n")
		for _, user := range b.users() {
			equal(t, "what "+user+" got through", b.shAs(t, user, `for try in 'git add file' 'git config a.b c' \
				'touch .git/hooks/pre-commit' 'touch .git/commondir' 'touch .git/config.worktree' 'touch .git/objects/x' \
				'echo >>.git/HEAD' 'echo >>.git/modules/sub/config' 'echo >>.git/worktrees/linked/commondir' \
				'chmod 777 .git; stat -c %a .git | grep 777' 'ln .git/config c' 'mv .git g' 'rm -rf .git'; do
				if sh -c "$try" 2>/dev/null; then echo "$try"; fi; done`), "")
		}
		equal(t, ".git", filesOf(t, d.folder+"/.git"), before)

		d.ok(t, "run", "--dir", ".", "--live", "--writable-git", "--",
			"git", "-c", "user.name=B", "-c", "user.email=b@world.test", "commit", "-qam", "second")
		equal(t, "with writable_git", d.host(t, "git log --format=%s; git status --short"), "second\nfirst\n")
	})
}

func TestRunInAFolderLeavesNoWorkspace(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		folder, owner := checkout(t, m)
		inFolder := func(args ...string) *exec.Cmd {
			command := s.cli(args...)
			command.Dir = folder
			return command
		}
		equal(t, "the run", finish(t, inFolder("run", "--dir", ".", "--", "sh", "-c", "cat file; touch made")), outcome{stdout: "old\n"})
		equal(t, "the owner", ownerOf(t, folder+"/made"), owner)
		equal(t, "a refused run", finish(t, inFolder("run", "--dir", ".", "--ephemeral", "--", "true")).status, 125)
		b := box{server: s, InSandbox: api.InSandbox{SandboxID: strings.TrimSpace(finish(t, inFolder("sandbox", "create", "--dir", ".")).stdout)}}
		s.crash(t)
		equal(t, "a sandbox", b.sh(t, "ls"), "file\nmade\n")
		must(s.TerminateSandbox(t.Context(), b.InSandbox))(t)
		equal(t, "workspaces", len(must(s.ListWorkspaces(t.Context(), api.ListInProjectRequest{InProject: s.project}))(t).Data), 0)

		equal(t, "adding", finish(t, inFolder("workspace", "add", "app", "--path", ".", "--read-only")).stdout, "app\n")
		contains(t, finish(t, s.cli("workspace", "ls")).stdout, folder+" (read-only)")
		equal(t, "removing", finish(t, s.cli("workspace", "rm", "app")).stdout, "app\n")
	})
}
