package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A desk is a user's home and a folder in it, where they run git and sublet.
type desk struct {
	*server
	home, folder string
	// owner has the files. Beside a root server, that is an ordinary user.
	owner mode
}

// newDesk returns a desk whose folder is a repository, with one commit on main.
func newDesk(t *testing.T, s *server) desk {
	t.Helper()
	testenv.NeedPrograms(t, "git")
	d := desk{server: s, owner: s.mode}
	if d.owner == asRoot {
		d.owner = asSingle
	}
	d.home = d.owner.folder(t)
	d.folder = d.home
	d.host(t, `printf '[user]\nname = Ada\nemail = ada@world.test\n[init]\ndefaultBranch = main\n' >.gitconfig
		git init -q app; cd app; echo old >file; seq 20 >lines; mkdir src; echo code >src/code
		printf '%s\n' .env '*.log' /deps /out >.gitignore; git add .; git commit -qm first`)
	return d.in("app")
}

// eachDesk is for what depends on ids or mounts, and oneDesk for the rest.
func eachDesk(t *testing.T, test func(*testing.T, desk)) {
	eachProject(t, func(t *testing.T, s *server) { test(t, newDesk(t, s)) })
}

func oneDesk(t *testing.T) desk {
	t.Helper()
	return newDesk(t, oneProject(t, allGrants...))
}

// in returns the desk with another current folder.
func (d desk) in(path string) desk {
	d.folder = filepath.Join(d.folder, path)
	return d
}

func (d desk) at(command *exec.Cmd) *exec.Cmd {
	command.Dir = d.folder
	command.Env = slices.DeleteFunc(command.Env, func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") || strings.HasPrefix(variable, "XDG_CONFIG_HOME=")
	})
	command.Env = append(command.Env, "HOME="+d.home, "GIT_CONFIG_NOSYSTEM=1", "SUBLET_PROJECT="+d.project.ProjectID)
	return command
}

// host runs a script outside any sandbox. Each of its commands must succeed.
func (d desk) host(t *testing.T, script string) string {
	t.Helper()
	result := finish(t, d.at(d.owner.command("bash", "-ec", script)))
	if result.status != 0 {
		t.Fatalf("%s: %+v", script, result)
	}
	return result.stdout
}

func (d desk) command(args ...string) *exec.Cmd { return d.at(d.cli(args...)) }

func (d desk) sublet(t *testing.T, args ...string) outcome {
	t.Helper()
	return finish(t, d.command(args...))
}

// ok runs a sublet command that must succeed, and returns its stdout.
func (d desk) ok(t *testing.T, args ...string) string {
	t.Helper()
	result := d.sublet(t, args...)
	if result.status != 0 {
		t.Fatalf("sublet %q: %+v", args, result)
	}
	return result.stdout
}

// fails checks a sublet command's status, and that its stderr has the given parts.
func (d desk) fails(t *testing.T, status int, args string, parts ...string) {
	t.Helper()
	result := d.sublet(t, strings.Fields(args)...)
	if result.status != status {
		t.Fatalf("sublet %s: %+v, want the status %d", args, result, status)
	}
	contains(t, result.stderr, parts...)
}

func runArguments(script string, flags ...string) []string {
	return slices.Concat([]string{"run", "--dir", "."}, flags, []string{"--", "bash", "-ec", script})
}

// work runs a script in the draft of that name. Each of its commands must succeed.
func (d desk) work(t *testing.T, draft, script string, flags ...string) string {
	t.Helper()
	return d.ok(t, runArguments(script, append(flags, "--draft", draft)...)...)
}

// open rents a sandbox on a workspace.
func (d desk) open(t *testing.T, workspace string) box {
	t.Helper()
	return d.rent(t, api.CreateSandboxRequest{Workspace: workspace})
}

func (d desk) drafts(t *testing.T) (names []string) {
	t.Helper()
	for _, draft := range decode[api.List[api.Draft]](t, d.ok(t, "drafts", "--json")).Data {
		names = append(names, draft.Name)
	}
	slices.Sort(names)
	return names
}

// namedIn returns the made-up name of a draft that a message has.
func namedIn(t *testing.T, message string) string {
	t.Helper()
	name := regexp.MustCompile(`\b(dir|undone)-\w+`).FindString(message)
	if name == "" {
		t.Fatalf("no draft is named in %q", message)
	}
	return name
}

// filesOf describes all below a folder, apart from what has one of the given names.
func filesOf(t *testing.T, folder string, skipped ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if slices.Contains(skipped, entry.Name()) && entry.IsDir() {
			return fs.SkipDir
		}
		var content string
		switch {
		case entry.Type() == fs.ModeSymlink:
			content = must(os.Readlink(path))(t)
		case entry.Type().IsRegular():
			content = fmt.Sprintf("%.8x", sha256.Sum256(must(os.ReadFile(path))(t)))
		}
		files[strings.TrimPrefix(path, folder)] = fmt.Sprint(must(entry.Info())(t).Mode(), " ", ownerOf(t, path), " ", content)
		return nil
	}))
	return files
}

// contents are what the user has: the files, the refs, and what is staged.
func (d desk) contents(t *testing.T) map[string]string {
	t.Helper()
	state := filesOf(t, d.folder, ".git")
	state["git"] = d.host(t, "git symbolic-ref HEAD; git for-each-ref; git ls-files --stage; git stash list")
	return state
}

// manyFiles makes an ignored folder that is too large to be copied.
const manyFiles = `mkdir -p deps/{a,b}; for i in {1..150}; do echo $i >deps/a/$i; echo $i >deps/b/$i; done; echo top >deps/top; `
