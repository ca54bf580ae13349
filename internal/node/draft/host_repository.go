package draft

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

// A hostRepository is a repository of the host as it was at one moment.
type hostRepository struct {
	git
	gitDir, commonDir string
	// isOuter says that the folder is only a part of it.
	isOuter bool
	format  format
	// branch is the ref that is checked out, or "HEAD". Its commit is head, which is "" before the first.
	branch, head   string
	refs, symbolic map[string]string
	settings       settings
	excludes       []ruleFile
	// staged and tracked are by paths within its top folder, or within ours if it is an outer one.
	staged   map[string]entry
	unmerged bool
	tracked  pathSet
	// inputs are the files that all this comes from, and stamps theirs from before they were read.
	inputs []string
	stamps []stamp
}

// A ruleFile has patterns of git's that hold at the top of a repository or of the folder.
type ruleFile struct {
	// Way leads from the folder that the patterns are relative to down to that top.
	Way, Text string
}

func (r *hostRepository) isCurrent() bool { return slices.Equal(r.stamps, stampsOf(r.inputs)) }

func (r *hostRepository) isInOperation() bool {
	return slices.ContainsFunc(operationFiles, func(name string) bool { return exists(r.gitDir + "/" + name) })
}

// tips returns the commits that HEAD and the refs name.
func (r *hostRepository) tips() []string {
	return slices.AppendSeq(strings.Fields(r.head), maps.Values(r.refs))
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func stampsOf(names []string) []stamp {
	stamps := make([]stamp, len(names))
	for i, name := range names {
		var stat unix.Stat_t
		if unix.Stat(name, &stat) == nil {
			// Git replaces its files, so the inode tells apart two versions of one tick of the clock.
			stamps[i] = stamp{stat.Size + int64(stat.Ino), stat.Mtim.Nano(), stat.Ctim.Nano()}
		}
	}
	return stamps
}

// readRepository reads the repository whose top is workTree, as git sees it from a folder there.
func (s *source) readRepository(ctx context.Context, workTree, from string) (*hostRepository, error) {
	r := &hostRepository{isOuter: workTree != from}
	r.git = ownersGit(s.owner, s.options.GitEnv, s.rootless).with("GIT_DIR="+workTree+"/.git",
		"GIT_WORK_TREE="+workTree)
	r.folder = from
	output, err := r.run(ctx, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir",
		"--show-object-format")
	lines := strings.Split(output, "\n")
	if err != nil || len(lines) != 3 {
		return nil, cmp.Or(err, refusal("a draft needs git 2.31 or later on the server's machine"))
	}
	r.gitDir, r.commonDir, r.format = lines[0], lines[1], format(lines[2])
	// Another user's settings must not get to run their programs as this folder's owner.
	for _, name := range []string{workTree, r.gitDir, r.commonDir} {
		var stat unix.Stat_t
		if unix.Stat(name, &stat) != nil || int(stat.Uid) != s.owner.uid && stat.Uid != 0 {
			return nil, &gitError{command: "rev-parse", message: name + " belongs to another user than the folder does"}
		}
	}
	r.inputs = append(r.watchedFolders(), r.gitDir+"/index", r.commonDir+"/info/exclude")
	r.stamps = stampsOf(r.inputs)

	var reads errgroup.Group
	reads.Go(func() error { return r.readRefs(ctx) })
	reads.Go(func() error { return r.readIndex(ctx) })
	reads.Go(func() error {
		listed, err := r.feed(ctx, "", "config", "--list", "-z")
		r.settings = parseSettings(listed)
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	if from != s.options.Folder && !r.belongsTo(workTree, s.options.Folder) {
		return nil, nil
	}
	r.readExcludes(s, workTree, from)
	return r, nil
}

// watchedFolders are those in which git renames a file whenever it moves a ref or changes the index or the config.
func (r *hostRepository) watchedFolders() []string {
	folders := []string{r.gitDir, r.commonDir, r.commonDir + "/reftable"}
	_ = filepath.WalkDir(r.commonDir+"/refs", func(name string, found os.DirEntry, err error) error {
		if err == nil && found.IsDir() {
			folders = append(folders, name)
		}
		return nil // what cannot be read cannot be watched
	})
	return folders
}

// belongsTo keeps a .git file, which a sandbox may once have written, from bringing in the history of any other folder.
func (r *hostRepository) belongsTo(workTree, folder string) bool {
	back, _ := os.ReadFile(r.gitDir + "/gitdir")
	isLinked := r.gitDir != r.commonDir && disk.Within(r.gitDir, r.commonDir) &&
		absolute(r.gitDir, strings.TrimSpace(string(back))) == workTree+"/.git"
	if disk.Within(r.gitDir, folder) {
		return disk.Within(r.commonDir, folder)
	}
	return isLinked || absolute(r.gitDir, r.settings.get("core.worktree")) == workTree
}

func (r *hostRepository) readRefs(ctx context.Context) (err error) {
	r.refs, r.symbolic = map[string]string{}, map[string]string{}
	if r.isOuter {
		return nil
	}
	listed, err := r.feed(ctx, "", "for-each-ref", "--format=%(objectname) %(refname) %(symref)",
		"refs/heads", "refs/tags", "refs/remotes", "refs/notes")
	if err != nil {
		return err
	}
	for line := range strings.Lines(listed) {
		if parts := strings.Fields(line); len(parts) == 2 {
			r.refs[parts[1]] = parts[0]
		} else if len(parts) == 3 {
			r.symbolic[parts[1]] = parts[2]
		}
	}
	if r.branch, err = r.ask(ctx, "symbolic-ref", "--quiet", "HEAD"); r.branch != "" || err != nil {
		r.head = r.refs[r.branch]
		return err
	}
	r.branch = detached
	r.head, err = r.run(ctx, "rev-parse", "--verify", "HEAD")
	return err
}

func (r *hostRepository) readIndex(ctx context.Context) (err error) {
	r.staged, r.unmerged, err = r.index(ctx)
	r.tracked = make(pathSet, len(r.staged))
	for name := range r.staged {
		r.tracked.addWithFolders(name)
	}
	return err
}

// readExcludes finds the patterns that are in no file of the folder, from the weakest up.
func (r *hostRepository) readExcludes(s *source, workTree, from string) {
	add := func(name, relativeTo string) {
		way, _ := filepath.Rel(relativeTo, from) // both are absolute
		r.excludes = append(r.excludes, ruleFile{way, s.readAnywhere(name)})
	}
	add(r.userFile("core.excludesfile", "ignore"), workTree)
	add(r.commonDir+"/info/exclude", workTree)
	var above []string
	for folder := from; folder != workTree; folder = filepath.Dir(folder) {
		above = append(above, filepath.Dir(folder))
	}
	for _, folder := range slices.Backward(above) {
		add(folder+"/.gitignore", folder)
	}
}

// userFile returns the path of a file that a setting names, or that is otherwise among the user's settings.
func (r *hostRepository) userFile(key, name string) string {
	if named := r.settings.get(key); named != "" {
		return r.expand(r.folder, named)
	}
	return filepath.Join(cmp.Or(r.variable("XDG_CONFIG_HOME"), r.variable("HOME")+"/.config"), "git", name)
}

// setRefs makes all the moves or none, and none of a ref that is not where it is expected.
func (r *hostRepository) setRefs(ctx context.Context, moves map[string]move, reason string) error {
	if len(moves) == 0 {
		return nil
	}
	var commands strings.Builder
	for name, m := range moves {
		switch {
		case m.Old == "":
			fmt.Fprintf(&commands, "create %s %s\n", name, m.New)
		case m.New == "":
			fmt.Fprintf(&commands, "delete %s %s\n", name, m.Old)
		default:
			fmt.Fprintf(&commands, "update %s %s %s\n", name, m.New, m.Old)
		}
	}
	// A reflog names someone, and the user's settings may name nobody.
	mover := r.git
	if r.settings.get("user.email") == "" && r.variable("GIT_COMMITTER_EMAIL") == "" {
		mover = mover.with("GIT_COMMITTER_NAME=Sublet", "GIT_COMMITTER_EMAIL=sublet@localhost")
	}
	_, err := mover.withSettings(settings{{"core.fsync", "committed,reference"}}).
		feed(ctx, commands.String(), "update-ref", "-m", reason, "--stdin")
	return err
}
