package e2e

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestApplyMergesEveryKindOfChangeAndUndoTakesItBack(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		const meanwhile = "sed -i '$s/.*/bottom/' lines; echo mine >mine; git add mine; "
		d.host(t, "cp -a . ../direct; cd ../direct; "+everyKindOfChange+meanwhile)
		d.work(t, "one", everyKindOfChange)
		d.host(t, meanwhile)
		before := d.contents(t)
		contains(t, d.ok(t, "apply"), "lines", "binary")
		equal(t, "applied", d.contents(t), d.in("../direct").contents(t))
		equal(t, "again", d.ok(t, "apply"), "nothing to apply\n")
		contains(t, d.ok(t, "undo"), "draft one")
		equal(t, "undone", d.contents(t), before)
		d.ok(t, "apply")
		equal(t, "applied again", d.contents(t), d.in("../direct").contents(t))
	})
}

func TestApplyFollowsARenameOnEitherSide(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "seq 101 120 >other; git add .; git commit -qm other")
	d.work(t, "one", "mv lines renamed; sed -i 1s/.*/draft/ other; chmod +x file")
	d.host(t, "sed -i 1s/.*/host/ lines; mv other moved; echo new >>file")
	d.ok(t, "apply")
	equal(t, "the folder", d.host(t, "ls; head -qn1 renamed moved; cat file; stat -c %a file"),
		"file\nmoved\nrenamed\nsrc\nhost\ndraft\nold\nnew\n755\n")
}

func TestConflictChangesNothingAndNamesTheFiles(t *testing.T) {
	d := oneDesk(t)
	d.host(t, `printf '\0a' >binary; ln -s a link; git add .; git commit -qm more`)
	d.work(t, "one", `echo draft | tee file added fine src/code; printf '\0b' >binary; ln -sfn b link
		git add .; git commit -qm draft; git tag mark; touch loose`)
	d.host(t, `echo host | tee file added; rm src/code; printf '\0c' >binary; ln -sfn c link`)
	before := d.contents(t)
	d.fails(t, 1, "apply", "  file\n", "  added\n", "  src/code\n", "  binary\n", "  link\n")
	equal(t, "the folder", d.contents(t), before)

	files := filesOf(t, d.folder, ".git")
	d.ok(t, "apply", "--branch", "theirs")
	equal(t, "with --branch", filesOf(t, d.folder, ".git"), files)
	equal(t, "the branch", d.host(t, `git branch --show-current; git log --format=%s theirs~; git show theirs:file
		git show --name-only --format= theirs`), "main\ndraft\nmore\nfirst\ndraft\nloose\n")
	d.host(t, "git branch taken")
	d.fails(t, 1, "apply --branch taken", "taken")
}

func TestApplyTakesPathsAndIgnoredFilesWhenAsked(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", "echo new | tee -a file src/code a.log")
	const look = "git status --short --ignored"
	d.in("src").ok(t, "apply", "--", "code")
	equal(t, "a path", d.host(t, look), " M src/code\n")
	d.fails(t, 1, "apply -- ../elsewhere", "elsewhere")
	d.ok(t, "apply")
	equal(t, "the rest", d.host(t, look), " M file\n M src/code\n")
	d.ok(t, "apply", "--ignored")
	equal(t, "ignored files", d.host(t, look), " M file\n M src/code\n!! a.log\n")
}

func TestCommitsArriveAsCommitsSignedIfTheUserSigns(t *testing.T) {
	testenv.NeedPrograms(t, "ssh-keygen")
	t.Parallel()
	// Here the server knows the owner's account, which ssh-keygen looks up.
	d := newDesk(t, sharedServer(t, modes()[len(modes())-1]).newProject(t, allGrants...))
	d.host(t, `ssh-keygen -qt ed25519 -N '' -f ~/key; echo "ada@world.test $(cat ~/key.pub)" >~/signers
		git config --global gpg.format ssh; git config --global user.signingKey ~/key; git config --global commit.gpgSign true
		git config --global gpg.ssh.allowedSignersFile ~/signers`)
	d.work(t, "one", `echo a >a; git add a; git commit -qm one; echo b >b; git add b
		git commit -qm two --author 'Bot <bot@world.test>'; echo loose >>file`)
	d.host(t, "echo host >>lines; git commit -qam meanwhile")
	contains(t, d.ok(t, "apply"), "2 commits")
	equal(t, "the history", d.host(t, "git log --format='%s %an %G?'; git status --short"),
		"two Bot G\none Ada G\nmeanwhile Ada G\nfirst Ada N\n M file\n")

	d.work(t, "one", "git commit -qam three")
	d.host(t, "rm ~/key")
	before := d.contents(t)
	d.fails(t, 1, "apply", "sign")
	equal(t, "without the key", d.contents(t), before)
	d.host(t, "printf '[user]\nname = Other\nemail = other@world.test\n' >~/other")
	apply := d.command("apply")
	apply.Env = append(apply.Env, "GIT_CONFIG_GLOBAL="+d.home+"/other")
	equal(t, "with other settings", finish(t, apply).status, 0)
	equal(t, "only the new commit", d.host(t, "git log -2 --format='%s %G?'; git status --short"), "three N\ntwo G\n")
}

func TestUsersUncommittedWorkThatTheAgentCommittedIsNoConflict(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "echo mine | tee -a file untracked staged; git add staged")
	before := d.contents(t)
	d.work(t, "one", "echo agent >>file; git add -A; git commit -qm all")
	d.ok(t, "apply")
	equal(t, "the folder", d.host(t, "git status --short; git show --name-only --format=%s; cat file"),
		"all\n\nfile\nstaged\nuntracked\nold\nmine\nagent\n")
	d.ok(t, "undo")
	equal(t, "undone", d.contents(t), before)
}

func TestOnlyTheDraftsBranchMovesAndNothingIsLost(t *testing.T) {
	d := oneDesk(t)
	d.host(t, `git branch doomed; git commit -qm second --allow-empty; git branch rewound; git branch ahead; git tag v1
		echo x >>file; git stash -q; git remote add origin ../remote; git update-ref refs/remotes/origin/main HEAD`)
	const look = `git for-each-ref | grep -v 'refs/sublet/\|heads/main'; git stash list; cat .git/config`
	before := d.host(t, look)
	d.work(t, "one", `git branch -D doomed || true; git branch -f rewound HEAD~; git stash clear
		git commit -qm third --allow-empty
		git branch -f ahead; git branch fresh; git tag -f v1; git tag v2; git update-ref refs/remotes/origin/main HEAD
		git remote set-url --push origin /tmp/other; git remote add more /tmp/more
		git replace HEAD~2 $(git commit-tree -m x HEAD^{tree})`)
	d.ok(t, "apply")
	equal(t, "the rest", d.host(t, look), before)
	equal(t, "the branch", d.host(t, "git log --format=%s"), "third\nsecond\nfirst\n")
	contains(t, d.host(t, "git for-each-ref --points-at main refs/sublet/"), "/ahead\n", "/fresh\n", "/v2\n")

	tip := d.host(t, "git rev-parse main")
	d.work(t, "back", "git reset -q --hard HEAD~2")
	d.ok(t, "apply", "back")
	equal(t, "after a reset", d.host(t, "git rev-parse main"), tip)
	d.work(t, "amend", "touch more; git add more; git commit -q --amend -m amended")
	d.ok(t, "apply", "amend")
	contains(t, d.host(t, "git rev-list main; ls"), tip, "more")
	d.work(t, "gone", "rm -rf .git")
	d.ok(t, "apply", "gone", "--ignored")
	equal(t, "after rm -rf .git", d.host(t, "git fsck --no-dangling; "+look), before)
}

func TestApplyDeletesNoNestedRepository(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "git clone -q . inner; git clone -q . out/ignored; git clone -q --bare . bare.git")
	d.ok(t, runArguments("rm -rf inner out bare.git")...)
	equal(t, "their histories", d.host(t, `for repository in inner/.git out/ignored/.git bare.git; do
		git --git-dir $repository log --format=%s; done`), "first\nfirst\nfirst\n")
}

func TestAppliesTakeTurns(t *testing.T) {
	d := oneDesk(t)
	var applies []*exec.Cmd
	for i := range 4 {
		name := fmt.Sprint("draft", i)
		d.work(t, name, fmt.Sprintf("sed -i %ds/.*/%s/ lines; git commit -qam %[2]s", 1+5*i, name))
		applies = append(applies, d.command("apply", name))
	}
	for _, apply := range applies {
		check(t, apply.Start())
	}
	for _, apply := range applies {
		equal(t, "the status", statusOf(apply), 0)
	}
	const all = "draft0\ndraft1\ndraft2\ndraft3\n"
	equal(t, "the folder", d.host(t, "grep draft lines; git log --format=%s | sort; git status --short"), all+all+"first\n")
}
