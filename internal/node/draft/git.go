package draft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/user"

	"github.com/sublet-sh/sublet/api"
)

// gitTimeout ends a git that objects from a sandbox keep busy.
const gitTimeout = 10 * time.Minute

var errNoGit = api.Errorf(api.Unsupported,
	"a draft needs git on the server's machine; install it, or work on the folder itself with --live")

// A git runs git in one repository. It runs no hook, and follows no replacement of an object.
type git struct {
	folder     string // where it starts
	env        []string
	attributes *syscall.SysProcAttr
}

// privateGit returns the git of a repository that only Sublet writes to. It reads nobody's settings.
func privateGit(repository string) git {
	return git{folder: repository, env: []string{
		"GIT_DIR=.", "HOME=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "PATH=" + os.Getenv("PATH"),
	}}
}

// ownersGit returns the git of a folder's owner, with their settings. Those can name programs, so it is never root's.
func ownersGit(owner account, given map[string]string, rootless bool) git {
	env := map[string]string{"PATH": os.Getenv("PATH"), "HOME": os.Getenv("HOME")}
	for _, name := range api.GitVariables {
		if value, set := os.LookupEnv(name); set && len(given) == 0 && owner.uid == 0 {
			env[name] = value
		}
	}
	maps.Copy(env, given)
	var g git
	if owner.uid != 0 && !rootless {
		known := lookUp(owner)
		credential := &syscall.Credential{Uid: uint32(known.Uid), Gid: uint32(known.Gid)}
		for _, gid := range known.Sgids {
			credential.Groups = append(credential.Groups, uint32(gid))
		}
		g.attributes = &syscall.SysProcAttr{Credential: credential}
		// Under sudo, the caller's home is root's.
		if root, _ := user.LookupUid(0); known.Home != "" && (given["HOME"] == "" || given["HOME"] == root.Home) {
			env["HOME"] = known.Home
		}
	}
	for name, value := range env {
		g.env = append(g.env, name+"="+value)
	}
	return g
}

// with returns the git with more variables.
func (g git) with(env ...string) git {
	g.env = append(g.env[:len(g.env):len(g.env)], env...)
	return g
}

// withSettings returns the git with settings that override all others.
func (g git) withSettings(all settings) git {
	for i, s := range all {
		g = g.with(fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.value))
	}
	return g.with(fmt.Sprint("GIT_CONFIG_COUNT=", len(all)))
}

// withRealID undoes the user namespace of an ordinary user's server, since gpg and ssh find keys by the user's id.
func (g git) withRealID() git {
	uids, _ := user.ParseIDMapFile("/proc/self/uid_map")
	gids, _ := user.ParseIDMapFile("/proc/self/gid_map")
	if g.attributes == nil && len(uids) > 0 && len(gids) > 0 && uids[0].ID == 0 && uids[0].ParentID != 0 {
		g.attributes = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: int(uids[0].ParentID), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: int(gids[0].ParentID), Size: 1}},
		}
	}
	return g
}

// A gitError is the failure of one git command.
type gitError struct {
	command, message string
	status           int
}

func (e *gitError) Error() string { return fmt.Sprintf("git %s failed: %s", e.command, e.message) }

// saidNo reports whether git has only answered a question with no.
func saidNo(err error) bool {
	failure, ok := errors.AsType[*gitError](err)
	return ok && failure.status == 1
}

// stream runs a command. Either of stdin and stdout may be nil.
func (g git) stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	safe := []string{"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"}
	if args[0] == "config" {
		safe = nil // it runs nothing, and would list these
	}
	command := exec.CommandContext(ctx, "git", append(safe, args...)...)
	stderr := cappedText{limit: 2000}
	command.Dir = g.folder
	command.Env = g.with("GIT_NO_REPLACE_OBJECTS=1", "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0",
		"GIT_ALLOW_PROTOCOL=none", "LC_ALL=C").env
	command.SysProcAttr = g.attributes
	command.Stdin, command.Stdout, command.Stderr = stdin, stdout, &stderr
	command.WaitDelay = time.Second // a signing agent that it starts keeps its pipes open
	err := command.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && ctx.Err() == nil {
		message := strings.TrimSpace(stderr.text.String())
		return &gitError{args[0], cmp.Or(message, exit.Error()), exit.ExitCode()}
	}
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return errNoGit
	case errors.Is(err, exec.ErrWaitDelay):
		return nil
	}
	return err
}

// feed runs a command on some input, and returns its output.
func (g git) feed(ctx context.Context, stdin string, args ...string) (string, error) {
	stdout := cappedText{limit: maxOutputBytes, fails: true}
	err := g.stream(ctx, strings.NewReader(stdin), &stdout, args...)
	if stdout.overflowed {
		return "", refusal("git %s gives more than %d MiB, which is the most that is read", args[0], maxOutputBytes>>20)
	}
	return stdout.text.String(), err
}

// maxOutputBytes is the list of about a million files. A few small trees can name far more.
const maxOutputBytes = 128 << 20

// A cappedText keeps what fits. Past that it fails, if it is to, and otherwise drops the rest.
type cappedText struct {
	text              strings.Builder
	limit             int
	fails, overflowed bool
}

func (c *cappedText) Write(p []byte) (int, error) {
	room := c.limit - c.text.Len()
	c.overflowed = c.overflowed || len(p) > room
	if c.overflowed && c.fails {
		return 0, io.ErrShortBuffer
	}
	c.text.Write(p[:min(len(p), room)])
	return len(p), nil
}

// run returns a command's output without its last line break.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	output, err := g.feed(ctx, "", args...)
	return strings.TrimSuffix(output, "\n"), err
}

// ask is run for a question that may have no answer.
func (g git) ask(ctx context.Context, args ...string) (string, error) {
	output, err := g.run(ctx, args...)
	if saidNo(err) {
		return "", nil
	}
	return output, err
}

// isAncestor takes "" for the state before the first commit.
func (g git) isAncestor(ctx context.Context, older, newer string) (bool, error) {
	if older == "" || older == newer || newer == "" {
		return older == "" || older == newer, nil
	}
	_, err := g.run(ctx, "merge-base", "--is-ancestor", older, newer)
	if saidNo(err) {
		return false, nil
	}
	return err == nil, err
}

// fields splits the output of a command that was given -z.
func fields(output string) []string {
	if output == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(output, "\x00"), "\x00")
}

// entryOf returns the entry for a mode and an id as git prints them.
func entryOf(mode, id string) entry {
	switch mode {
	case "000000":
		return entry{}
	case "120000":
		return entry{Kind: link, ID: id}
	case "160000":
		return entry{Kind: submodule, ID: id}
	case "100755":
		return entry{Kind: file, Perm: 0o755, ID: id}
	}
	return entry{Kind: file, Perm: 0o644, ID: id}
}

func (e entry) gitMode() string {
	switch {
	case e.Kind == link:
		return "120000"
	case e.Kind == submodule:
		return "160000"
	case e.Kind == folder:
		return "40000"
	case e.Perm&0o100 != 0:
		return "100755"
	}
	return "100644"
}

// files returns all that a commit holds, or only some paths. It returns nothing for "".
func (g git) files(ctx context.Context, commit string, only ...string) (map[string]entry, error) {
	all := map[string]entry{}
	if commit == "" {
		return all, nil
	}
	output, err := g.with("GIT_LITERAL_PATHSPECS=1").
		run(ctx, append([]string{"ls-tree", "-r", "-z", "--full-tree", commit, "--"}, only...)...)
	for _, line := range fields(output) {
		facts, name, _ := strings.Cut(line, "\t")
		if parts := strings.Fields(facts); len(parts) == 3 {
			all[name] = entryOf(parts[0], parts[2])
		}
	}
	return all, err
}

// index returns what is staged, and whether any path has a conflict.
func (g git) index(ctx context.Context) (staged map[string]entry, unmerged bool, err error) {
	output, err := g.run(ctx, "ls-files", "--stage", "-z")
	lines := fields(output)
	staged = make(map[string]entry, len(lines))
	for _, line := range lines {
		facts, name, _ := strings.Cut(line, "\t")
		if parts := strings.Fields(facts); len(parts) == 3 {
			staged[name] = entryOf(parts[0], parts[1])
			unmerged = unmerged || parts[2] != "0"
		}
	}
	return staged, unmerged, err
}

// changesBetween compares two commits, either of which may be "".
func (g git) changesBetween(ctx context.Context, from, to string) (changes, error) {
	before, err := g.files(ctx, from)
	after, afterErr := g.files(ctx, to)
	return between(before, after), errors.Join(err, afterErr)
}

// changedBy returns the paths that some commits change. It takes git's name for how to compare a merge.
func (g git) changedBy(ctx context.Context, commits []string, merges string) (pathSet, error) {
	changed := pathSet{}
	if len(commits) == 0 {
		return changed, nil
	}
	listed, err := g.feed(ctx, strings.Join(commits, "\n")+"\n", "log", "--no-walk", "--stdin", "--ignore-missing",
		"--diff-merges="+merges, "--no-renames", "--name-only", "--format=", "-z")
	for _, name := range fields(listed) {
		changed[name] = true
	}
	return changed, err
}

// commitsOf returns the commits that a tip leads to and none of some others does, parents first.
// The others may be "", or missing.
func (g git) commitsOf(ctx context.Context, tip string, others ...string) ([]string, error) {
	var revisions strings.Builder
	for _, id := range others {
		if id != "" {
			revisions.WriteString("^" + id + "\n")
		}
	}
	// The tip comes before the option, so that it is an error for that to be missing.
	listed, err := g.feed(ctx, revisions.String(), "rev-list", "--reverse", "--topo-order", tip, "--ignore-missing",
		"--stdin")
	return strings.Fields(listed), err
}

// between returns the changes from one set of files to another.
func between(from, to map[string]entry) changes {
	all := changes{}
	for name, e := range from {
		if to[name] != e {
			all[name] = change{e, to[name]}
		}
	}
	for name, e := range to {
		if from[name] != e {
			all[name] = change{from[name], e}
		}
	}
	return all
}

// expand returns the absolute form of a path in a setting.
func (g git) expand(folder, name string) string {
	if rest, found := strings.CutPrefix(name, "~/"); found {
		return filepath.Join(g.variable("HOME"), rest)
	}
	return absolute(folder, name)
}

func (g git) variable(name string) string {
	for _, assignment := range g.env {
		if value, found := strings.CutPrefix(assignment, name+"="); found {
			return value
		}
	}
	return ""
}
