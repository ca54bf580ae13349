package e2e

import "testing"

func TestUndoStepsBackThroughApplies(t *testing.T) {
	d := oneDesk(t)
	d.fails(t, 1, "undo")
	original := d.contents(t)
	d.ok(t, runArguments("echo one >>file; git commit -qam one; mkdir out; echo built >out/a")...)
	afterOne := d.contents(t)
	d.ok(t, runArguments("echo two >>file; rm -r out src")...)
	d.ok(t, runArguments("cat file")...)
	equal(t, "drafts", d.drafts(t), nil)

	second := namedIn(t, d.ok(t, "undo"))
	equal(t, "one step back", d.contents(t), afterOne)
	contains(t, d.ok(t, "diff", second), "+two")
	first := namedIn(t, d.in("src").ok(t, "undo"))
	equal(t, "two steps back", d.contents(t), original)
	d.fails(t, 1, "undo")

	d.ok(t, "apply", first, "--ignored")
	equal(t, "applied again", d.host(t, "git log --format=%s; git status --short; cat file out/a"), "one\nfirst\nold\none\nbuilt\n")
}

func TestUndoDestroysNoLaterWork(t *testing.T) {
	d := oneDesk(t)
	d.ok(t, runArguments("echo run | tee file made; git commit -qam run")...)
	for _, c := range []struct{ later, named, back string }{
		{"echo later >file", "file", "echo run >file"},
		{"echo later >>made", "made", "echo run >made"},
		{"git commit -qm later --allow-empty", "main", "git reset -q HEAD~"},
	} {
		d.host(t, c.later)
		before := d.contents(t)
		d.fails(t, 1, "undo", c.named)
		equal(t, "after "+c.later, d.contents(t), before)
		d.host(t, c.back)
	}
	d.host(t, "echo unrelated >>lines")
	d.ok(t, "undo")
	equal(t, "beside other edits", d.host(t, "git status --short; git log --format=%s"), " M lines\nfirst\n")
}

func TestUndoStepsBackThroughANewRepository(t *testing.T) {
	d := oneDesk(t)
	d.host(t, "rm -rf .git")
	original := filesOf(t, d.folder)
	d.ok(t, runArguments("git init -q; git add .; git commit -qm one")...)
	d.ok(t, runArguments("echo new >>file; git commit -qam two")...)
	d.ok(t, "undo")
	d.host(t, "git branch mine")
	d.fails(t, 1, "undo", ".git")
	d.host(t, "git update-ref -d refs/heads/mine")
	d.ok(t, "undo")
	equal(t, "the folder", filesOf(t, d.folder), original)
}
