package draft

import (
	"context"
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// A writer makes changes to a tree. Each file changes in one step.
type writer struct {
	tree
	ctx context.Context
	// tag names its temporary files.
	tag     string
	durable bool
	// content says how to make the new file of a path.
	content func(name string, e entry) newFile
	// check, if set, is asked just before a path changes.
	check func(name string) error
	// postpone, if set, is told of a file that has changed meanwhile, and the others are still written.
	postpone func(name string)
}

const ownerMayAll = 0o700

func (w writer) carryOut(all changes) error {
	names := sorted(all)
	for _, name := range names {
		if old := all[name].Old; old.Kind == folder && old.Perm&ownerMayAll != ownerMayAll {
			if err := w.chmod(name, old.Perm|ownerMayAll); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Backward(names) {
		if err := w.clear(name, all[name]); err != nil {
			return err
		}
	}
	for _, name := range names {
		err := errors.Join(w.ctx.Err(), w.make(name, all[name]))
		if errors.Is(err, errChanged) && w.postpone != nil {
			w.postpone(name)
		} else if err != nil {
			return err
		}
	}
	for _, name := range slices.Backward(names) {
		if made := all[name].New; made.Kind == folder {
			if err := w.chmod(name, made.Perm); err != nil {
				return err
			}
		}
	}
	if w.durable {
		return w.syncNames(names)
	}
	return nil
}

func (w writer) ready(name string) error {
	if w.check == nil {
		return nil
	}
	return w.check(name)
}

// clear removes what a rename cannot replace.
func (w writer) clear(name string, step change) error {
	if step.Old.Kind == absent || step.New.Kind != absent && step.Old.hasContent() == step.New.hasContent() {
		return nil
	}
	if err := w.ready(name); err != nil {
		return err
	}
	err := w.remove(name, step.Old.Kind)
	if errors.Is(err, unix.ENOTEMPTY) && step.New.Kind == absent {
		return nil // someone has put a file there
	}
	return err
}

func (w writer) make(name string, step change) error {
	switch {
	case step.New.Kind == absent || step.New.Kind == folder && step.Old.Kind == folder:
		return nil
	case step.New.Kind == folder:
		err := w.makeFolder(name, step.New.Perm|ownerMayAll)
		if now, _ := w.status(name); errors.Is(err, unix.EEXIST) && now.Kind == folder {
			return nil
		}
		return err
	case step.isOnlyOfMode():
		return w.chmod(name, step.New.Perm)
	}
	made := w.content(name, step.New)
	made.entry = step.New
	return w.replace(name, w.tag, made, func() error { return w.ready(name) })
}

func (c change) isOnlyOfMode() bool {
	return c.Old.Kind == file && c.New.Kind == file && c.Old.ID == c.New.ID
}

// writerFor returns the writer that carries out a merge into one side.
//
// A file gets the present time, so that make takes it for newer than what was built without it.
// Where build outputs come along, it keeps its own, so that make finds nothing to do.
func (s *session) writerFor(ours, theirs *view, planned writes, keepsTime func(from string) bool) writer {
	w := writer{tree: ours.tree, ctx: s.ctx, tag: s.ID, durable: true}
	w.content = func(name string, e entry) newFile {
		from := planned[name].from
		made := newFile{durable: len(planned) <= maxSyncedSingly}
		if from == "" {
			made.fill = func(to io.Writer) error { return s.store.stream(s.ctx, nil, to, "cat-file", "blob", e.ID) }
			return made
		}
		made.fill = theirs.filler(from)
		if keepsTime(from) {
			made.modified = theirs.files[from].Modified
		}
		return made
	}
	w.check = func(name string) error {
		listed := ours.files[name]
		now, err := ours.status(name)
		// The journal's hard link has changed the file's ctime.
		same := now.entry == entry{Kind: listed.Kind, Perm: listed.Perm} && now.Size == listed.Size &&
			now.Modified == listed.Modified
		if err == nil && now.hasContent() && !same {
			err = errChanged
		}
		return named(name, err)
	}
	return w
}
