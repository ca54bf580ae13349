package draft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/gitsafe"
)

// A commit is one of git's, taken apart far enough to give it another tree and other parents.
type commit struct {
	tree    string
	parents []string
	// headers are the others, without any signature. Each ends with a line break.
	headers []string
	message string
}

func (g git) readCommit(ctx context.Context, id string) (c commit, err error) {
	text, err := g.feed(ctx, "", "cat-file", "commit", id)
	head, message, _ := strings.Cut(text, "\n\n")
	c.message = message
	for line := range strings.Lines(head + "\n") {
		switch key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); key {
		case "tree":
			c.tree = value
		case "parent":
			c.parents = append(c.parents, value)
		case "author", "committer", "encoding":
			c.headers = append(c.headers, line)
		}
	}
	return c, err
}

func (c commit) bytes() []byte {
	text := fmt.Appendf(nil, "tree %s\n", c.tree)
	for _, parent := range c.parents {
		text = fmt.Appendf(text, "parent %s\n", parent)
	}
	return fmt.Appendf(text, "%s\n%s", strings.Join(c.headers, ""), c.message)
}

// descendants returns the commits after base up to tip, parents first. It leaves out those that others lead to.
func (g git) descendants(ctx context.Context, base, tip string, others ...string) ([]string, error) {
	revisions := tip + "\n"
	for _, id := range others {
		revisions += "^" + id + "\n"
	}
	args := []string{"rev-list", "--reverse", "--topo-order", "--stdin"}
	if base != "" {
		revisions += "^" + base + "\n"
		args = append(args, "--ancestry-path")
	}
	listed, err := g.feed(ctx, revisions, args...)
	return strings.Fields(listed), err
}

// maxCommits bounds the commits that one apply puts on a branch that has moved.
const maxCommits = 10_000

// A transplant puts a draft's commits on top of the host's, as a rebase does, and keeps their merges.
// A commit that needs no change keeps its id.
type transplant struct {
	*delivery
	// rewritten has the host's ids for the commits of inner repositories.
	rewritten map[string]string

	baseFiles, ontoFiles map[string]entry
}

// A committed is the files of a commit, as a side of a merge.
type committed map[string]entry

func (c committed) current(name string) (entry, error) { return c[name], nil }
func (c committed) keep(string) error                  { return nil }

// run returns the new tip, and how many commits the host gains.
func (t *transplant) run(ids []string, tip string) (newTip string, count int, err error) {
	if len(ids) > maxCommits {
		return "", 0, refusal("the draft has more than %d new commits; apply its files alone, by naming them",
			maxCommits)
	}
	if t.baseFiles, err = t.q.files(t.ctx, t.base); err != nil {
		return "", 0, err
	}
	if t.ontoFiles, err = t.q.files(t.ctx, t.onto); err != nil {
		return "", 0, err
	}
	newIDs := map[string]string{t.base: t.onto}
	trees := map[string]move{} // of each commit
	for _, id := range ids {
		c, err := t.q.readCommit(t.ctx, id)
		if err != nil {
			return "", 0, err
		}
		next := c
		if next.tree, err = t.treeFor(id, c.tree); err != nil || t.conflicts != nil {
			return "", 0, err
		}
		next.parents = t.parentsFor(c, newIDs)
		trees[id] = move{c.tree, next.tree}
		isEmptied, err := t.isEmptied(c, next, trees)
		switch {
		case err != nil:
			return "", 0, err
		case isEmptied:
			newIDs[id] = next.parents[0]
			continue
		case next.tree == c.tree && slices.Equal(next.parents, c.parents):
			newIDs[id] = id
		default:
			if newIDs[id], err = t.q.put("commit", next.bytes()); err != nil {
				return "", 0, err
			}
		}
		count++
	}
	for _, id := range ids {
		t.After.Rewritten[id] = newIDs[id]
	}
	if newTip, found := newIDs[tip]; found {
		return newTip, count, nil
	}
	return tip, count, nil
}

func (t *transplant) parentsFor(c commit, newIDs map[string]string) (parents []string) {
	if len(c.parents) == 0 && t.base == "" && t.onto != "" {
		return []string{t.onto}
	}
	for _, parent := range c.parents {
		if next, found := newIDs[parent]; found {
			parent = next
		}
		if !slices.Contains(parents, parent) {
			parents = append(parents, parent)
		}
	}
	return parents
}

// isEmptied reports whether a commit did something, and the host has all of that already or holds it back.
func (t *transplant) isEmptied(c, next commit, trees map[string]move) (bool, error) {
	if len(c.parents) != 1 || len(next.parents) != 1 || next.tree == c.tree && next.parents[0] == c.parents[0] {
		return false, nil
	}
	parent, known := trees[c.parents[0]]
	if !known {
		before, err := t.q.readCommit(t.ctx, c.parents[0])
		after, afterErr := t.q.readCommit(t.ctx, next.parents[0])
		if err = errors.Join(err, afterErr); err != nil {
			return false, err
		}
		parent = move{before.tree, after.tree}
	}
	return parent.Old != c.tree && parent.New == next.tree, nil
}

// treeFor merges what the draft has done up to a commit into the host's files.
func (t *transplant) treeFor(id, tree string) (string, error) {
	files, err := t.q.files(t.ctx, id)
	if err != nil {
		return "", err
	}
	incoming, err := t.allowed(between(t.baseFiles, files))
	if err != nil {
		return "", err
	}
	m, err := t.mergeCommitted(id, t.baseFiles, t.ontoFiles, incoming)
	if err != nil {
		return "", err
	}
	t.addConflicts(m)
	result := maps.Clone(t.ontoFiles)
	for name, planned := range m.writes {
		if result[name] = planned.New; planned.New.Kind == absent {
			delete(result, name)
		}
	}
	t.dropRepositories(result, m.writes)
	if maps.Equal(result, files) {
		return tree, nil
	}
	tree, err = t.q.putFiles(result)
	if clash, ok := errors.AsType[clashError](err); ok {
		t.conflicts = append(t.conflicts, join(t.top, string(clash)))
		return "", nil
	}
	return tree, err
}

// dropRepositories keeps a commit from making or changing a folder that git takes for a repository.
// After a checkout, any git in that folder would run what its settings name.
func (t *transplant) dropRepositories(files map[string]entry, planned writes) {
	markersIn := func(all map[string]entry) pathSet {
		found := pathSet{}
		for name := range all {
			for above := range upwards(name) {
				if base := gitsafe.Fold(path.Base(above)); slices.Contains(markers, base) {
					found[join(path.Dir(above), base)] = true
				}
			}
		}
		return found
	}
	present := markersIn(files)
	for name, one := range planned {
		for folder := path.Dir(name); one.New.Kind != absent; folder = path.Dir(folder) {
			isRepository := gitsafe.LooksLikeRepository(func(part string) bool {
				return present[join(folder, gitsafe.Fold(part))]
			})
			first, _, _ := strings.Cut(relativeTo(folder, name), "/")
			if isRepository && (folder != "." || slices.Contains(markers, gitsafe.Fold(first))) {
				t.held[join(t.top, name)] = api.HoldRepository
				if files[name] = one.Old; one.Old.Kind == absent {
					delete(files, name)
				}
			}
			if folder == "." {
				break
			}
		}
	}
}

// allowed takes out of a commit what is held back, which a later checkout would otherwise put in place.
func (t *transplant) allowed(all changes) (changes, error) {
	for name, step := range all {
		reason, err := t.reasonFor(join(t.top, name), step)
		if err != nil {
			return nil, err
		}
		if reason != "" {
			t.held[join(t.top, name)] = reason
			delete(all, name)
			continue
		}
		for _, e := range []*entry{&step.Old, &step.New} {
			if e.Kind == submodule {
				e.ID = cmp.Or(t.rewritten[e.ID], e.ID)
			}
		}
		all[name] = step
	}
	return all, nil
}
