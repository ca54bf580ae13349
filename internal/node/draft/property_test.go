package draft

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/api"
)

func TestApplyEqualsEditingInPlaceAndUndoGivesTheOriginal(t *testing.T) {
	parent := worldParent(t)
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, parent)
		defer w.close()
		w.populate(t)
		inPlace := w.top + "/in-place"
		w.sh(w.top, "cp -a folder in-place")
		original := w.contents(w.folder)
		d := w.draft(rapid.Bool().Draw(t, "frozen"))

		all := edits(t, "edits", 1, 12)
		makeEdits(inPlace, "agent", all)
		w.inside(d, func(top string) {
			w.same("the new draft", w.contents(top), original)
			makeEdits(top, "agent", all)
			w.same("the edited draft", w.contents(top), w.contents(inPlace))
		})
		w.same("the folder before the apply", w.contents(w.folder), original)
		if applied := w.apply(d); applied.Conflicts != nil || applied.HeldBack != nil {
			t.Fatalf("the apply gave %+v", applied)
		}
		w.same("the folder after the apply", w.contents(w.folder), w.contents(inPlace))
		if left, err := d.Unapplied(t.Context()); err != nil || left.Unapplied != (api.Unapplied{}) {
			t.Fatalf("the draft still has %+v (%v)", left, err)
		}

		last, err := w.drafts.LastApply(t.Context(), w.folder, w.user())
		if maps.Equal(original, w.contents(inPlace)) {
			if api.CodeOf(err) != api.NotFound {
				t.Fatalf("no change has left something to undo (%v)", err)
			}
			return
		}
		w.check(err)
		if rapid.Bool().Draw(t, "toNewDraft") {
			d = w.draft(true)
		}
		_, err = d.Undo(t.Context(), last, nil)
		w.check(err)
		w.same("the folder after the undo", w.contents(w.folder), original)
		if applied := w.apply(d); applied.Conflicts != nil {
			t.Fatalf("the second apply gave %+v", applied)
		}
		w.same("the folder after the second apply", w.contents(w.folder), w.contents(inPlace))
	})
}

// marksIn returns the lines that an editor has written, which are all different.
func marksIn(contents map[string]string, editor string) (marks []string) {
	for _, content := range contents {
		for line := range strings.Lines(content[len("-rw-r--r-- "):]) {
			if strings.Contains(line, editor) {
				marks = append(marks, strings.TrimSpace(line))
			}
		}
	}
	return marks
}

func (w *world) hasAll(what string, contents map[string]string, editor string, want []string) {
	w.t.Helper()
	got := marksIn(contents, editor)
	for _, mark := range want {
		if !slices.Contains(got, mark) {
			w.t.Fatalf("%s has lost %q:\n%q", what, mark, contents)
		}
	}
}

func TestNoMergeLosesEitherSidesWork(t *testing.T) {
	parent := worldParent(t)
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, parent)
		defer w.close()
		w.populate(t)
		d := w.draft(true)
		var agents []string
		w.inside(d, func(top string) {
			makeEdits(top, "agent", edits(t, "agent", 1, 6))
			agents = marksIn(w.contents(top), "agent")
		})
		makeEdits(w.folder, "user", edits(t, "user", 1, 6))
		users := w.contents(w.folder)

		if rapid.Bool().Draw(t, "syncs") {
			_, err := d.Sync(t.Context())
			w.check(err)
			w.same("the folder after a sync", w.contents(w.folder), users)
			w.inside(d, func(top string) { w.hasAll("the synced draft", w.contents(top), "agent", agents) })
			w.apply(d)
		} else if applied := w.apply(d); applied.Conflicts != nil {
			w.same("the folder after a conflict", w.contents(w.folder), users)
		} else {
			w.hasAll("the folder", w.contents(w.folder), "agent", agents)
		}
		w.hasAll("the folder", w.contents(w.folder), "user", marksIn(users, "user"))
	})
}

var errCrash = errors.New("the server dies here")

func TestApplyThatIsCutShortIsTakenBack(t *testing.T) {
	parent := worldParent(t)
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, parent)
		defer w.close()
		w.populate(t)
		original := w.contents(w.folder)
		d := w.draft(false)
		var edited map[string]string
		w.inside(d, func(top string) {
			makeEdits(top, "agent", edits(t, "edits", 3, 12))
			edited = w.contents(top)
		})

		stepsLeft := rapid.IntRange(0, 8).Draw(t, "steps")
		err := d.useAlone(t.Context(), w.user(), func(s *session) error {
			a := &apply{session: s, options: ApplyOptions{Ignored: true}}
			w.check(a.look())
			m, err := a.mergeFiles(nil)
			w.check(err)
			j := journal{Options: s.Options, DraftID: s.ID, Format: s.Format, Files: m.writes.changes()}
			_, err = s.beginJournal(j)
			w.check(err)
			writer := s.writerFor(a.hostView, a.draft, m.writes, a.draft.isIgnored)
			writer.check = func(string) error {
				if stepsLeft--; stepsLeft < 0 {
					return errCrash
				}
				return nil
			}
			return writer.carryOut(j.Files)
		})
		if !errors.Is(err, errCrash) {
			w.check(err)
		}

		w.drafts.Recover(t.Context())
		w.same("the folder after the recovery", w.contents(w.folder), original)
		restarted, err := w.drafts.Open(d.home, d.Identity)
		w.check(err)
		defer restarted.Close()
		if applied := w.apply(restarted); applied.Conflicts != nil {
			t.Fatalf("the next apply gave %+v", applied)
		}
		w.same("the folder after the next apply", w.contents(w.folder), edited)
	})
}
