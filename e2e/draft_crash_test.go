package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestDraftsOutlastACrashARestartAndABackup(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		d := newDesk(t, startServer(t, m, "--spares", "0"))
		d.host(t, manyFiles)
		d.ok(t, runArguments("touch applied")...)
		d.work(t, "one", "echo new >>file; git commit -qam second; touch loose; echo draft >deps/a/1; rm deps/a/9")
		d.work(t, "one", "mv deps/b deps/c")
		unnamed := namedIn(t, d.sublet(t, runArguments("touch kept; kill -KILL $$")...).stderr)
		d.ok(t, "workspace", "add", "follows", "--path", ".")
		first, follower := d.open(t, "one"), d.open(t, "follows")
		first.sh(t, "cat deps/a/2; ! ls deps/new")

		d.crash(t)
		second := d.open(t, "one")
		second.sh(t, "echo second | tee deps/a/2 deps/new")
		equal(t, "the older sandbox", first.sh(t, "cat deps/a/2 deps/new; echo first >deps/a/3"), "second\nsecond\n")
		equal(t, "the newer one", second.sh(t, "cat deps/a/3"), "first\n")
		watcher := follower.start(t, "echo up; until ls later 2>/dev/null; do sleep 0.05; done")
		watcher.await(t, "up")
		d.host(t, "touch later")
		watcher.await(t, "later")

		const look = "git log --format=%s; git status --short; cat deps/a/{1,2,3,4}; ls deps/a | wc -l; ls deps; cat deps/c/5"
		const want = "second\nfirst\n?? applied\n?? loose\ndraft\nsecond\nfirst\n4\n149\na\nc\nnew\ntop\n5\n"
		backup := filepath.Join(m.folder(t), "backup.tar.gz")
		d.ok(t, "backup", backup)
		d.ok(t, "stop", "--all") // as a reboot would
		<-d.exited
		d.start(t)
		equal(t, "after a restart", d.work(t, "one", look), want)
		contains(t, d.ok(t, "diff", unnamed), "b/kept")

		key := must(d.state.ReadLine("master.key"))(t)
		d.destroy()
		d.server = newServer(t, m, "--spares", "0")
		d.ok(t, "restore", backup)
		d.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, "SUBLET_MASTER_KEY="+key) }
		d.start(t)
		equal(t, "restored", d.work(t, "one", look), want)
		contains(t, d.ok(t, "diff", unnamed), "b/kept")
		d.ok(t, "apply", "one")
		equal(t, "applied", d.host(t, "git log --format=%s; ls loose"), "second\nfirst\nloose\n")
	})
}

func TestCrashInTheMiddleOfAnApplyLosesNothing(t *testing.T) {
	t.Parallel()
	d := newDesk(t, startServer(t, ownMode(), "--spares", "0"))
	const write = "for i in {1000..1400}; do echo $word $i >many/$i; done; "
	const work = "word=draft; " + write + "rm lines; touch zero; "
	d.host(t, "mkdir many; word=host; "+write+"cp -a . ../direct; cd ../direct; "+work)
	before := d.contents(t)
	d.work(t, "one", work+"git commit -qm second lines")

	apply := d.command("apply", "one")
	apply.Env = append(apply.Env, "SUBLET_URL="+d.url, "SUBLET_TOKEN="+d.admin(t).Token) // so it starts no server
	check(t, apply.Start())
	t.Cleanup(func() { _ = apply.Process.Kill() })
	// With no pause, to be there before the last file is.
	for began := time.Now(); ; {
		if content, _ := os.ReadFile(d.folder + "/many/1050"); string(content) != "host 1050\n" {
			break
		}
		if time.Since(began) > patience {
			t.Fatal("the apply did not begin")
		}
	}
	d.stop(t, syscall.SIGKILL)
	_ = apply.Process.Kill()
	statusOf(apply)
	d.start(t)

	d.ok(t, "apply", "one")
	equal(t, "the files", filesOf(t, d.folder, ".git"), filesOf(t, d.home+"/direct", ".git"))
	equal(t, "git", d.host(t, "git log --format=%s; git status --short -uno; find .git -name '*.lock'"), "second\nfirst\n")
	d.ok(t, "undo")
	equal(t, "undone", d.contents(t), before)
}
