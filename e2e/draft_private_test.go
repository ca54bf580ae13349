package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestDraftStartsAsTheFolderIsAndNeverWritesToIt(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, manyFiles+`git gc -q; echo staged >added; git add added; echo edited >>file; echo loose >untracked
			echo log >a.log; rm src/code; ln -s file link; mkdir out; printf '#!%s/out/shell\necho ran' $PWD >out/tool
			chmod +x out/tool; ln -s /bin/sh out/shell`)
		const look = "git status --short; cat file untracked a.log link deps/a/7; pwd -P; out/tool"
		outside, before := d.host(t, look), filesOf(t, d.folder)
		equal(t, "inside", d.work(t, "one", look+"; test /work -ef "+d.folder), outside)

		b := d.open(t, "one")
		for _, user := range b.users() {
			b.shAs(t, user, `find . $(cat .git/objects/info/alternates) -type f ! -name alternates >/tmp/$UID
				grep -q '[.]pack$' /tmp/$UID || exit; xargs chmod -f 777 </tmp/$UID
				while read -r name; do echo damage >>"$name"; done </tmp/$UID; true`)
		}
		equal(t, "the draft", b.sh(t, "tail -qn1 file deps/a/7"), "damage\ndamage\n")
		equal(t, "after writes", filesOf(t, d.folder), before)
		equal(t, "after rm -rf", b.sh(t, "rm -rf .git .gitignore * && ls -A"), "")
		equal(t, "the folder", filesOf(t, d.folder), before)
		equal(t, "another draft", d.work(t, "two", look), outside)
	})
}

func TestLargeIgnoredFolderIsPrivateToo(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, manyFiles+"echo secret >deps/.env; echo secret >deps/a/.env")
		equal(t, "at first", d.work(t, "one", "ls -A deps; ls -A deps/a | wc -l"), "a\nb\ntop\n150\n")
		first, second := d.open(t, "one"), d.open(t, "one")
		d.host(t, "echo later >later.log; echo later >later; echo secret >.env")
		before := filesOf(t, d.folder)
		equal(t, "later files", second.sh(t, "ls -A; cat deps/a/1; ls deps/new 2>/dev/null; true"),
			".git\n.gitignore\ndeps\nfile\nlines\nsrc\n1\n")

		first.sh(t, "set -e; echo more >>deps/a/1; echo new >deps/new; rm deps/a/2; chmod 700 deps/a/3; mv deps/b deps/c")
		const look = "cat deps/a/1 deps/new deps/c/9; ls deps; ls deps/a | wc -l; stat -c %a deps/a/3"
		const changed = "1\nmore\nnew\n9\na\nc\nnew\ntop\n149\n700\n"
		equal(t, "a second sandbox", second.sh(t, look), changed)
		equal(t, "the diff", d.ok(t, "diff", "one"), "")
		equal(t, "renamed", second.sh(t, "mv deps moved && cat moved/a/1 && ! test -e deps && mv moved deps"), "1\nmore\n")
		equal(t, "deleted", d.work(t, "two", "rm -rf deps; ! test -e deps; mkdir deps; ls -A deps"), "")
		equal(t, "and still so", d.work(t, "two", "ls -A deps"), "")
		equal(t, "the folder", filesOf(t, d.folder), before)

		d.work(t, "three", "true")
		d.host(t, "echo secret >deps/a/.env.later")
		equal(t, "a later secret", d.work(t, "three", "find . -name '.env*'"), "")
		equal(t, "in a sandbox that runs already", second.sh(t, "find . -name '.env*'"), "")

		d.ok(t, "apply", "one", "--ignored")
		equal(t, "applied", d.host(t, look), changed)
		equal(t, "its secrets", d.host(t, "cat .env deps/.env deps/a/.env; find . ! -user $UID"), "secret\nsecret\nsecret\n")
	})
}

func TestDraftsRunSideBySideAndKeepUnappliedWork(t *testing.T) {
	d := oneDesk(t)
	for _, name := range []string{"a", "b", "c"} {
		committed := d.work(t, name, "touch "+name+"; git add -A; git commit -qm it; git show --name-only --format=")
		equal(t, "a commit", committed, name+"\n")
	}
	d.work(t, "clean", "true")
	contains(t, d.ok(t, "drafts"), d.folder, "1 file", "none")
	d.fails(t, 1, "diff", "a, b, c")
	d.fails(t, 1, "workspace rm a", "--force")
	d.ok(t, "workspace", "rm", "--force", "a")
	d.ok(t, "workspace", "rm", "clean")
	d.work(t, "d", "touch d")
	d.ok(t, "discard", "b", "d")
	d.work(t, "c", "echo x >>file; echo x >>lines")
	d.ok(t, "discard", "--", "file")
	equal(t, "after a discard", d.work(t, "c", "git status --short"), " M lines\n")
	d.ok(t, "apply")
	d.ok(t, "workspace", "rm", "c")

	d.work(t, "stash", "echo x >>file; git stash -q")
	d.fails(t, 1, "workspace rm stash", "--force")
	d.ok(t, "discard")
	unchanged, changed := d.createSandbox(t, "--dir", "."), d.createSandbox(t, "--dir", ".")
	changed.sh(t, "touch made")
	for _, b := range []box{unchanged, changed} {
		must(d.TerminateSandbox(t.Context(), b.InSandbox))(t)
	}
	eventually(t, "the unchanged draft is gone", func() bool { return len(d.drafts(t)) < 2 })
	contains(t, d.ok(t, "diff"), "b/made")
}

func (d desk) createSandbox(t *testing.T, flags ...string) box {
	t.Helper()
	id := strings.TrimSpace(d.ok(t, append([]string{"sandbox", "create"}, flags...)...))
	return box{server: d.server, InSandbox: api.InSandbox{SandboxID: id}}
}

func TestSecretsStayOutOfADraft(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, `for name in .env src/.env notes.log plan; do echo hush >$name; done; echo plan >.subletignore
			git remote add origin https://ada:hush@git.world.test/app; git config http.extraHeader 'Authorization: hush'
			git config --global url.https://hush@git.world.test/.insteadOf work:; mv .git/info/exclude ~`)
		const search = `grep -rls hus[h] . ~ "$@" | sort; git config -l | grep hus[h] || true`
		for _, flags := range [][]string{{"--draft", "one"}, {"--read-only"}} {
			result := d.sublet(t, runArguments(search+"; cat file", append(flags, "--hide", "*.log")...)...)
			equal(t, "with "+flags[0], []any{result.stdout, result.status, strings.Count(result.stderr, "\n")}, []any{"old\n", 0, 1})
			contains(t, result.stderr, ".env", "src/.env", "--show")
		}
		equal(t, "the remote", d.work(t, "one", "git remote get-url origin", "--hide", "*.log"), "https://git.world.test/app\n")
		for _, mount := range []string{".:/app", ".:/app:rw"} {
			equal(t, "mounted as "+mount, d.ok(t, "run", "--ephemeral", "--mount", mount, "--hide", "*.log", "--",
				"bash", "-c", "cd /app; cat file; "+search), "old\n")
		}
		equal(t, "shown", d.work(t, "shown", search, "--show", "/.env"), "./.env\n./notes.log\n")
	})
}

func TestSecretsThatTheHostSavesLaterStayOutOfAMount(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		d := newDesk(t, startServer(t, m, "--spares", "0"))
		const search = "grep -rls hus[h] /app; cat /app/file"
		const save = "echo hush >~/new; mv ~/new " // as editors do
		d.host(t, "echo hush >.env; git remote add origin https://ada:hush@git.world.test/app")
		d.ok(t, "workspace", "add", "live", "--path", ".", "--live", "--read-only")
		reader := d.rent(t, api.CreateSandboxRequest{Mounts: []api.Mount{{Workspace: "live", Path: "/app"}}})
		writer := d.createSandbox(t, "--mount", ".:/app:rw")
		d.host(t, save+".env; git config user.name Ada; mkdir -p src/new; echo hush | tee src/.env src/new/id_rsa")
		equal(t, "read-only", reader.sh(t, search), "old\n")
		equal(t, "writable", writer.sh(t, search), "old\n")
		equal(t, "a command's own key", writer.sh(t, "echo own >/app/test.key; sleep 0.2; cat /app/test.key"), "own\n")

		d.host(t, "mv src lib; echo hush >lib/.netrc")
		equal(t, "in a folder that was renamed", reader.sh(t, search), "old\n")
		d.host(t, "mv lib src")

		// No call comes between, which would look at the folder by itself.
		const awaitCover = "echo up; until [ -e /app/src/go ] && ! cat %s 2>/dev/null; do sleep 0.05; done; echo covered"
		replaced := writer.start(t, fmt.Sprintf(awaitCover, "/app/.env"))
		added := reader.start(t, fmt.Sprintf(awaitCover, "/app/src/.npmrc"))
		replaced.await(t, "up")
		added.await(t, "up")
		d.host(t, save+".env; echo hush >src/.npmrc; touch src/go")
		replaced.await(t, "covered")
		added.await(t, "covered")
		equal(t, "the next command", writer.sh(t, search), "old\n")

		d.crash(t)
		equal(t, "after a restart", writer.sh(t, search), "old\n")
		d.host(t, save+".env")
		result, err := writer.try(t, script(search))
		if m == asRoot {
			equal(t, "saved after a restart", []any{result.Stdout, err}, []any{"old\n", nil})
			return
		}
		contains(t, fmt.Sprint(err), "/app/.env", "new sandbox")
		d.host(t, "rm .env")
		equal(t, "with the file gone", writer.sh(t, search), "old\n")
	})
}

func TestReadOnlyFolderWithASecretStaysUpToDate(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, `git remote add origin https://ada:hush@git.world.test/app; mkdir ../data ../large
			echo hush | tee .env ../data/.env ../large/.env; echo old >../data/file; truncate -s 300M ../large/set`)
		b := d.createSandbox(t, "--mount", ".:/app", "--mount", "../data:/data", "--mount", "../large:/large")
		d.host(t, "sed -i s/old/new/ file ../data/file; git switch -qc other; git commit -qam second; git gc -q")
		equal(t, "inside", b.sh(t, `ls -A /data /large; cat /data/file; cd /app; git status -sb; git log --format=%s
			! touch made /data/made 2>/dev/null`), "/data:\nfile\n\n/large:\nset\nnew\n## other\nsecond\nfirst\n")
		equal(t, "the copies", len(d.drafts(t)), 2)
	})
}

func TestHidingRules(t *testing.T) {
	d := oneDesk(t)
	d.host(t, `mkdir private; touch first last private/x
		printf '\357\273\277first\r\n# why\r\nprivate/\r\nlast\r\n' >.subletignore`)
	equal(t, "rules from Notepad", d.work(t, "one", "ls"), "file\nlines\nsrc\n")
	d.fails(t, 125, "run --dir . --hide code -- true", "src/code", "tracks")
	d.host(t, "echo lines >.subletignore")
	d.fails(t, 1, "workspace add two --path .", "lines", "tracks")
	equal(t, "drafts", d.drafts(t), []string{"one"})
}

func TestHideAndShowTakePathsAsAShellCompletesThem(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "touch a 'b [1]' src/c src/d .env")
	lacks(t, d.ok(t, "run", "--dir", ".", "--hide", "b [1]", "--", "ls"), "[1]")
	equal(t, "what shows", d.in("src").ok(t, "run", "--dir", "..", "--hide", d.folder+"/a", "--hide", "../b [1]",
		"--hide", "./c", "--show", "./.env", "--", "ls", "-A", ".", "src"),
		".:\n.env\n.git\n.gitignore\nfile\nlines\nsrc\n\nsrc:\ncode\nd\n")
}

func TestLaterLineOfSubletignoreHidesInDraftsThatExist(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		const search = "grep -rls hus[h] .; cat deps/top"
		d.host(t, manyFiles+"echo hush | tee customers deps/a/customers")
		d.work(t, "one", "touch work")
		d.ok(t, "workspace", "add", "follows", "--path", ".")
		follower := d.open(t, "follows")
		d.host(t, "echo customers >.subletignore")

		result := d.sublet(t, runArguments("! grep -rls hus[h] .", "--draft", "one")...)
		equal(t, "a named draft", []any{result.stdout, result.status}, []any{"", 0})
		contains(t, result.stderr, "hidden", "customers")
		equal(t, "a sandbox that runs", follower.sh(t, "ls"), "deps\nfile\nlines\nsrc\n")
		d.fails(t, 125, "run -w follows -- true", "deps/a/customers", "end them")
		must(d.TerminateSandbox(t.Context(), follower.InSandbox))(t)
		eventually(t, "the next sandbox starts", func() bool { return d.sublet(t, "run", "-w", "follows", "true").status == 0 })
		equal(t, "the next sandbox", d.open(t, "follows").sh(t, search), "top\n")

		d.host(t, "echo lines >.subletignore")
		d.fails(t, 125, "run --dir . --draft one -- true", "lines", "tracks")
		d.host(t, "rm .subletignore")
		d.ok(t, "apply", "one", "--ignored")
		equal(t, "the folder", d.host(t, "cat customers deps/a/customers; ls work"), "hush\nhush\nwork\n")
	})
}

func TestLaterLineOfSubletignoreHidesARepositoryAndInALiveFolder(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "git init -q private; cd private; echo hush >keys; git add .; git commit -qm keys")
	d.work(t, "one", "touch work")
	d.ok(t, "workspace", "add", "live", "--path", ".", "--live")
	live := d.open(t, "live")
	d.host(t, "echo private >.subletignore")
	equal(t, "the draft", d.work(t, "one", "ls; find /.history/*/1 -type f"), "file\nlines\nsrc\nwork\n")
	equal(t, "the live folder", live.sh(t, "cat private/keys 2>/dev/null; cat file"), "old\n")
}

func TestApplyLeavesHiddenFilesAlone(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "mkdir conf; for name in .env src/.env conf/.env plan; do echo hush >$name; done")
	d.work(t, "one", "echo mine | tee .env plan; rm -r src conf; echo new >>file", "--hide", "plan")
	contains(t, d.ok(t, "apply", "--ignored"), "held back: .env", "held back: plan")
	d.sublet(t, "apply", "--", ".env", "plan") // whether it refuses or lists them again
	equal(t, "the folder", d.host(t, "cat file .env src/.env conf/.env plan; ls src"), "old\nnew\nhush\nhush\nhush\nhush\n")
}
