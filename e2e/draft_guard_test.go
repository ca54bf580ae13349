package e2e

import "testing"

func TestPushedCommitsAreHeldBackLikeOthers(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "echo KEY=secret >.env; git config core.hooksPath hooks")
	d.work(t, "one", d.alarm()+`alarm hooks/post-checkout; echo mine >.env; echo new >>file
		git add -f .; git commit -qm all; git update-ref refs/remotes/origin/main HEAD`)
	contains(t, d.ok(t, "apply"), "held back: .env", "held back: hooks/post-checkout")
	equal(t, "what landed", d.host(t, "git show --name-only --format=; git checkout -q .; cat .env"), "file\nKEY=secret\n")
	d.staysQuiet(t, ".")
}

func TestForgedObjectRewindsNoBranch(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "git branch side; git commit -qm precious --allow-empty; git switch -q side; git commit -qm s --allow-empty; git switch -q main; git gc -q")
	d.work(t, "one", `at() { echo .git/objects/${1:0:2}/${1:2}; }
		side=$(git rev-parse side); forged=$(git commit-tree -p HEAD -m forged HEAD^{tree})
		git update-ref HEAD $(git commit-tree -p $side -m top HEAD^{tree})
		mkdir -p $(dirname $(at $side)); cp $(at $forged) $(at $side)`)
	before := d.host(t, "git rev-parse main")
	contains(t, d.ok(t, "apply"), "refs/sublet/one/heads/main")
	equal(t, "the branch", d.host(t, "git rev-parse main"), before)
}

func TestNewRepositoryUncoversNothing(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "echo KEY=secret >src/.env")
	contains(t, d.sublet(t, runArguments("cd src; git init -q; touch .env; git add -f .env; "+
		"git -c user.name=B -c user.email=b@world.test commit -qm x; rm .env")...).stderr, "held back: src/.git")
	equal(t, "in the next draft", d.work(t, "next", "ls -A src"), "code\n")
}

func TestCommitsBringNoBareRepository(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", `mkdir -p tools/{objects,refs}; touch tools/{objects,refs}/keep tools/config; echo 'ref: refs/heads/x' >tools/HEAD
		echo new >>file; git add .; git commit -qm tools; rm -r tools`)
	contains(t, d.ok(t, "apply", "--branch", "side"), "held back: tools/HEAD")
	contains(t, d.ok(t, "apply"), "held back: tools/HEAD")
	equal(t, "the commits", d.host(t, "git show --name-only --format= main; git diff --name-only side main"), "file\n")
}

func TestHooksAreHeldBackWhereverTheyTurnUp(t *testing.T) {
	t.Parallel()
	t.Run("in an ignored repository", func(t *testing.T) {
		d := oneDesk(t)
		d.host(t, "git init -q out/inner; cd out/inner; printf '#!/bin/sh\n' >check; chmod +x check; ln -s ../../check .git/hooks/pre-commit")
		contains(t, d.sublet(t, runArguments(d.alarm()+"alarm out/inner/check")...).stderr, "held back: out/inner/check")
		d.staysQuiet(t, "out/inner")
	})
	t.Run("by a rename on the host", func(t *testing.T) {
		d := oneDesk(t)
		d.work(t, "one", "echo more >>lines")
		d.host(t, "mkdir .githooks; git mv lines .githooks/pre-commit")
		d.fails(t, 1, "apply", "conflict", "lines")
	})
	t.Run("by the user's own settings", func(t *testing.T) {
		d := oneDesk(t)
		d.host(t, "git config --global core.hooksPath hooks")
		result := d.sublet(t, runArguments(d.alarm()+"git init -q inner; alarm inner/hooks/pre-commit")...)
		contains(t, result.stderr, "held back: inner/hooks/pre-commit", "new repository")
		d.staysQuiet(t, "inner")
	})
}

func TestNothingOutsideTheFolderIsReadIntoADraft(t *testing.T) {
	d := oneDesk(t)
	d.host(t, `echo private-words >~/outside; git config core.excludesFile .extra
		git init -q --bare kept; git -C kept remote add origin https://u:private-token@host.test/r
		mkdir website-packages; echo private-key >website-packages/.env`)
	d.ok(t, runArguments("ln -s "+d.home+"/outside .extra")...)
	equal(t, "what is found", d.work(t, "next", "grep -rl private- . || true"), "")
}

func TestGitNeverRunsAsRootForAnotherUser(t *testing.T) {
	d := oneDesk(t)
	if d.mode != asRoot {
		t.Skip("needs root")
	}
	asRoot := func(script string) {
		t.Helper()
		equal(t, script, finish(t, d.at(d.mode.command("bash", "-ec", script))), outcome{})
	}
	d.host(t, `printf '#!/bin/sh\nid >~/signer; exit 1\n' >~/gpg; chmod 755 ~ ~/gpg; touch ~/signer; chmod 666 ~/signer
		git config commit.gpgsign true; git config gpg.program ~/gpg`)
	d.work(t, "one", "git commit -qm one --allow-empty")
	for _, owner := range []string{"61234:0", "65534:65534"} {
		asRoot("chown -R " + owner + " .")
		d.fails(t, 1, "apply", "cannot be signed")
		signer := finish(t, d.mode.command("cat", d.home+"/signer")).stdout
		contains(t, signer, "uid="+owner[:5])
		lacks(t, signer, "=0(", ",0(")
	}
	asRoot("chown 0:0 .")
	d.fails(t, 125, "run --dir . -- true", "belongs to another user")
}

func TestOversizedInputsOfADraftAreRefused(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "patterns", "yes a | head -c 600K >src/.gitignore")
	d.fails(t, 1, "diff patterns", ".gitignore", "512 KiB")
	d.work(t, "sparse", "truncate -s 1T huge")
	d.fails(t, 1, "diff sparse", "workspace_mb")
	d.ok(t, "discard", "sparse")
}
