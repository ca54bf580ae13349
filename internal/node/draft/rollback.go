package draft

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"

	"github.com/sublet-sh/sublet/internal/state"
)

// Recover rolls back the applies that a crash has cut short. Call it before any other use.
func (s *Store) Recover(ctx context.Context) {
	for _, applies := range entriesIn(s.State.Path(state.Applies)) {
		if err := s.rollBackUnfinishedIn(ctx, applies); err != nil {
			slog.Error("cannot take back an apply that was cut short; the folder's next apply tries again", "error",
				err)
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
	ctx     context.Context
	host    tree
	source  *source
	journal journal
	// kept has the files that were replaced.
	kept     tree
	replaced map[string]string
}

// reverse calls f with the folder of a journal open, and no draft.
func (s *Store) reverse(ctx context.Context, home string, j journal, f func(*reversal) error) (err error) {
	r := &reversal{ctx: ctx, journal: j, replaced: j.replaced()}
	if r.host, err = openFolder(j.Folder); err != nil {
		return err
	}
	defer r.host.close()
	if r.kept, err = openOwn(home, account{}); err != nil {
		return err
	}
	defer r.kept.close()
	r.source = s.newSource(j.Options)
	r.source.tree = r.host
	return f(r)
}

// rollBack restores all that is as the apply has left it, and deletes the journal. It is safe to repeat.
func (s *Store) rollBack(ctx context.Context, home string, j journal) error {
	err := s.reverse(ctx, home, j, func(r *reversal) error {
		// The index goes by which files there are.
		if err := r.rollBackFiles(); err != nil {
			return err
		}
		for _, step := range j.History {
			if err := r.rollBackHistory(step); err != nil {
				return err
			}
		}
		return nil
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
	if err := host.setIndex(r.ctx, staged); err != nil {
		return err
	}
	return host.setRefs(r.ctx, moves, "sublet undo")
}

// now returns what the folder has at a path.
func (r *reversal) now(name string) (status, error) {
	now, err := r.host.status(name)
	if err != nil {
		return now, err
	}
	return r.host.identify(r.journal.Format, name, now)
}

func (r *reversal) rollBackFiles() error {
	back := changes{}
	for name, step := range r.journal.Files {
		leftover := join(path.Dir(name), temporaryPrefix+r.journal.DraftID)
		if err := r.host.remove(leftover, file); unlessClosed(err) != nil {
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
		isNewIndex := now.Kind == file && r.journal.isNewIndex(name)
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
