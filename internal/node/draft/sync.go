package draft

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

// savedSuffix marks the draft's version of a file in which the folder has won a conflict.
const savedSuffix = ".sublet-saved"

func isSaved(name string) bool { return strings.Contains(path.Base(name), savedSuffix) }

// Sync merges the folder's changes into the draft. The folder wins a conflict, and the draft's version is saved beside it.
func (d *Draft) Sync(ctx context.Context) (result api.Synced, err error) {
	err = d.useWithHost(ctx, func(s *session) error { return s.sync(&result) })
	return result, err
}

func (s *session) sync(result *api.Synced) error {
	host, err := s.viewHost(true)
	if err != nil {
		return err
	}
	if len(host.changes) > 0 {
		if err := s.syncFiles(host, result); err != nil {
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
	m, err := s.mergeViews(draft, host, incoming)
	// Each round clears the way for the conflicts of the last. One at a folder can uncover more within it.
	for round := 0; err == nil && len(m.conflicts) > 0; round++ {
		if round == maxAttempts {
			return named(m.conflicts[0], errChanged)
		}
		for _, name := range m.conflicts {
			if err := s.yield(draft, incoming, name, result); err != nil {
				return err
			}
		}
		m, err = s.mergeViews(draft, host, incoming)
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

// followRepository gives the draft the host's new refs, and its checkout too, unless the draft has commits of its own.
func (s *session) followRepository(top string) (moved bool, err error) {
	host, err := s.source.repositoryAt(s.ctx, top)
	if err != nil || host == nil || host.isOuter {
		return false, err
	}
	s.watcher.addRepository(host)
	known := s.Repositories[top]
	if host == s.followed[top] || host.format != known.Format {
		return false, nil
	}
	gitDirName, err := s.gitDirOf(top)
	if err != nil || gitDirName == "" {
		return false, err
	}
	unlock, err := s.lockIndex(gitDirName)
	if errors.Is(err, unix.EEXIST) {
		s.watcher.markStale() // a git is at work in the draft
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer unlock()
	c, err := s.readCheckout(gitDirName, known.Format)
	if err != nil {
		return false, err
	}
	if err := errors.Join(s.linkHistory(top, known, host), s.writeAlternates(c.gitDir, known)); err != nil {
		return false, err
	}
	known.Refs = orEmpty(maps.Clone(known.Refs))
	if err := s.followRefs(&known, c, host); err != nil {
		return false, err
	}
	s.Repositories[top] = known
	s.followed[top] = host
	return true, nil
}

func (s *session) followRefs(known *repository, c checkout, host *hostRepository) error {
	isClean := c.branch == known.Branch && c.head == known.Head && !c.gitDir.has("MERGE_HEAD") &&
		(host.branch == known.Branch || c.refs[host.branch] == known.Refs[host.branch])
	for name, id := range host.refs {
		isCheckedOut := name == c.branch || name == known.Branch
		if c.refs[name] == id || isCheckedOut && !isClean || !isCheckedOut && c.refs[name] != known.Refs[name] {
			continue
		}
		// It fails if a ref of the draft's own is in the way.
		if c.gitDir.writeText(name, id+"\n") == nil {
			known.Refs[name] = id
		}
	}
	if !isClean {
		return nil
	}
	index, err := c.gitDir.status("index")
	if err != nil {
		return err
	}
	// What a sandbox has staged stays, as long as it is on top of the same commit.
	if host.head != known.Head || index.stamp == known.Indexes[draftSide] {
		if err := s.copyIndex(c.gitDir, known, host); err != nil {
			return err
		}
	}
	known.Branch, known.Head = host.branch, host.head
	return c.gitDir.writeText("HEAD", headText(host.branch, host.head))
}

// lockIndex takes git's own lock, which a commit holds until it has moved its branch.
func (s *session) lockIndex(gitDir string) (unlock func(), err error) {
	const mark = "held by Sublet\n"
	name := gitDir + "/index.lock"
	unlock = func() { _ = s.files.remove(name, file) } // the next sync knows it by its mark
	if left, _ := s.files.text(name, int64(len(mark))); left == mark {
		return unlock, nil
	}
	return unlock, s.files.at(name, func(p place) error {
		return p.create(newFile{entry: entry{Kind: file, Perm: 0o644}, fill: func(w io.Writer) error {
			_, err := io.WriteString(w, mark)
			return err
		}})
	})
}

// borrowAgain looks at the borrowed folders while no sandbox has the draft, since they may have something new to hide.
// A draft that follows also gets the ones that are new, or have grown large.
func (s *session) borrowAgain(follows bool) error {
	if s.NoOverlays || !follows && (s.Layer == "" || s.drafts.Rootless || s.Frozen) {
		return nil
	}
	if err := s.openHost(); errors.Is(err, ErrNoFolder) {
		return nil
	} else if err != nil {
		return err
	}
	if !follows && !s.mustCopy() {
		return nil // it redirects only to what has nothing to hide
	}
	paths := s.Borrowed
	if follows {
		l, err := s.listHost(true)
		if err != nil {
			return err
		}
		paths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(paths, l.large))))
	}
	if len(paths) == 0 {
		return nil
	}
	// The kernel also remembers what the host's folders had when the overlay first looked.
	if s.files.top != s.upper.top {
		s.files.close()
	}
	s.files = s.upper
	s.dropOverlay()
	lock, err := s.lockOutHolder()
	if err != nil {
		return nil //nolint:nilerr // an ending sandbox has it, and the next one shares it as it is
	}
	defer lock.Close()
	before := s.Layer
	if err := s.dropCopiesIn(paths); err != nil {
		return err
	}
	if _, err := s.borrow(paths); err != nil || s.Layer == before {
		return err
	}
	return s.save()
}

// dropCopiesIn removes the unchanged copies in folders that are borrowed from now on, which would cover the host's files.
func (s *session) dropCopiesIn(paths []string) error {
	added := slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return slices.Contains(s.Borrowed, name) })
	if len(added) == 0 {
		return nil
	}
	for _, name := range slices.Backward(sorted(s.Base)) {
		if !withinAny(name, added) {
			continue
		}
		now, err := s.upper.status(name)
		if err == nil {
			now, err = s.upper.identify(s.Format, name, now)
		}
		if err != nil {
			return err
		}
		if now.entry == s.Base[name].Entry && s.upper.remove(name, now.Kind) == nil {
			delete(s.Base, name)
		}
	}
	return nil
}
