package e2e

import (
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestAllOfGitWorksInADraft(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, "git config --global commit.gpgSign true; git config --global user.signingKey absent")
		before := filesOf(t, d.folder)
		equal(t, "inside", d.work(t, "one", `git mv src lib; git commit -qm moved; git log -1 --format='%an %ae %G?'
			git init -q --bare /tmp/remote; git remote add origin /tmp/remote; git push -qu origin main >/dev/null
			git rev-parse --abbrev-ref @{u}; git worktree add -q /tmp/side; git -C /tmp/side commit -qm side --allow-empty
			git worktree remove /tmp/side; git gc -q --prune=now; git fsck; git log --format=%s side`),
			"Ada ada@world.test N\norigin/main\nside\nmoved\nfirst\n")
		equal(t, "the folder", filesOf(t, d.folder), before)

		d.host(t, "git config --global commit.gpgSign false")
		d.ok(t, "apply")
		equal(t, "applied", d.host(t, "git log --format=%s; git status --short; git fsck; git remote; find . ! -user $UID"),
			"moved\nfirst\n")
	})
}

func TestDraftOutlastsTheHostsGarbageCollection(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "git switch -qc brief; echo brief >file; git commit -qam brief")
	d.work(t, "one", "true")
	d.host(t, "git switch -q main; git branch -qD brief; git reflog expire --expire=now --all; git gc -q --prune=now")
	equal(t, "inside", d.work(t, "one", "git fsck; git show HEAD:file"), "brief\n")
}

func TestDraftWithLargeFileStorage(t *testing.T) {
	testenv.NeedPrograms(t, "git-lfs")
	d := oneDesk(t)
	d.host(t, "git lfs install; git lfs track '*.bin'; echo large >a.bin; git add .; git commit -qm large")
	equal(t, "inside", d.work(t, "one", `git status --short; rm a.bin; git checkout -q a.bin; cat a.bin
		echo larger >b.bin; git add b.bin; git commit -qm larger; git show HEAD:b.bin | head -c 7`), "large\nversion")
	d.ok(t, "apply")
	equal(t, "outside", d.host(t, `git status --short; cat b.bin; rm b.bin; git checkout -q b.bin; cat b.bin
		git show HEAD:b.bin | head -c 7`), "larger\nlarger\nversion")
}

func TestPathWithAMissingFilterIsNeverCommittedUnfiltered(t *testing.T) {
	d := oneDesk(t)
	// The file is old, since git filters one that is as new as its index again for every commit.
	d.host(t, `printf '#!/bin/sh\nexec tr a-z n-za-m\n' >~/rot; chmod +x ~/rot
		git config filter.rot.clean ~/rot; git config filter.rot.smudge ~/rot
		echo '*.enc filter=rot' >.gitattributes; echo plain >a.enc; touch -d yesterday a.enc
		git add .; git commit -qm sealed`)
	equal(t, "inside", d.work(t, "one", `echo new >>file; git commit -qm other file; echo clear >a.enc
		git commit -qam clear || echo refused; git show HEAD:a.enc`), "refused\ncynva\n")
	d.ok(t, "apply", "--branch", "taken")
	equal(t, "on a branch", d.host(t, "git show taken:a.enc"), "pyrne\n")
}

func TestDraftsOfOtherKindsOfFolder(t *testing.T) {
	t.Parallel()
	const commit = "echo new >>file; git commit -qam second; git log --format=%s"
	const history = "git log --format=%s; git status --short; cat file"
	for name, c := range map[string]struct{ setUp, folder, work, inside, look, outside string }{
		"a linked worktree": {
			"git worktree add -q ../side", "../side", commit, "second\nfirst\n",
			history + "; git log --format=%s main", "second\nfirst\nold\nnew\nfirst\n",
		},
		"a submodule": {
			"git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib", "lib",
			commit, "second\nfirst\n", history, "second\nfirst\nold\nnew\n",
		},
		"a repository with a submodule": {
			"git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib", ".",
			"git status --short; cd lib; " + commit + "; cd ..; git commit -qam bump", "second\nfirst\n",
			"git status --short; git log -1 --format=%s; cd lib; " + history, "bump\nsecond\nfirst\nold\nnew\n",
		},
		"a subfolder": {
			"echo hush >src/.env", "src", "ls -A . ..; ! git show HEAD:file 2>/dev/null || exit; echo new >>code",
			".:\ncode\n\n..:\nsrc\n", "git status --short; ls -A", " M code\n.env\ncode\n",
		},
		"a parent of repositories": {
			"mkdir ../all; git clone -q . ../all/a; git clone -q . ../all/b", "../all",
			"cd a; " + commit + "; echo more >>../b/file", "second\nfirst\n",
			"cd a; " + history + "; cd ../b; " + history, "second\nfirst\nold\nnew\nfirst\n M file\nold\nmore\n",
		},
		"a repository with no commit": {
			"git init -q ../empty; echo old >../empty/file", "../empty", "git add .; " + commit, "second\n",
			history, "second\nold\nnew\n",
		},
		"no repository": {
			"rm -rf .git; echo hush >.env", ".", "ls -A; echo new >>file; rm lines", ".gitignore\nfile\nlines\nsrc\n",
			"ls -A; cat file", ".env\n.gitignore\nfile\nsrc\nold\nnew\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := oneDesk(t)
			d.host(t, c.setUp)
			d = d.in(c.folder)
			before, files := filesOf(t, d.home), filesOf(t, d.folder, ".git")
			equal(t, "inside", d.work(t, "one", c.work), c.inside)
			equal(t, "before the apply", filesOf(t, d.home), before)
			contains(t, d.ok(t, "diff"), "\n+new\n")
			d.ok(t, "apply")
			equal(t, "outside", d.host(t, c.look), c.outside)
			d.ok(t, "undo")
			equal(t, "undone", filesOf(t, d.folder, ".git"), files)
		})
	}
}

func TestNewRepositoryHasTheUsersName(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, "rm -rf .git")
		d.ok(t, runArguments("git init -q; git add .; git commit -qm first")...)
		equal(t, "the history", d.host(t, "git log --format='%an %D'"), "Ada HEAD -> main\n")
	})
}
