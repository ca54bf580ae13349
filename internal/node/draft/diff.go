package draft

import (
	"context"
	"io"
	"strings"
)

// DiffOptions choose what a diff shows.
type DiffOptions struct {
	// Paths, if there are any, are all that it shows. A path that is named counts even if git ignores it.
	Paths []string
	// Commits shows the patch of each new commit, and not that of the files.
	Stat, Commits bool
	// Binary is asked, once the files have been read, whether the patch is to have the content of binary ones.
	Binary func() bool
}

// Diff writes the draft's new commits, and then a patch from its base to its files.
// It writes with no lock held, so a slow reader holds up nobody.
func (d *Draft) Diff(ctx context.Context, o DiffOptions, out io.Writer) error {
	var log strings.Builder
	var shown changes
	var store objectStore
	err := d.use(ctx, func(s *session) (err error) {
		log.Reset()
		store = s.store
		shown, err = s.prepareDiff(o, &log)
		return err
	})
	if err != nil {
		return err
	}
	if _, err := io.WriteString(out, log.String()); err != nil {
		return err
	}
	flags := []string{"--patch"}
	if o.Stat {
		flags = []string{"--stat=120", "--summary"}
	} else if o.Binary() {
		flags = append(flags, "--binary")
	}
	return explain(store.compare(ctx, shown, out, flags...))
}

func (s *session) prepareDiff(o DiffOptions, log io.Writer) (changes, error) {
	paths := o.Paths
	which := selection{also: pathSet{}}
	if err := s.describeNews(log, o, which.also); err != nil || o.Commits {
		return nil, err
	}
	// An apply takes these when they are named, so they must be there to be read.
	which.counts = func(name string) bool { return isSaved(name) || isEditorSetting(name) }
	if len(paths) > 0 {
		which.withIgnored = true
	}
	draft, err := s.viewDraft(which)
	if err != nil {
		return nil, err
	}
	shown, err := draft.choose(paths, false)
	if err != nil {
		return nil, err
	}
	if err := draft.keepAll(sorted(shown)); err != nil {
		return nil, err
	}
	return shown, s.keepIgnoredOriginals(shown)
}

// keepIgnoredOriginals stores the base of ignored files from the folder, if that still has it.
func (s *session) keepIgnoredOriginals(shown changes) error {
	for name, step := range shown {
		if !step.Old.hasContent() || !s.Base[name].Ignored || s.openHost() != nil {
			continue
		}
		host := s.emptyView(s.host)
		if now, err := host.current(name); err == nil && now.ID == step.Old.ID {
			if err := host.keep(name); err != nil {
				return err
			}
		}
	}
	return nil
}
