package draft

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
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
	// undoLifetime is how long an apply can be undone.
	undoLifetime = 7 * 24 * time.Hour
)

// A journal is all that an apply does. It is stored in gob, and later versions may only add fields.
type journal struct {
	Options
	DraftID, DraftName string
	Format             format
	At                 time.Time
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
	return len(j.Files) == 0 && !slices.ContainsFunc(j.History, func(step historyStep) bool { return len(step.Refs) > 0 })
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

// carryOut makes the changes of a journal, all or none.
func (s *session) carryOut(j journal, w writer) error {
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
		err = renameJournal(home, unfinishedJournal, finishedJournal)
	}
	if err == nil {
		return nil
	}
	if undoErr := s.drafts.rollBack(s.ctx, home, j); undoErr != nil {
		return refusal("the apply failed (%v), and cannot be taken back yet (%v); the next apply tries again", err, undoErr)
	}
	return err
}

func (s *session) moveHistory(step historyStep) error {
	host, err := s.source.repositoryAt(s.ctx, step.Top)
	if err != nil {
		return err
	}
	if err := s.setRefs(host, step.Refs, "sublet apply "+s.Name); err != nil {
		return err
	}
	return s.setIndex(host, step.Index)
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
	return home, errors.Join(err, writeGob(filepath.Join(home, unfinishedJournal), j),
		syncFolder(filepath.Dir(home)), syncFolder(s.drafts.State.Path(state.Applies)))
}

func renameJournal(home, from, to string) error {
	if err := os.Rename(filepath.Join(home, from), filepath.Join(home, to)); err != nil {
		return err
	}
	return syncFolder(home)
}

// Recover rolls back the applies that a crash has cut short. Call it before any other use.
func (s *Store) Recover(ctx context.Context) {
	for _, applies := range entriesIn(s.State.Path(state.Applies)) {
		if err := s.rollBackUnfinishedIn(ctx, applies); err != nil {
			slog.Error("cannot take back an apply that was cut short; the folder's next apply tries again", "error", err)
		}
	}
}

// rollBackUnfinished needs the folder's lock.
func (s *Store) rollBackUnfinished(ctx context.Context, folder string) error {
	return s.rollBackUnfinishedIn(ctx, s.appliesOf(folder))
}

func (s *Store) rollBackUnfinishedIn(ctx context.Context, applies string) error {
	for _, home := range entriesIn(applies) {
		if _, err := os.Stat(filepath.Join(home, finishedJournal)); err == nil {
			return nil
		}
		var j journal
		err := readGob(filepath.Join(home, unfinishedJournal), &j)
		if errors.Is(err, fs.ErrNotExist) {
			err = os.RemoveAll(home) // nothing had changed yet
		} else if err == nil {
			err = s.rollBack(ctx, home, j)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A reversal takes back the apply of a journal.
type reversal struct {
	*session
	journal journal
	// kept has the files that were replaced.
	kept     tree
	replaced map[string]string
}

// reverse calls f with the folder of a journal open, and no draft.
func (s *Store) reverse(ctx context.Context, home string, j journal, f func(*reversal) error) (err error) {
	r := &reversal{journal: j, replaced: j.replaced()}
	r.session = &session{ctx: ctx, Draft: &Draft{drafts: s, saved: saved{Options: j.Options, Format: j.Format}}}
	if r.host, err = openFolder(j.Folder); err != nil {
		return err
	}
	defer r.host.close()
	if r.kept, err = openOwn(home, account{}); err != nil {
		return err
	}
	defer r.kept.close()
	r.source = newSource(j.Options)
	r.source.tree = r.host
	return f(r)
}

// rollBack restores all that is as the apply has left it, and deletes the journal. It is safe to repeat.
func (s *Store) rollBack(ctx context.Context, home string, j journal) error {
	err := s.reverse(ctx, home, j, func(r *reversal) error {
		for _, step := range j.History {
			if err := r.rollBackHistory(step); err != nil {
				return err
			}
		}
		return r.rollBackFiles()
	})
	if err != nil {
		return err
	}
	if err := errors.Join(os.Remove(filepath.Join(home, unfinishedJournal)), syncFolder(home)); err != nil {
		return err
	}
	s.discard(home)
	return nil
}

func (r *reversal) refAt(host *hostRepository, name string) (string, error) {
	return host.ask(r.ctx, "rev-parse", "--quiet", "--verify", name)
}

func (r *reversal) rollBackHistory(step historyStep) error {
	if len(step.Refs) == 0 {
		return nil
	}
	host, err := r.source.repositoryAt(r.ctx, step.Top)
	if err != nil || host == nil || host.isOuter {
		return err
	}
	moves, staged := map[string]move{}, changes{}
	hasMovedOn := false
	for name, m := range step.Refs {
		now, err := r.refAt(host, name)
		if err != nil {
			return err
		}
		if now == m.New {
			moves[name] = move{m.New, m.Old}
		}
		hasMovedOn = hasMovedOn || now != m.New && now != m.Old
	}
	for name, one := range step.Index {
		if host.staged[name] == one.New && !hasMovedOn {
			staged[name] = change{one.New, one.Old}
		}
	}
	if err := r.setIndex(host, staged); err != nil {
		return err
	}
	return r.setRefs(host, moves, "sublet undo")
}

// now returns what the folder has at a path.
func (r *reversal) now(name string) (status, error) {
	now, err := r.host.status(name)
	if err != nil {
		return now, err
	}
	return r.host.identify(r.Format, name, now)
}

func (r *reversal) rollBackFiles() error {
	back := changes{}
	for name, step := range r.journal.Files {
		if err := r.host.remove(join(path.Dir(name), temporaryPrefix+r.journal.DraftID), file); unlessClosed(err) != nil {
			return err
		}
		now, err := r.now(name)
		if err != nil {
			return err
		}
		// A change of kind has a moment with nothing there, and a power cut can leave a new file empty.
		isHalfway := now.Kind == absent && step.Old.hasContent() != step.New.hasContent() ||
			now.Kind == folder && (step.New.Kind == folder || step.Old.Kind == folder) ||
			now.Kind == file && step.New.Kind == file && now.Size == 0 && len(r.journal.Files) > maxSyncedSingly
		isNewIndex := now.Kind == file && path.Base(name) == "index" && slices.Contains(r.journal.Arrivals, path.Dir(name))
		if now.entry != step.Old && (now.entry == step.New || isHalfway || isNewIndex) {
			back[name] = change{now.entry, step.Old}
		}
	}
	for _, name := range sorted(back) {
		// The user may have removed a folder that the apply had emptied.
		if parent := path.Dir(name); back[name].New.Kind != absent && !r.host.has(parent) {
			for above := range upwards(parent) {
				if _, planned := back[above]; !planned && !r.host.has(above) {
					back[above] = change{New: entry{Kind: folder, Perm: 0o755}}
				}
			}
		}
	}
	w := writer{tree: r.host, ctx: r.ctx, tag: r.journal.DraftID, durable: true, content: r.replacedFile}
	return w.carryOut(back)
}

// replacedFile keeps the time only of what git ignores. A source must be newer than what was built from its successor.
func (r *reversal) replacedFile(name string, e entry) newFile {
	made := newFile{durable: len(r.journal.Files) <= maxSyncedSingly, fill: func(to io.Writer) error {
		content, _, err := r.kept.content(r.replaced[name], e.Kind)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(to, content)
		return err
	}}
	if kept, err := r.kept.status(r.replaced[name]); err == nil && r.journal.Ignored[name] {
		made.modified = kept.Modified
	}
	return made
}

// Run deletes the applies that are too old to undo, and the layers that no draft has used for a day, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for {
		s.sweep()
		select {
		case <-time.After(time.Hour):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) sweep() {
	for _, applies := range entriesIn(s.State.Path(state.Applies)) {
		for _, home := range entriesIn(applies) {
			info, err := os.Stat(filepath.Join(home, finishedJournal))
			if err == nil && time.Since(info.ModTime()) > undoLifetime {
				s.discard(home)
			}
		}
	}
	s.layersMu.Lock()
	defer s.layersMu.Unlock()
	s.removeUnusedLayers("", unusedLayerLifetime)
}
