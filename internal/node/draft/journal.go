package draft

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/state"
)

// Each apply has a folder, applies/FOLDER/TIME. It has the files that were replaced, by number, and the journal, whose
// name says whether the apply is complete. An unfinished one is rolled back, which is also all that an undo does.
const (
	unfinishedJournal = "unfinished"
	finishedJournal   = "finished"
	// folderFile has the folder's path. undoingFile marks an undo that has begun, and names its draft.
	folderFile  = "folder"
	undoingFile = "undoing"
	// undoLifetime is how long an apply can be undone.
	undoLifetime = 7 * 24 * time.Hour
)

// A journal is all that an apply does. It is stored in gob, and later versions may only add fields.
type journal struct {
	Options
	DraftID, DraftName string
	Format             format
	At                 time.Time
	Commits            int
	Files              changes
	// Ignored marks the files that git ignores, and Arrivals has the new repositories, whose files are among Files.
	Ignored  pathSet
	Arrivals []string
	History  []historyStep
	Base     map[string]baseStep
}

// A baseStep is how an apply has moved one path of the draft's base.
type baseStep struct {
	Before record
	After  entry
}

func (j journal) isEmpty() bool {
	movesRefs := func(step historyStep) bool { return len(step.Refs) > 0 }
	return len(j.Files) == 0 && !slices.ContainsFunc(j.History, movesRefs)
}

// isNewIndex reports whether a path is the index of a new repository, which any git status writes again.
func (j journal) isNewIndex(name string) bool {
	return path.Base(name) == "index" && slices.Contains(j.Arrivals, path.Dir(name))
}

// replaced returns the number under which each file that the apply replaces or deletes is kept.
func (j journal) replaced() map[string]string {
	kept := map[string]string{}
	for _, name := range sorted(j.Files) {
		if step := j.Files[name]; step.Old.hasContent() && !step.isOnlyOfMode() {
			kept[name] = strconv.Itoa(len(kept))
		}
	}
	return kept
}

func (s *Store) appliesOf(folder string) string {
	return filepath.Join(s.State.Path(state.Applies), keyOf(folder))
}

// entriesIn returns the paths in a folder, the last in order first.
func entriesIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // there may be none
	for _, found := range slices.Backward(entries) {
		paths = append(paths, filepath.Join(folder, found.Name()))
	}
	return paths
}

// carryOut makes the changes of a journal, all or none. The draft's state, which advance changes, goes with them.
func (s *session) carryOut(j journal, w writer, advance func()) error {
	home, err := s.beginJournal(j)
	if err != nil {
		return errors.Join(err, os.RemoveAll(home))
	}
	// From here on, a caller that leaves must not leave half of it.
	s.ctx = context.WithoutCancel(s.ctx)
	w.ctx = s.ctx
	err = w.carryOut(j.Files)
	for _, step := range j.History {
		if err == nil && len(step.Refs) > 0 {
			err = s.moveHistory(step)
		}
	}
	if err == nil {
		advance()
		s.Journal = filepath.Base(home)
		err = writeGob(s.path(nextStateFile), s.saved)
	}
	if err == nil {
		err = renameJournal(home, unfinishedJournal, finishedJournal)
	}
	if err == nil {
		return errors.Join(os.Rename(s.path(nextStateFile), s.path(stateFile)), syncFolder(s.home))
	}
	err = errors.Join(err, s.load())
	if undoErr := s.drafts.rollBack(s.ctx, home, j); undoErr != nil {
		return refusal("the apply failed (%v), and cannot be taken back yet (%v); the next apply tries again", err,
			undoErr)
	}
	return err
}

func (s *session) moveHistory(step historyStep) error {
	host, err := s.source.repositoryAt(s.ctx, step.Top)
	if err != nil {
		return err
	}
	if err := host.setRefs(s.ctx, step.Refs, "sublet apply "+s.Name); err != nil {
		return err
	}
	return host.setIndex(s.ctx, step.Index)
}

func (s *session) beginJournal(j journal) (home string, err error) {
	// What the base has learnt of borrowed files cannot be learnt again once they have been replaced.
	if s.Layer != "" {
		if err := s.save(); err != nil {
			return "", err
		}
	}
	// Its name sorts after all others, even if the clock was set back.
	number := j.At.UnixNano()
	if earlier := entriesIn(s.drafts.appliesOf(s.Folder)); len(earlier) > 0 {
		last, _ := strconv.ParseInt(filepath.Base(earlier[0]), 10, 64)
		number = max(number, last+1)
	}
	home = filepath.Join(s.drafts.appliesOf(s.Folder), fmt.Sprintf("%020d", number))
	if err := os.MkdirAll(home, 0o700); err != nil {
		return home, err
	}
	kept, err := openOwn(home, account{})
	if err != nil {
		return home, err
	}
	defer kept.close()
	replaced := j.replaced()
	for name, number := range replaced {
		if err := kept.linkFrom(s.host, name, number); isAbsent(err) {
			return home, named(name, errChanged)
		} else if err != nil {
			return home, err
		}
	}
	if len(replaced) > 0 && mountOf(kept.top) != mountOf(s.host.top) {
		err = unix.Syncfs(int(kept.top.Fd())) // for they are copies
	}
	return home, errors.Join(err, writeAtomically(filepath.Join(home, folderFile), []byte(s.Folder), true),
		writeGob(filepath.Join(home, unfinishedJournal), j),
		syncFolder(filepath.Dir(home)), syncFolder(s.drafts.State.Path(state.Applies)))
}

func renameJournal(home, from, to string) error {
	if err := os.Rename(filepath.Join(home, from), filepath.Join(home, to)); err != nil {
		return err
	}
	return syncFolder(home)
}
