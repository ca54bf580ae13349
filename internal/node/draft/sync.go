package draft

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// savedSuffix marks the draft's version of a file in which the folder has won a conflict.
const savedSuffix = ".sublet-saved"

func isSaved(name string) bool { return strings.Contains(path.Base(name), savedSuffix) }

// Sync merges the folder's changes into the draft.
// The folder wins a conflict, and the draft's version is saved beside it.
func (d *Draft) Sync(ctx context.Context) (result api.Synced, err error) {
	err = d.useWithHost(ctx, func(s *session) error { return s.sync(&result) })
	return result, err
}

// SyncIfClean is [Draft.Sync], but on a conflict it names the files and merges nothing.
func (d *Draft) SyncIfClean(ctx context.Context) (result api.Synced, err error) {
	err = d.useWithHost(ctx, func(s *session) error {
		s.stopsAtConflict = true
		return s.sync(&result)
	})
	return result, err
}

func (s *session) sync(result *api.Synced) error {
	if _, err := s.hideAgain(); err != nil {
		return err
	}
	host, err := s.viewHost(true)
	if err != nil {
		return err
	}
	// Of a folder that has grown too large to follow, a part would be worse than none. The next sandbox borrows it.
	outgrown := slices.DeleteFunc(slices.Clone(host.large), func(name string) bool {
		_, isCopied := s.Base[name]
		return !isCopied || s.borrows(name)
	})
	if len(outgrown) > 0 {
		if err := errors.Join(s.dropCopies(s.files, outgrown), s.save()); err != nil {
			return err
		}
	}
	// A file that the host has begun to track counts from now on, though it has not changed.
	for name, now := range host.files {
		if known, found := s.Base[name]; found && known.Ignored && !now.ignored {
			host.changes[name] = change{known.Entry, now.entry}
		}
	}
	if err := s.followBorrowed(); err != nil {
		return err
	}
	if len(host.changes) > 0 {
		if err := s.syncFiles(host, result); err != nil || result.Conflicts != nil {
			return err
		}
	}
	before := maps.Clone(s.Repositories)
	if err := s.cloneNew(host.listing); err != nil {
		return err
	}
	moved := len(before) != len(s.Repositories)
	for top := range before {
		followed, err := s.followRepository(top)
		if err != nil {
			return err
		}
		moved = moved || followed
	}
	if len(host.changes) == 0 && !moved {
		return nil
	}
	return s.save()
}

func (s *session) syncFiles(host *view, result *api.Synced) error {
	for name := range host.tracked(host.changes) {
		if err := host.keep(name); errors.Is(err, errChanged) {
			delete(host.changes, name)
		} else if err != nil {
			return err
		}
	}
	incoming := maps.Clone(host.changes)
	draft, err := s.viewDraft(selection{})
	if err != nil {
		return err
	}
	m, err := s.mergeViews(draft, host, incoming, nil)
	if err == nil && len(m.conflicts) > 0 && s.stopsAtConflict {
		result.Conflicts = m.conflicts[:min(len(m.conflicts), api.MaxNamed)]
		return nil
	}
	// Each round clears the way for the conflicts of the last. One at a folder can uncover more within it.
	for round := 0; err == nil && len(m.conflicts) > 0; round++ {
		if round == maxAttempts {
			return refusal("the changes to %s cannot be merged into the draft; discard it there", m.conflicts[0])
		}
		for _, name := range m.conflicts {
			if err := s.yield(draft, incoming, name, result); err != nil {
				return err
			}
		}
		m, err = s.mergeViews(draft, host, incoming, nil)
	}
	if err != nil {
		return err
	}
	// A file that is being written, such as a log, must not hold up the others. The next sync takes it.
	w := s.writerFor(draft, host, m.writes, host.isIgnored)
	w.postpone = func(name string) {
		delete(host.changes, name)
		delete(host.changes, m.writes[name].from)
		s.watcher.markStale()
	}
	if err := w.carryOut(m.writes.changes()); err != nil {
		return err
	}
	for name := range host.changes {
		host.advance(name)
	}
	result.Merged = m.writes.changes().summary()
	return nil
}

// yield moves the draft's version of a path aside, and has the folder's count as new there.
func (s *session) yield(draft *view, incoming changes, name string, result *api.Synced) error {
	if s.files.has(name) {
		aside := name + savedSuffix
		// Of a log or a cache, the last version is enough.
		if draft.isIgnored(name) {
			_ = s.files.remove(aside, file) // or else it gets another name
		}
		for number := 2; s.files.has(aside); number++ {
			aside = fmt.Sprint(name, savedSuffix, "-", number)
		}
		if err := s.files.rename(name, path.Base(aside)); err != nil {
			return err
		}
		result.Saved = firstNamed(append(result.Saved, aside))
	}
	maps.DeleteFunc(draft.files, func(inner string, _ status) bool { return within(inner, name) })
	for inner, step := range incoming {
		if within(inner, name) {
			incoming[inner] = change{New: step.New}
		}
	}
	// The conflict may be of a rename, whose old path the folder has deleted.
	for inner := range draft.changes {
		if within(inner, name) {
			delete(draft.changes, inner)
		}
	}
	return nil
}
