package draft

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sublet-sh/sublet/api"
)

// A view is one side, and how it differs from the base.
type view struct {
	tree
	*listing
	session *session
	side    side
	changes changes
	// touched has the files that have a new time, and nothing else that is new.
	touched []string
}

func (s *session) viewHost(withIgnored bool) (*view, error) {
	l, err := s.listHost(withIgnored, mostFollowed)
	if err != nil {
		return nil, err
	}
	v := &view{tree: s.host, listing: l, session: s, side: hostSide}
	return v, v.compare(withIgnored)
}

func (s *session) viewDraft(which selection) (*view, error) {
	l, err := s.listDraft(which)
	if err == nil {
		err = s.learnBorrowed(l, which.withIgnored)
	}
	if err != nil {
		return nil, err
	}
	v := &view{tree: s.files, listing: l, session: s, side: draftSide}
	return v, v.compare(which.withIgnored)
}

// emptyView returns a view that has only the paths that [view.current] is asked for.
func (s *session) emptyView(t tree) *view {
	return &view{tree: t, listing: &listing{files: map[string]status{}}, session: s}
}

func (v *view) compare(withIgnored bool) error {
	base, read := v.session.Base, v.session.read[v.side]
	var unread []string
	for name, now := range v.files {
		known := base[name]
		switch last := read[name]; {
		case !now.hasContent():
			continue
		case known.Entry.Kind == now.Kind && known.Stamps[v.side] == now.stamp:
			now.ID = known.Entry.ID
		case last.Kind == now.Kind && last.stamp == now.stamp:
			now.ID = last.ID
		default:
			unread = append(unread, name)
			continue
		}
		v.files[name] = now
	}
	if err := v.readAll(unread); err != nil {
		return err
	}
	v.changes = changes{}
	stillRead := map[string]status{}
	for name, now := range v.files {
		if base[name].Entry != now.entry {
			v.changes[name] = change{base[name].Entry, now.entry}
		} else if known := base[name]; now.Kind == file && known.Stamps[v.side].Modified != now.Modified {
			v.touched = append(v.touched, name)
		}
		if now.hasContent() && base[name].Stamps[v.side] != now.stamp && now.settled() == now.stamp {
			stillRead[name] = now
		}
	}
	v.session.read[v.side] = stillRead
	for name, known := range base {
		// Nothing is known of the host's borrowed files, which no listing has.
		_, listed := v.files[name]
		if !listed && (withIgnored || !known.Ignored) && !v.skipped.covers(name) {
			v.changes[name] = change{Old: known.Entry}
		}
	}
	return nil
}

// readAll finds the ids of some listed files.
func (v *view) readAll(names []string) error {
	var total int64
	for _, name := range names {
		total += v.files[name].Size
	}
	if err := v.session.checkSize(total); err != nil {
		return err
	}
	results := make([]status, len(names))
	err := inParallel(v.session.ctx, len(names), func(i int) (err error) {
		results[i], err = v.identify(v.session.Format, names[i], v.files[names[i]])
		return err
	})
	for i, name := range names {
		if results[i].Kind == absent {
			delete(v.files, name)
		} else {
			v.files[name] = results[i]
		}
	}
	return err
}

// checkSize also keeps a sparse file, which takes no disk in the draft, from being read for hours.
func (s *session) checkSize(bytes int64) error {
	if limit := s.MaxBytes(); bytes > limit {
		return api.Errorf(api.QuotaExceeded, "the files have %d MiB, and a workspace may have %d (workspace_mb); "+
			"have git ignore the large ones or hide them, raise the limit, or use the folder itself with --live",
			bytes>>20, limit>>20)
	}
	return nil
}

func inParallel(ctx context.Context, count int, f func(i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	// Neighbours are in one folder, for whose lock two threads would only wait.
	const batch = 32
	for range min(parallelism, count) {
		group.Go(func() error {
			for first := int(next.Add(batch)) - batch; first < count; first = int(next.Add(batch)) - batch {
				for i := first; i < min(first+batch, count); i++ {
					if err := f(i); err != nil {
						return err
					}
				}
				if ctx.Err() != nil {
					return ctx.Err()
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// identify returns a status with its id, or the zero status if the file has gone.
func (t tree) identify(f format, name string, listed status) (status, error) {
	if !listed.hasContent() {
		return listed, nil
	}
	content, now, err := t.content(name, listed.Kind)
	if isAbsent(err) {
		return status{}, nil
	} else if err != nil {
		return listed, err
	}
	defer content.Close()
	now.ignored = listed.ignored
	now.ID, err = f.copyBlob(io.Discard, content, now.Size)
	return now, named(name, err)
}

// current returns what is at a path, listed or not.
func (v *view) current(name string) (entry, error) {
	if now, listed := v.files[name]; listed {
		return now.entry, nil
	}
	now, err := v.status(name)
	if err == nil {
		now, err = v.identify(v.session.Format, name, now)
	}
	if err == nil && now.Kind != absent {
		now.ignored = true
		v.files[name] = now
	}
	return now.entry, err
}

// copyOut writes the content that a file had when it was listed, or fails.
func (v *view) copyOut(name string, to io.Writer) error {
	listed := v.files[name]
	content, _, err := v.content(name, listed.Kind)
	if isAbsent(err) {
		return named(name, errChanged)
	} else if err != nil {
		return err
	}
	defer content.Close()
	id, err := v.session.Format.copyBlob(to, content, listed.Size)
	if err == nil && id != listed.ID {
		err = errChanged
	}
	return named(name, err)
}

// keep stores the content of a listed file, unless it is too large.
func (v *view) keep(name string) error {
	if listed := v.files[name]; !listed.hasContent() || listed.Size > maxStoredBytes {
		return nil
	}
	var content bytes.Buffer
	if err := v.copyOut(name, &content); err != nil {
		return err
	}
	_, err := v.session.store.put("blob", content.Bytes())
	return err
}

func (v *view) keepAll(names []string) error {
	return inParallel(v.session.ctx, len(names), func(i int) error { return v.keep(names[i]) })
}

// isIgnored goes by the base for a path that is gone.
func (v *view) isIgnored(name string) bool {
	if now, listed := v.files[name]; listed {
		return now.ignored
	}
	return v.session.Base[name].Ignored
}

// tracked returns those of some changes that git does not ignore.
func (v *view) tracked(all changes) changes {
	some := changes{}
	for name, step := range all {
		if !v.isIgnored(name) {
			some[name] = step
		}
	}
	return some
}

// advance makes this side's state of a path the base's. Its content must have been stored.
func (v *view) advance(name string) {
	now, listed := v.files[name]
	if !v.isIgnored(name) && (change{v.session.Base[name].Entry, now.entry}).isFile() {
		v.session.remember(name, now.entry)
	}
	if !listed {
		delete(v.session.Base, name)
		return
	}
	next := record{Entry: now.entry, Ignored: now.ignored}
	next.Stamps[v.side] = now.settled()
	v.session.Base[name] = next
}

// filler returns [view.copyOut] for one file.
func (v *view) filler(name string) func(io.Writer) error {
	return func(to io.Writer) error { return v.copyOut(name, to) }
}
