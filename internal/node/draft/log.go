package draft

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// maxDescribedBranches bounds the other branches whose commits a diff lists.
const maxDescribedBranches = 20

// describeNews lists the new commits and refs, and adds the paths that the commits of the draft's branch change.
func (s *session) describeNews(out io.Writer, o DiffOptions, committed pathSet) error {
	all, err := s.readNews()
	if err != nil {
		return err
	}
	if len(o.Paths) > 0 && !o.Commits {
		out = io.Discard
	}
	for _, n := range slices.Backward(all) {
		if err := s.describeRepository(out, n, o, committed); unlessGitFailed(err) != nil {
			return err
		} else if err != nil {
			fmt.Fprintf(out, "Its commits cannot be read: %q\n", err)
		}
		fmt.Fprintln(out)
	}
	return nil
}

func (s *session) describeRepository(out io.Writer, n news, o DiffOptions, committed pathSet) error {
	known := s.Repositories[n.top]
	q, err := s.quarantine(n.checkout, known.Format)
	if err != nil {
		return err
	}
	where := ""
	if n.top != "." {
		where = fmt.Sprintf(" in %q", n.top)
	}
	log := commitLog{session: s, q: q, options: o, top: n.top}
	for _, id := range append(slices.Collect(maps.Values(known.Refs)), known.Head) {
		if id != "" {
			log.shown = append(log.shown, id)
		}
	}
	if n.tip != "" {
		fmt.Fprintf(out, "Commits on %s%s:\n", shortName(known.Branch), where)
		// Some of these may be on another branch of the host already, and are new to this one.
		own := log
		own.shown = strings.Fields(known.Head)
		if err := own.write(out, n.tip); err != nil {
			return err
		}
		if err := s.addCommitted(committed, q, n.top, known.Head, n.tip); err != nil {
			return err
		}
		log.shown = append(log.shown, n.tip)
	}
	if len(n.moved) > 0 {
		fmt.Fprintf(out, "Other refs%s, which an apply puts below refs/sublet:\n", where)
	}
	branchesLeft := maxDescribedBranches
	for _, name := range firstNamed(sorted(n.moved)) {
		fmt.Fprintf(out, "  %.7s %s\n", n.moved[name], name)
		if branchesLeft == 0 ||
			!strings.HasPrefix(name, "refs/heads/") && name != unnamedRef("detached", n.moved[name]) {
			continue
		}
		branchesLeft--
		if err := log.write(out, n.moved[name]); err != nil {
			return err
		}
		log.shown = append(log.shown, n.moved[name])
	}
	return nil
}

// A commitLog lists the commits of a quarantine, each with its files: they need not be those of the draft's patch.
type commitLog struct {
	*session
	q       objectStore
	options DiffOptions
	top     string
	// shown are the commits that need no listing, with all before them.
	shown []string
}

// write indents each line of a list, so that git apply takes none for a part of the patch that follows.
func (l commitLog) write(out io.Writer, tip string) error {
	args := []string{"log", "--reverse", fmt.Sprint("--max-count=", api.MaxNamed), "--no-ext-diff", "--no-textconv",
		"--ignore-missing", "--stdin"}
	switch {
	case !l.options.Commits:
		args = append(args, "--format=%h %s (%an)", "--name-status")
	case l.options.Stat:
		args = append(args, "--stat=120")
	default:
		args = append(args, "--patch", "--cc")
	}
	args = append(args, "--")
	for _, name := range l.options.Paths {
		if within(name, l.top) && name != l.top {
			args = append(args, ":(literal)"+relativeTo(l.top, name))
		}
	}
	revisions := tip + "\n"
	for _, id := range l.shown {
		revisions += "^" + id + "\n"
	}
	listed, err := l.q.feed(l.ctx, revisions, args...)
	if err != nil || l.options.Commits {
		fmt.Fprint(out, listed)
		return err
	}
	for line := range strings.Lines(listed) {
		// A line of a file starts with its status, in capitals, and one of a commit with its id.
		if line[0] >= 'A' && line[0] <= 'Z' {
			fmt.Fprint(out, "        ", strings.ReplaceAll(line, "\t", " "))
		} else if line != "\n" {
			fmt.Fprint(out, "    ", line)
		}
	}
	return nil
}
