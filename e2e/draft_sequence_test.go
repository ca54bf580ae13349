package e2e

import (
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestSyncNeverLetsACommitRevertTheUsers(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", "sed -i 15s/.*/agent/ lines; git commit -qam agent")
	d.host(t, "sed -i '2s/.*/mine/; 15s/.*/mine too/' lines; git commit -qam mine")
	contains(t, d.ok(t, "sync"), "lines.sublet-saved")
	before := d.contents(t)
	d.fails(t, 1, "apply", "conflict", "lines", "--branch")
	equal(t, "the folder", d.contents(t), before)
}

func TestUsersWorkThatTheAgentCommittedIsNoConflict(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, agent, after, line string }{
		"the user goes on with it": {
			"sed -i 1s/.*/begun/ lines; echo begun >new", "echo more >>file",
			"sed -i 1s/.*/done/ lines; echo done >new; git add .; git commit -qm done", "done\n",
		},
		"the agent goes on with it, through a filter": {
			`git config core.autocrlf true; rm lines; git checkout -q lines; sed -i '1s/.*/begun\r/' lines`,
			`sed -i '1s/.*/done\r/' lines`, "git commit -qam begun", "done\n",
		},
		"it was staged in part": {
			"sed -i 1s/.*/begun/ lines; git add lines; sed -i 1s/.*/further/ lines", "sed -i 1s/.*/done/ lines", "true", "done\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := oneDesk(t)
			d.host(t, c.before)
			d.work(t, "one", c.agent+"; git add -A; git commit -qm agent")
			d.host(t, c.after)
			d.ok(t, "apply")
			equal(t, "the commit", d.host(t, "git status --short; git log -1 --format=%s; git show HEAD:lines | head -1"), "agent\n"+c.line)
		})
	}
}

func TestApplyMergesWithWhatIsStaged(t *testing.T) {
	t.Parallel()
	t.Run("a rename", func(t *testing.T) {
		d := oneDesk(t)
		d.work(t, "one", "sed -i 1s/.*/agent/ lines; git commit -qam agent")
		d.host(t, "git mv lines moved")
		d.ok(t, "apply")
		equal(t, "the index", d.host(t, "git status --short; head -1 moved"), "R  lines -> moved\nagent\n")
	})
	t.Run("an edit that only the index has", func(t *testing.T) {
		d := oneDesk(t)
		d.work(t, "one", "sed -i 1s/.*/agent/ lines; git commit -qam agent")
		d.host(t, "sed -i 1s/.*/mine/ lines; git add lines; seq 20 >lines")
		d.fails(t, 1, "apply", "conflict", "lines")
	})
}

func TestFolderWinsAConflictInAFileThatItHasRenamed(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", "sed -i 1s/.*/agent/ lines")
	d.host(t, "git mv lines moved; sed -i 1s/.*/mine/ moved")
	d.ok(t, "sync")
	equal(t, "the draft", d.work(t, "one", "head -qn1 moved lines.sublet-saved; test ! -e lines"), "mine\nagent\n")
}

func TestSyncFollowsWhatTheUserBeginsToTrack(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "echo old >kept.log")
	d.work(t, "one", "touch file; git status")
	d.host(t, "git add -f kept.log")
	d.ok(t, "sync")
	equal(t, "the index", d.work(t, "one", "git status --short; echo new >kept.log"), "A  kept.log\n")
	contains(t, d.ok(t, "diff"), "-old\n+new\n")
}

func TestCommitsNameTheHostsCommitsOfASubmodule(t *testing.T) {
	d := oneDesk(t)
	d.host(t, `git init -q ../lib; git -C ../lib commit -qm lib --allow-empty
		git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm sub`)
	const step = "(cd sub; echo x >>x; git add x; git commit -qm x); "
	d.work(t, "one", step+"git commit -qam a; "+step+"git commit -qam b; "+step)
	d.host(t, "cd sub; touch y; git add y; git commit -qm y")
	d.ok(t, "apply")
	d.work(t, "one", "git commit -qam c")
	d.ok(t, "apply")
	equal(t, "what the commits name", d.host(t, "git rev-parse HEAD{,~,~2}:sub; git status --short"), d.host(t, "git -C sub rev-parse HEAD{,~,~2}"))
}

func TestUndoThatFailedIsRepeatedAndNotDoubled(t *testing.T) {
	d := oneDesk(t)
	d.ok(t, runArguments("touch first")...)
	d.ok(t, runArguments("touch second; git add second; git commit -qm second")...)
	d.host(t, "touch .git/index.lock")
	d.fails(t, 1, "undo", "index.lock", "undo again")
	d.host(t, "rm .git/index.lock")
	contains(t, d.ok(t, "undo"), "took back 1 commit", "second")
	equal(t, "the folder", d.host(t, "git status --short; git log --format=%s"), "?? first\nfirst\n")
}

func TestUndoAlwaysLeavesTheChangesSomewhere(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.work(t, "one", "echo only >copy")
		d.ok(t, "apply")
		d.work(t, "one", "rm copy")
		contains(t, d.ok(t, "diff", namedIn(t, d.ok(t, "undo"))), "+only")
		d.work(t, "two", "echo precious >>file; git commit -qam precious")
		d.ok(t, "apply", "two")
		d.work(t, "two", "git reset -q --hard HEAD~")
		contains(t, d.ok(t, "diff", namedIn(t, d.ok(t, "undo"))), " precious (Ada)", "+precious")

		d.host(t, manyFiles)
		d.ok(t, runArguments("rm deps/a/1")...)
		d.ok(t, "run", "--dir", "src", "--", "touch", "earlier")
		d.ok(t, runArguments("touch made")...)
		d.ok(t, "run", "--dir", "src", "--", "touch", "later")
		contains(t, d.ok(t, "undo"), "later")
		contains(t, d.in("src").ok(t, "undo"), "earlier")
		contains(t, d.in("src").ok(t, "undo"), "made")
		undone := namedIn(t, d.ok(t, "undo"))
		d.host(t, "test -e deps/a/1")
		d.ok(t, "apply", undone, "--ignored")
		d.host(t, "test ! -e deps/a/1")
	})
}

func TestRenamedPackagesBecomeTheDraftsOwn(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, "echo node_modules >>.gitignore; "+strings.ReplaceAll(manyFiles, "deps", "node_modules"))
		d.work(t, "one", "mv node_modules vendor")
		d.ok(t, "apply", "--ignored")
		contains(t, d.ok(t, "apply"), "nothing to apply")
		equal(t, "the folder", d.host(t, "test ! -e node_modules; find vendor -type f | wc -l"), "301\n")
		equal(t, "the draft", d.work(t, "one", "find vendor -type f | wc -l"), "301\n")
	})
}

func TestPackagesThatTheUserInstallsAgainAreNoDeletions(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		install := strings.ReplaceAll(manyFiles, "deps", "node_modules")
		d.host(t, "echo node_modules >>.gitignore; "+install)
		d.ok(t, "workspace", "add", "app", "--path", ".")
		b := d.open(t, "app")
		b.sh(t, "ls -R node_modules")
		d.host(t, "rm -r node_modules; "+install+"echo added >node_modules/added")
		equal(t, "inside", b.sh(t, "cat node_modules/top node_modules/a/1"), "top\n1\n")
		contains(t, d.ok(t, "apply", "--ignored"), "nothing to apply")
		must(d.TerminateSandbox(t.Context(), b.InSandbox))(t)
		equal(t, "in the next sandbox", d.job(t, api.RunJobRequest{Workspace: "app", Command: "cat node_modules/added"}).Output, "added\n")
	})
}

func TestRunPassesOnTheTimesThatMakeGoesBy(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "touch -d yesterday stamp; touch -d '1 hour ago' file")
	equal(t, "the run", d.sublet(t, runArguments("touch stamp")...), outcome{})
	d.host(t, "test stamp -nt file")
	equal(t, "the drafts", d.drafts(t), nil)
	d.fails(t, 1, "undo", "nothing to undo")
}

func TestDiffShowsWhatEachCommitHas(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", `echo junk >dump; git add dump; git commit -qm dump; git rm -q dump; git commit -qm tidy
		git switch -qc try; echo new >>file; git commit -qam tried`)
	contains(t, d.ok(t, "diff"), " dump (Ada)\n        A dump\n", "refs/heads/try\n", " tried (Ada)\n        M file\n")
	contains(t, d.ok(t, "diff", "--commits"), "+junk\n", "-junk\n")
}

func TestWorkOnABranchOrInAProjectIsNotDeletedUnasked(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", "echo new >>file")
	d.ok(t, "apply", "--branch", "side")
	contains(t, d.ok(t, "drafts"), "none")
	d.host(t, "git branch -qD side")
	d.fails(t, 1, "workspace rm one", "--force")
	refused(t, errorOf(d.admin(t).DeleteProject(t.Context(), api.DeleteProjectRequest{InProject: d.project})), api.Conflict, "one")
}

func TestCommitThatLacksTheUsersWorkDoesNotRevertIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, agent, after string }{
		"it was stashed": {"sed -i '1s/.*/mine/; 10s/.*/mine/' lines", "git stash -q; sed -i 1s/.*/agent/ lines", "true"},
		"it came later":  {"true", "sed -i 1s/.*/agent/ lines", "sed -i 1s/.*/mine/ lines"},
	} {
		t.Run(name, func(t *testing.T) {
			d := oneDesk(t)
			d.host(t, c.before)
			d.work(t, "one", c.agent+"; git commit -qam agent")
			d.host(t, c.after+"; git commit -qam mine")
			d.ok(t, "sync")
			d.fails(t, 1, "apply", "conflict", "lines")
		})
	}
}

func TestReviewLoopHasNoConflicts(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", "sed -i 1s/.*/a/ lines; echo a >new")
	d.ok(t, "apply")
	d.host(t, "git commit -qam a; git add new")
	d.work(t, "one", "sed -i 1s/.*/b/ lines; echo b >new; git add .; git commit -qm b")
	d.ok(t, "apply")

	d.host(t, "sed -i 1s/.*/c/ lines; git add lines")
	d.ok(t, "sync")
	d.host(t, "sed -i 1s/.*/d/ lines")
	d.ok(t, "sync")
	d.work(t, "one", "git commit -qam d")
	d.ok(t, "apply")
	equal(t, "the folder", d.host(t, "git status --short; git log --format=%s; head -qn1 lines new"), "d\nb\na\nfirst\nd\nb\n")
}

func TestApplyKeepsWhatIsStagedOrLeftOutOfTheWorkTree(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "sed -i 1s/.*/mine/ lines; git add lines; git sparse-checkout set none")
	d.work(t, "one", `git stash -q; sed -i 15s/.*/agent/ lines; git sparse-checkout add src; echo more | tee -a src/code >src/new
		git add .; git commit -qm agent; git sparse-checkout set none; git stash pop -q`)
	d.ok(t, "apply")
	equal(t, "the index", d.host(t, "git status --short"), "M  lines\n")
}

func TestSwitchBackInADraftRevertsNothing(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", "git switch -qc own; echo new >>file; git commit -qam new")
	d.ok(t, "apply")
	d.host(t, "git commit -qam taken")
	d.ok(t, "sync")
	d.work(t, "one", "git switch -q main")
	contains(t, d.ok(t, "apply"), "nothing to apply")
}

func TestUsersChangesToBorrowedFilesAreNeverLost(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, "echo node_modules >>.gitignore; "+manyFiles+strings.ReplaceAll(manyFiles, "deps", "node_modules")+
			"mkdir ../own; echo own >../own/file")
		d.work(t, "one", "sed -i s/top/one/ deps/top")
		d.host(t, "echo mine >>deps/top")
		d.work(t, "one", "sed -i s/one/two/ deps/top")
		d.fails(t, 1, "apply one --ignored", "conflict", "deps/top")

		d.work(t, "two", "rm -r node_modules")
		d.host(t, "mv ../own node_modules")
		d.ok(t, "apply", "two", "--ignored")
		equal(t, "what is left", d.host(t, "find node_modules -type f"), "node_modules/own/file\n")
	})
}
