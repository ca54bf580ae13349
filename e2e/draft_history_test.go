package e2e

import (
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// play runs steps in turn: a script after "user:" on the host, one after "agent:" in a draft, or a sublet command.
func (d desk) play(t *testing.T, steps ...string) {
	t.Helper()
	for _, step := range steps {
		if script, found := strings.CutPrefix(step, "user:"); found {
			d.host(t, script)
		} else if script, found := strings.CutPrefix(step, "agent:"); found {
			d.work(t, "one", script)
		} else {
			d.ok(t, strings.Fields(step)...)
		}
	}
}

// A plot ends with an apply. Its outcome is the first parents' subjects, the status, and HEAD's lines with a letter.
type plot struct {
	steps []string
	want  string
}

func playAll(t *testing.T, plots map[string]plot) {
	t.Parallel()
	for name, p := range plots {
		t.Run(name, func(t *testing.T) {
			d := oneDesk(t)
			d.play(t, append(p.steps, "apply one")...)
			outcome := d.host(t, `git log --first-parent --format=%s; echo '|'; git status --short; echo '|'
				git grep -h '[a-z]' HEAD -- lines moved || true`)
			equal(t, "the outcome", strings.Join(strings.Fields(outcome), " "), p.want)
		})
	}
}

func TestCommitsCarryOnlyWhatTheUserStillWants(t *testing.T) {
	const twoHunks = "user: sed -i '1s/.*/begun/; 10a debug' lines"
	playAll(t, map[string]plot{
		"an older version is staged": {[]string{
			"user: sed -i 1s/.*/older/ lines; git add lines; sed -i 1s/.*/newer/ lines", "agent: git commit -qam agent",
		}, "agent first | | newer"},
		"and committed meanwhile": {[]string{
			"user: sed -i 1s/.*/older/ lines; git add lines; sed -i 1s/.*/newer/ lines", "agent: git commit -qam agent",
			"user: git commit -qm mine",
		}, "agent mine first | | newer"},
		"the agent commits only what was staged": {[]string{
			"user: sed -i 1s/.*/older/ lines; git add lines; sed -i 1s/.*/newer/ lines",
			"agent: echo new >>file; git add file; git commit -qm agent", "user: git commit -qam mine",
		}, "agent mine first | | newer"},
		"the agent drops a staged line": {[]string{
			twoHunks + "; git add lines", "agent: sed -i '1s/.*/done/; /debug/d' lines; git commit -qam agent",
		}, "agent first | | done"},
		"and goes on after its commit": {[]string{
			twoHunks + "; git add lines",
			"agent: sed -i '1s/.*/done/; /debug/d' lines; git commit -qam agent; sed -i '$s/.*/more/' lines",
		}, "agent first | M lines | done"},
		"the agent commits a part, and leaves the user's other line": {[]string{
			twoHunks, "agent: cp lines /tmp; sed -i /debug/d lines; git commit -qam agent; cp /tmp/lines .",
			"user: echo new >>file; git commit -qam mine", "agent: echo x >x; git add x; git commit -qm x",
		}, "x mine first | | begun debug"},
		"the agent drops a line that the user commits": {[]string{
			twoHunks, "agent: sed -i /debug/d lines; git commit -qam agent", "user: git commit -qam mine",
		}, "agent mine first | | begun"},
		"the user drops a line that the agent has committed": {[]string{
			twoHunks, "agent: sed -i '$s/.*/agent/' lines; git commit -qam agent",
			"user: sed -i /debug/d lines; git commit -qam mine; sed -i 5s/.*/later/ lines",
		}, "agent mine first | M lines | begun agent"},
		"the agent renames a staged file": {[]string{
			"user: seq 50 >new; git add new", "agent: git mv new better; git commit -qm agent",
		}, "agent first | |"},
		"only the agent's commit still has the user's work": {[]string{
			twoHunks, "agent: git commit -qam agent", "user: git checkout -q lines",
		}, "agent first | M lines | begun debug"},
		"the user has reverted a commit": {[]string{
			"agent: git commit -qm a --allow-empty", "user: sed -i 1s/.*/bad/ lines; git commit -qam bad", "sync",
			"agent: sed -i '$s/.*/agent/' lines; git commit -qam b", "user: git revert -n HEAD; git commit -qm back",
		}, "b a back bad first | | agent"},
		"the user has visited another branch": {[]string{
			"agent: git commit -qm a --allow-empty",
			"user: git switch -qc other; sed -i 1s/.*/other/ lines; git commit -qam other", "sync",
			"agent: echo new >>file; git commit -qam b", "user: git switch -q main", "sync",
		}, "b a first | |"},
		"the user has committed an earlier state of the agent's work": {[]string{
			"agent: sed -i 1s/.*/a/ lines", "apply", "user: sed -i 10s/.*/mine/ lines; git commit -qam mine",
			"agent: sed -i 1s/.*/b/ lines", "apply", "user: sed -i '$s/.*/later/' lines", "agent: git commit -qam b",
		}, "b mine first | M lines | b mine"},
		"the user commits another version, and goes back to the first": {[]string{
			"user: sed -i 1s/.*/begun/ lines", "agent: sed -i '$s/.*/agent/' lines; git commit -qam agent",
			"user: sed -i 1s/.*/other/ lines; git commit -qam mine; sed -i '1s/.*/begun/; 10s/.*/later/' lines",
		}, "agent mine first | M lines | other agent"},
		"the user has staged an older version since the draft was made": {[]string{
			"agent: git commit -qm a --allow-empty",
			"user: sed -i 1s/.*/older/ lines; git add lines; sed -i 1s/.*/newer/ lines", "sync", "agent: git commit -qam b",
		}, "b a first | | newer"},
		"the draft has not seen the user's commit": {[]string{
			"agent: sed -i '$s/.*/agent/' lines", "user: sed -i 1s/.*/begun/ lines", "sync",
			"user: sed -i 1s/.*/done/ lines; git commit -qam mine", "apply", "agent: git commit -qam agent",
			"user: sed -i 1s/.*/later/ lines",
		}, "agent mine first | M lines | done agent"},
		"the user has taken one file first": {[]string{
			"agent: sed -i 1s/.*/a/ lines; git commit -qam a; sed -i 1s/.*/b/ lines; echo new >>file; git commit -qam b",
			"apply -- lines", "user: git commit -qam took",
		}, "b took first | | b"},
	})
}

const featureBranch = "user: git switch -qc feature; sed -i 1s/.*/feature/ lines; git commit -qam feature; git switch -q main"

func TestCommitsThatBothSidesHaveAreCommonGround(t *testing.T) {
	const diverged = "; git commit -qm apart --allow-empty"
	playAll(t, map[string]plot{
		"the agent edits them": {[]string{
			featureBranch, "agent: git merge -q feature; sed -i 1s/.*/agent/ lines; git commit -qam agent",
			"user: git merge -q feature",
		}, "agent feature first | | agent"},
		"the agent reverts them": {[]string{
			featureBranch, "agent: git merge -q feature; git revert -n HEAD; git commit -qm back", "user: git merge -q feature",
		}, "back feature first | |"},
		"the user edits them, through a filter": {[]string{
			featureBranch + "; git config core.autocrlf true; rm lines; git checkout -q lines",
			"agent: git merge -q feature; echo new >>file; git commit -qam agent",
			`user: git merge -q feature; sed -i '1s/.*/mine\r/' lines`,
		}, "agent feature first | M lines | feature"},
		"each side has a merge of its own": {[]string{
			featureBranch + diverged, "agent: git merge -qm theirs feature; echo new >>file; git commit -qam agent",
			"user: git merge -qm merged feature; sed -i 1s/.*/mine/ lines; git commit -qam mine",
		}, "agent mine merged apart first | | mine"},
		"a branch has merged the user's settings": {[]string{
			featureBranch + `; mkdir .vscode; touch .vscode/settings.json; git add .; git commit -qm settings
				git switch -q feature; git merge -qm merged main; git switch -q main`,
			"agent: git merge -q --no-ff -m agent feature",
		}, "agent settings first | | feature"},
		"they came by a branch": {[]string{
			"agent: sed -i 1s/.*/a/ lines; git commit -qam a", "apply --branch side",
			"user: git merge -q side; sed -i 1s/.*/mine/ lines", "agent: echo new >>file; git commit -qam b",
		}, "b a first | M lines | a"},
	})
}

func TestDraftGoesOnAfterASyncOrAnUndo(t *testing.T) {
	const conflictOnHost = featureBranch + "; sed -i 1s/.*/mine/ lines; git commit -qam mine; git merge feature || true"
	const resolvedOnHost = "user: seq 20 | sed 1s/.*/both/ >lines; git commit -qam resolved"
	playAll(t, map[string]plot{
		"what the agent has staged stays": {[]string{
			"agent: git mv lines moved", "user: echo new >>file; git commit -qam mine", "sync",
			"agent: test $(git log -1 --format=%s) = mine; git commit -qam agent",
		}, "agent mine first | |"},
		"in an index of version 4": {[]string{
			"user: git update-index --index-version 4", "agent: git mv lines moved; touch src/cod; git add src",
			"user: git commit -qm mine --allow-empty", "sync", "agent: git commit -qam agent",
		}, "agent mine first | |"},
		"and on top of an applied commit": {[]string{
			"agent: sed -i 1s/.*/a/ lines; git commit -qam a", "apply", "agent: sed -i 1s/.*/b/ lines; git add lines",
			"user: git commit -qm mine --allow-empty", "sync", "agent: git commit -qm b",
		}, "b mine a first | | b"},
		"the user has reverted an applied commit": {[]string{
			"agent: sed -i 1s/.*/bad/ lines; git commit -qam bad", "apply", "user: git revert -n HEAD; git commit -qm back",
			"sync", "agent: echo new >>file; git add file; git commit -qm agent",
		}, "agent back bad first | |"},
		"the user has had a conflict": {[]string{
			"agent: true", conflictOnHost, "sync", resolvedOnHost, "sync", "agent: echo new >>file; git commit -qam agent",
		}, "agent resolved mine first | | both"},
		"and had it as the draft was made": {[]string{
			conflictOnHost, "agent: git status | grep -q unmerged", resolvedOnHost, "sync",
			"agent: test ! -e .git/MERGE_HEAD; echo new >>file; git commit -qam agent",
		}, "agent resolved mine first | | both"},
		"the agent has amended an applied commit": {[]string{
			"agent: sed -i 1s/.*/a/ lines; git commit -qam a", "apply",
			"agent: sed -i 1s/.*/b/ lines; git commit -qa --amend -m b", "apply", "sync", "agent: git commit -qam c",
		}, "c a first | | b"},
		"the agent has built on an undone commit": {[]string{
			"agent: sed -i 1s/.*/a/ lines; git commit -qam a", "apply",
			"agent: sed -i '$s/.*/b/' lines; git commit -qam b", "undo",
		}, "b a first | | a b"},
		"and on an undone edit, beside the user's work": {[]string{
			"user: sed -i 1s/.*/begun/ lines", "agent: sed -i '$s/.*/a/' lines", "apply", "undo",
			"user: sed -i 1s/.*/done/ lines; git commit -qam mine", "agent: sed -i '$s/.*/b/' lines; git commit -qam b",
		}, "b mine first | | done b"},
		"and on undone files": {[]string{
			"agent: echo a >new", "apply", "agent: echo b >>new", "apply", "undo", "undo",
		}, "first | ?? new |"},
	})
}

func TestSyncLeavesAConflictThatTheAgentIsResolving(t *testing.T) {
	d := oneDesk(t)
	d.play(t, "user: echo a | tee file >lines; git stash -q; echo b | tee file >lines; git commit -qam b; git stash pop || true",
		"agent: echo both >file; git add file", "sync")
	equal(t, "the draft", d.work(t, "one", "git status --short"), "M  file\nUU lines\n")
}

func TestUndoKeepsTheCommitsThatItTakesBack(t *testing.T) {
	t.Parallel()
	const onDev = "agent: git switch -q dev; git commit -qm precious --allow-empty; git switch -q main"
	for name, c := range map[string]struct {
		steps []string
		look  string
	}{
		"after a sync":      {[]string{"user: git branch dev", onDev, "apply", "sync"}, "git log --all"},
		"a deleted branch":  {[]string{"user: git branch dev", onDev, "apply", "agent: git branch -qD dev"}, "git log --all"},
		"a branch for work": {[]string{"agent: echo precious >new", "apply --branch b", "agent: rm new"}, "git log -p --all"},
		"a new repository": {[]string{
			"agent: git init -q new; git -C new commit -qm precious --allow-empty", "apply", "agent: rm -rf new/.git",
		}, "git -C new log"},
	} {
		t.Run(name, func(t *testing.T) {
			d := oneDesk(t)
			d.play(t, c.steps...)
			said := strings.Fields(d.ok(t, "undo"))
			keeper := said[len(said)-1]
			d.fails(t, 1, "workspace rm "+keeper, "--force")
			contains(t, d.ok(t, "run", "-w", keeper, "--", "bash", "-c", c.look), "precious")
		})
	}
}

func TestEveryNewCommitLosesWhatIsHeldBack(t *testing.T) {
	const plant = "agent: mkdir .vscode; touch .vscode/tasks.json; echo new >>file; git add .; git commit -qm planted"
	const look = "git log --branches --format= --name-only | sort -u"
	t.Parallel()
	t.Run("before a merge", func(t *testing.T) {
		d := oneDesk(t)
		d.play(t, featureBranch, plant+"; git merge -qm merged feature", "user: git merge -q feature", "apply")
		lacks(t, d.host(t, look), ".vscode")
		equal(t, "the history", d.host(t, "git log --format=%s | sort"), "feature\nfirst\nmerged\nplanted\n")
	})
	t.Run("on a branch, after an apply", func(t *testing.T) {
		d := oneDesk(t)
		d.play(t, plant, "apply", "agent: echo more >>file", "apply --branch side")
		lacks(t, d.host(t, look), ".vscode")
	})
}

func TestMergeInADraftKeepsTheUsersOwnSettings(t *testing.T) {
	d := oneDesk(t)
	d.play(t, "user: mkdir .claude; echo allow >.claude/settings.json; git add .; git commit -qm allow",
		"agent: git switch -qc own; echo new >>file; git commit -qam agent",
		"user: echo deny >.claude/settings.json; git commit -qam deny", "sync",
		"agent: git checkout -q .; git merge -qm merged main", "apply --branch own", "user: git merge -q own")
	equal(t, "the folder", d.host(t, "cat file .claude/settings.json"), "old\nnew\ndeny\n")
}

func TestSharedCommitsThatChangeWhatIsHeldBackAreRefused(t *testing.T) {
	t.Parallel()
	const upstream = `git clone -q . out/up; cd out/up; mkdir .vscode; touch .vscode/tasks.json; git add .
		git commit -qm upstream; cd ../..; git remote add origin out/up; git fetch -q; `
	for name, steps := range map[string][]string{
		"fetched by the user": {"user: " + upstream, "agent: git merge -q origin/main; git commit -qm a --allow-empty"},
		"and merged":          {"user: " + upstream, "agent: git commit -qm a --allow-empty; git merge -qm b origin/main"},
		"pulled by the agent": {"agent: " + upstream + "git merge -q origin/main"},
	} {
		t.Run(name, func(t *testing.T) {
			d := oneDesk(t)
			d.play(t, steps...)
			before := d.contents(t)
			d.fails(t, 1, "apply", ".vscode/tasks.json", "pull or merge")
			equal(t, "the folder", d.contents(t), before)
		})
	}
}

func TestFetchedCommitsKeepTheirIDs(t *testing.T) {
	d := oneDesk(t)
	d.play(t, `user: git clone -q . ../up; git -C ../up commit -qm upstream --allow-empty
			git remote add origin ../up; git fetch -q`,
		"agent: git merge -q origin/main; echo new >>file; git commit -qam agent", "user: git commit -qm mine --allow-empty")
	d.fails(t, 1, "apply", "pull or merge")
	d.play(t, "user: git merge -qm merged origin/main", "apply")
	equal(t, "the history", d.host(t, "git log --format=%s | sort"), "agent\nfirst\nmerged\nmine\nupstream\n")
}

func TestCommitsOnABranchOfADetachedSubmoduleArrive(t *testing.T) {
	d := oneDesk(t)
	d.play(t, `user: git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib
			git -C lib checkout -q --detach`,
		"agent: cd lib; git switch -q main; echo new >>file; git commit -qam inner; cd ..; git commit -qam bump", "apply")
	equal(t, "the folder", d.host(t, "git status --short; git -C lib log --format=%s"), "inner\nfirst\n")
}

func TestBranchHasNoFileThatGitAddWouldNotTake(t *testing.T) {
	d := oneDesk(t)
	d.play(t, "user: git update-index --skip-worktree file; echo private >file", "agent: echo new >>lines", "apply --branch a")
	equal(t, "the commit", d.host(t, "git show --name-only --format= a"), "lines\n")
	d.play(t, "user: git config filter.seal.clean no-such-program; echo 'lines filter=seal' >.git/info/attributes")
	d.fails(t, 1, "apply --branch b", "seal")
}

func TestCommitsAreSignedWithGPG(t *testing.T) {
	testenv.NeedPrograms(t, "gpg", "gpg-agent")
	eachDesk(t, func(t *testing.T, d desk) {
		t.Cleanup(func() { d.host(t, "gpgconf --kill gpg-agent") })
		d.play(t, `user: gpg -q --batch --passphrase '' --quick-generate-key 'Ada <ada@world.test>' ed25519 2>&1
				gpgconf --kill gpg-agent; git config commit.gpgSign true`,
			"agent: echo new >>file; git commit -qam agent", "apply")
		equal(t, "the history", d.host(t, "git log --format='%s %G?'"), "agent G\nfirst N\n")
	})
}
