package draft

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// Create makes a draft of a folder in home, which is empty. The caller may then move home, and open it there.
func (s *Store) Create(ctx context.Context, home string, id Identity, o Options) error {
	if _, err := exec.LookPath("git"); err != nil {
		return errNoGit
	}
	err := s.create(ctx, home, id, saved{Options: o})
	if errors.Is(err, errNoOverlay) {
		slog.Warn("a draft copies its ignored folders", "folder", o.Folder, "because", err)
		err = s.create(ctx, home, id, saved{Options: o, NoOverlays: true})
	}
	return err
}

func (s *Store) create(ctx context.Context, home string, id Identity, first saved) error {
	d := &Draft{Identity: id, drafts: s, home: home, saved: first}
	d.start()
	defer d.Close()
	if err := os.MkdirAll(d.Files(), 0o700); err != nil {
		return err
	}
	return d.useWithHost(ctx, (*session).fill)
}

// fill starts from nothing, so that it can be tried again.
func (s *session) fill() error {
	s.source.refusesTracked = true
	s.saved = saved{Options: s.Options, NoOverlays: s.NoOverlays, Format: formatSHA1, Since: time.Now()}
	s.Patterns = s.source.hiding.patterns
	s.start()
	if err := s.clear(); err != nil {
		return err
	}
	top, err := s.source.repositoryAt(s.ctx, ".")
	if err != nil {
		return err
	}
	if top != nil {
		s.Format = top.format
	}
	s.store.format = s.Format
	if err := s.store.create(nil); err != nil {
		return err
	}
	l, err := s.listHost(true, mostCopied)
	if err != nil {
		return err
	}
	var parts errgroup.Group
	var hidden []string
	parts.Go(func() error { return s.writeSystemSettings(top) })
	parts.Go(func() (err error) {
		hidden, err = s.borrow(l.large)
		return err
	})
	err = errors.Join(s.copyAll(l), parts.Wait())
	if err != nil {
		return err
	}
	s.Hidden = slices.Sorted(slices.Values(slices.Concat(s.Hidden, hidden)))
	if err := s.openOverlay(); err != nil {
		return err
	}
	return s.save()
}

func (s *session) clear() error {
	for _, name := range []string{historyFolder, storeFolder, pinFile} {
		if err := os.RemoveAll(s.path(name)); err != nil {
			return err
		}
	}
	children, err := s.upper.children(".")
	for _, c := range children {
		err = errors.Join(err, os.RemoveAll(s.path(filesFolder+"/"+c.name)))
	}
	return errors.Join(err, os.Mkdir(s.path(historyFolder), 0o755), os.Chmod(s.path(historyFolder), 0o755),
		s.upper.top.Chown(s.User, s.User), s.upper.top.Chmod(0o755))
}

// copyAll copies the listed files and their repositories to a draft that no sandbox has seen, and makes them the base.
func (s *session) copyAll(l *listing) error {
	var folders, names []string
	var total int64
	for _, name := range sorted(l.files) {
		if now := l.files[name]; now.Kind == folder {
			folders = append(folders, name)
		} else {
			names = append(names, name)
			total += now.Size
		}
	}
	if err := s.checkSize(total); err != nil {
		return err
	}
	for _, name := range folders {
		if err := s.upper.makeFolder(name, l.files[name].Perm); err != nil {
			return err
		}
	}
	records := make([]record, len(names))
	var parts errgroup.Group
	parts.Go(func() error { return s.cloneNew(l) })
	err := inParallel(s.ctx, len(names), func(i int) (err error) {
		records[i], err = s.copyOne(names[i], l.files[names[i]])
		return err
	})
	if err := errors.Join(err, parts.Wait()); err != nil {
		return err
	}
	s.Base = make(map[string]record, len(l.files))
	for _, name := range slices.Backward(folders) {
		s.Base[name] = record{Entry: l.files[name].entry, Ignored: l.files[name].ignored}
	}
	for i, name := range names {
		if records[i].Entry.Kind != absent {
			s.Base[name] = records[i]
		}
	}
	return nil
}

// copyOne returns the zero record for a file that has gone.
func (s *session) copyOne(name string, listed status) (r record, err error) {
	content, now, err := s.host.content(name, listed.Kind)
	if isAbsent(err) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	defer content.Close()
	var whole bytes.Buffer
	keeps := !listed.ignored && now.Size <= maxStoredBytes
	copied := newFile{entry: now.entry, modified: now.Modified, fill: func(w io.Writer) (err error) {
		if keeps {
			whole.Grow(int(now.Size))
			w = io.MultiWriter(w, &whole)
		}
		now.ID, err = s.Format.copyBlob(w, content, now.Size)
		return err
	}}
	var made status
	err = s.upper.at(name, func(p place) (err error) {
		if err = p.create(copied); err == nil {
			made, err = p.status()
		}
		return err
	})
	if err == nil && keeps && !s.historyHas(name, now.entry) {
		_, err = s.store.put("blob", whole.Bytes())
	}
	// A write to the copy gives it a time later than now, however new the original is.
	if !time.Unix(0, made.Modified).Before(s.Since.Add(-clockTick)) {
		made.stamp = made.settled()
	}
	return record{Entry: now.entry, Ignored: listed.ignored, Stamps: [2]stamp{now.settled(), made.stamp}}, err
}

// clockTick is how far the times of files can lag behind the clock.
const clockTick = 20 * time.Millisecond

// historyHas reports whether a file is just as git has staged it, so that the store finds it among the linked objects.
func (s *session) historyHas(name string, e entry) bool {
	repository, inside, _ := s.source.repositoryOf(s.ctx, name)
	isEmpty := e.ID == s.Format.emptyID() // which git stages for a file that is yet to be added, and does not store
	return repository != nil && !repository.isOuter && repository.staged[inside].ID == e.ID && !isEmpty
}
