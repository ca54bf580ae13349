package draft

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// worldWith returns a world whose folder a script has filled.
func worldWith(t *testing.T, script string) *world {
	w := newWorld(t, worldParent(t))
	t.Cleanup(w.close)
	w.sh(w.folder, script)
	return w
}

func (w *world) unapplied(d *Draft) api.Unapplied {
	w.t.Helper()
	work, err := d.Unapplied(w.t.Context())
	w.check(err)
	return work.Unapplied
}

func TestCopiesThatAPowerCutLeftEmptyAreNoChanges(t *testing.T) {
	w := worldWith(t, `echo '*.o' >.gitignore; echo a >a; echo b >b; echo o >x.o; touch -d yesterday a b x.o`)
	d := w.draft(false)
	w.sh(d.Files(), `for f in a x.o; do touch -r $f ../time; : >$f; touch -r ../time $f; done; : >b`)
	restarted, err := w.drafts.Open(d.home, d.Identity)
	w.check(err)
	restarted.mayBeDamaged = true
	testenv.Equal(t, "the work", w.unapplied(restarted), api.Unapplied{Files: 1})
	w.sh(d.Files(), `test "$(cat a b x.o)" = "$(printf 'a\no')"`)
}

func TestHiddenFileThatGitOnceStoredStaysOut(t *testing.T) {
	for name, mistake := range map[string]string{
		"staged":                   "git add -f .env; git reset -q",
		"staged, and edited since": "git add -f .env; git reset -q; echo MORE=1 >>.env",
		"stashed":                  "git stash -q --all; echo NEW=value >.env",
	} {
		t.Run(name, func(t *testing.T) {
			w := worldWith(t,
				`git init -q; echo .env >.gitignore; git add .; git commit -qm first; echo KEY=a-long-value >.env
				git hash-object .env >../id; echo staged >file; git add file; `+mistake)
			history, _ := w.draft(false).History()
			w.sh(w.folder, `git cat-file -e $(cat ../id)
				export GIT_OBJECT_DIRECTORY=`+history+`/0/objects
				git rev-list --objects HEAD; git diff --cached
				if git cat-file -e $(cat ../id); then exit 1; fi`)
		})
	}
}

func TestChangeOfAFolderAloneIsWork(t *testing.T) {
	w := worldWith(t, "mkdir empty")
	d := w.draft(false)
	w.sh(d.Files(), "rmdir empty")
	testenv.Equal(t, "the work", w.unapplied(d), api.Unapplied{Files: 1})
}

func TestCommitsInABorrowedRepositoryAreKept(t *testing.T) {
	w := worldWith(t, `echo inner/ >.gitignore; git init -q inner; git -C inner commit -qm first --allow-empty`)
	d := w.draft(false)
	testenv.Equal(t, "the work at first", w.unapplied(d), api.Unapplied{})
	w.inside(d, func(top string) { w.check(os.WriteFile(top+"/inner/.git/refs/heads/new", []byte("id\n"), 0o644)) })
	held := w.apply(d).HeldBack
	testenv.Equal(t, "what is held back", len(held) == 1 && held[0].Reason == api.HoldHistory, true)
	testenv.Equal(t, "the work", w.unapplied(d), api.Unapplied{Refs: 1})
}

func TestAppliesCanBeUndoneForAWeek(t *testing.T) {
	w := worldWith(t, "true")
	d := w.draft(false)
	w.sh(d.Files(), "echo new >file")
	w.apply(d)
	after := func(age time.Duration) api.Code {
		journals, _ := filepath.Glob(w.drafts.appliesOf(w.folder) + "/*/" + finishedJournal)
		w.check(os.Chtimes(journals[0], time.Time{}, time.Now().Add(-age)))
		w.drafts.sweep()
		_, err := w.drafts.LastApply(t.Context(), w.folder, w.user())
		return api.CodeOf(err)
	}
	testenv.Equal(t, "after six days", after(6*24*time.Hour), "")
	testenv.Equal(t, "after eight", after(8*24*time.Hour), api.NotFound)
}
