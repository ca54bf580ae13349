package e2e

import (
	"strings"
	"testing"
)

// alarm defines a shell function that writes a program, which leaves a mark in the user's home if it runs there.
func (d desk) alarm() string {
	return `alarm() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\necho "$0" >>` + d.home + `/rang\n' >"$1"; chmod +x "$1"; }; `
}

// staysQuiet uses git as a user would in each of the folders, and checks that no alarm has gone off.
func (d desk) staysQuiet(t *testing.T, folders ...string) {
	t.Helper()
	for _, folder := range folders {
		d.in(folder).host(t, "git status; git diff; git commit -qm mine --allow-empty; git checkout -q")
	}
	equal(t, "what ran on the host", d.host(t, "touch ~/rang; cat ~/rang"), "")
}

func TestSettingsThatRunUnaskedAreAppliedOnlyByName(t *testing.T) {
	d := oneDesk(t)
	settings := []string{
		".vscode/tasks.json", ".idea/workspace.xml", ".claude/settings.json", ".cursor/mcp.json", ".codex/config.toml",
		".mcp.json", ".envrc", ".devcontainer/devcontainer.json", "src/.envrc", "hooks/pre-commit",
	}
	d.host(t, "git config core.hooksPath hooks")
	d.work(t, "one", d.alarm()+"for name in "+strings.Join(settings, " ")+`; do alarm $name; done
		echo new >>file; git add .; git commit -nqm all`)
	listed := d.ok(t, "apply")
	for _, name := range settings {
		contains(t, listed, "held back: "+name)
	}
	equal(t, "what landed", d.host(t, "git status --short --ignored; git show --name-only --format=%s"), "all\n\nfile\n")
	d.staysQuiet(t, ".")
	d.fails(t, 1, "workspace rm one", "--force")

	d.ok(t, "apply", "--", ".", "src")
	equal(t, "by the name of a folder above", d.host(t, "git status --short"), "")
	contains(t, d.ok(t, "diff", "--", ".envrc"), "+#!/bin/sh")
	d.ok(t, "apply", "--", ".envrc", ".vscode/tasks.json")
	equal(t, "by name", d.host(t, "git status --short"), "?? .envrc\n?? .vscode/\n")
}

func TestNothingThatARunLeavesIsRunByGit(t *testing.T) {
	t.Parallel()
	const arm = `alarm .git/hooks/pre-commit; alarm bell; git config core.fsmonitor $PWD/bell; `
	const repository = `git init -q; echo x >x; git add x; git -c user.name=B -c user.email=b@world.test commit -qm inner; `
	for name, c := range map[string]struct{ setUp, folder, work, used, last string }{
		"hooks and config": {"", ".", arm, ".", "first"},
		"commondir": {
			"", ".", "cp -a .git ~/plain; " + arm + "mv .git out; mv ~/plain .git; echo ../out >.git/commondir", ".", "first",
		},
		"config.worktree": {
			"git config extensions.worktreeConfig true", ".",
			"alarm bell; git config -f .git/config.worktree core.fsmonitor $PWD/bell", ".", "first",
		},
		"an ignored folder": {"git config core.hooksPath out/hooks", ".", "alarm out/hooks/pre-commit", ".", "first"},
		"a link to hooks": {
			"git config core.hooksPath out/hooks", ".", "alarm mine/hooks/pre-commit; ln -s mine out", ".", "first",
		},
		"hooks behind a link": {
			"rm -r .git/hooks; ln -s ../src .git/hooks", ".", "alarm src/pre-commit", ".", "first",
		},
		"an included file": {
			"git config include.path ../shared", ".", "alarm bell; git config -f shared core.fsmonitor $PWD/bell", ".", "first",
		},
		"a nested repository":      {"", ".", "mkdir inner; cd inner; " + repository + arm, "inner", "inner"},
		"an ignored repository":    {"", ".", "mkdir -p out/in; cd out/in; " + repository + arm, "out/in", "inner"},
		"git init":                 {"rm -rf .git", ".", repository + arm, ".", "inner"},
		"git init in a subfolder":  {"", "src", repository + arm, ".", "inner"},
		"a parent of repositories": {"mkdir ../all; git clone -q . ../all/a", "../all", "cd a; " + arm, "a", "first"},
		"a .git file": {
			"", ".", "mkdir inner; cd inner; " + repository + arm + "mv .git ../store; echo 'gitdir: ../store' >.git", "", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := oneDesk(t)
			d.host(t, c.setUp)
			d = d.in(c.folder)
			d.ok(t, runArguments(d.alarm()+"touch made; "+c.work)...)
			d.host(t, "test -e made")
			if c.used == "" {
				d.host(t, "git -C inner status || true")
			} else {
				equal(t, "the history", d.in(c.used).host(t, "git log -1 --format=%s"), c.last+"\n")
			}
			d.staysQuiet(t, c.used)
		})
	}
}

func TestConfigThatTheHostReplacesStaysOutOfReach(t *testing.T) {
	d := oneDesk(t)
	d.ok(t, "workspace", "add", "app", "--path", ".")
	b := d.open(t, "app")
	before := d.host(t, "git config a.b c; cat .git/config")
	b.sh(t, d.alarm()+`alarm bell; printf '[core]\nfsmonitor = %s/bell\n' $PWD >>.git/config`)
	d.ok(t, "apply", "--ignored")
	equal(t, "the config", d.host(t, "cat .git/config"), before)
	d.staysQuiet(t, ".")
}

func TestNewBareRepositoryComesBackWithOnlyItsHistory(t *testing.T) {
	d := oneDesk(t)
	d.work(t, "one", d.alarm()+`git init -q --bare new.git; git push -q new.git main main:other; alarm new.git/hooks/update
		git -C new.git config core.pager bell; git -C new.git config alias.st '!bell'`)
	contains(t, d.ok(t, "apply"), "new.git")
	equal(t, "its history", d.host(t, "cd new.git; git fsck; git log --format=%s other; git config core.bare"), "first\ntrue\n")
	lacks(t, d.host(t, "cat new.git/config"), "bell")
	d.host(t, "git push -q new.git main:more")
	d.staysQuiet(t)
}

func TestApplyRunsNoneOfTheUsersHooks(t *testing.T) {
	d := oneDesk(t)
	d.host(t, d.alarm()+`for hook in {pre,post}-commit commit-msg post-{merge,checkout,rewrite,index-change} reference-transaction
		do alarm .git/hooks/$hook; done; alarm ~/monitor; git config core.fsmonitor ~/monitor`)
	d.work(t, "one", "echo new >>file; git -c core.hooksPath=/none commit -qam second; touch loose")
	contains(t, d.ok(t, "diff"), "+new")
	contains(t, d.ok(t, "apply"), "1 commit")
	d.ok(t, "undo")
	d.ok(t, "apply", "--branch", "other")
	d.staysQuiet(t)
}

func TestApplyAndDiffFollowNoLinkOutOfTheFolder(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, "mkdir ~/outside; echo hush >~/outside/code; ln -s ../outside way")
		before := filesOf(t, d.home+"/outside")
		d.work(t, "link", "to="+d.home+`/outside; rm -r src; ln -s $to src; ln -s $to/code peek
			rm way; mkdir way; echo x >way/code`)
		d.work(t, "write", "echo changed >src/code; touch src/new")
		lacks(t, d.ok(t, "diff", "link"), "hush")
		d.ok(t, "apply", "link")
		equal(t, "the links", d.host(t, "readlink src; stat -c %F way"), d.home+"/outside\ndirectory\n")
		d.fails(t, 1, "apply write", "src")
		equal(t, "outside", filesOf(t, d.home+"/outside"), before)
	})
}
