package draft

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// DiffOptions choose what a diff shows.
type DiffOptions struct {
	// Paths, if there are any, are all that it shows. A path that is named counts even if git ignores it.
	Paths []string
	Stat  bool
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
		shown, err = s.prepareDiff(o.Paths, &log)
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

func (s *session) prepareDiff(paths []string, log io.Writer) (changes, error) {
	which := selection{also: pathSet{}}
	if err := s.describeNews(log, which.also, len(paths) == 0); err != nil {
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

// describeNews lists the new commits and refs, and adds the paths that the commits change.
// Each line is indented or starts with a fixed word, so that git apply takes none for a part of the patch.
func (s *session) describeNews(out io.Writer, committed pathSet, describes bool) error {
	all, err := s.readNews()
	if err != nil {
		return err
	}
	if !describes {
		out = io.Discard
	}
	for _, n := range slices.Backward(all) {
		where := ""
		if n.top != "." {
			where = fmt.Sprintf(" in %q", n.top)
		}
		if n.tip != "" {
			fmt.Fprintf(out, "Commits on %s%s:\n", shortName(s.Repositories[n.top].Branch), where)
			if err := s.describeCommits(out, n, committed); unlessGitFailed(err) != nil {
				return err
			} else if err != nil {
				fmt.Fprintf(out, "    they cannot be read: %q\n", err)
			}
		}
		if len(n.moved) > 0 {
			fmt.Fprintf(out, "Other refs%s:\n", where)
		}
		for _, name := range firstNamed(sorted(n.moved)) {
			fmt.Fprintf(out, "    %.7s %s\n", n.moved[name], name)
		}
		fmt.Fprintln(out)
	}
	return nil
}

func (s *session) describeCommits(out io.Writer, n news, committed pathSet) error {
	known := s.Repositories[n.top]
	q, err := s.quarantine(n.checkout, known.Format)
	if err != nil {
		return err
	}
	args := []string{"rev-list", "--reverse", fmt.Sprint("--max-count=", api.MaxNamed), "--format=    %h %s (%an)", n.tip}
	if known.Head != "" {
		args = append(args, "^"+known.Head)
	}
	listed, err := q.feed(s.ctx, "", args...)
	if err != nil {
		return err
	}
	for line := range strings.Lines(listed) {
		if strings.HasPrefix(line, " ") {
			fmt.Fprint(out, line)
		}
	}
	return s.addCommitted(committed, q, n.top, known.Head, n.tip)
}
