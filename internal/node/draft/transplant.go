package draft

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxCommits bounds the commits that one apply puts on a branch that has moved.
const maxCommits = 10_000

// A transplant puts a draft's commits on top of the host's, as a rebase does, and keeps their merges.
// A commit that needs no change keeps its id.
type transplant struct {
	*delivery
	// rewritten has the host's ids for the commits of inner repositories.
	rewritten map[string]string

	// newIDs has the id that each commit gets, and trees its tree before and after.
	newIDs map[string]string
	trees  map[string]move
	// bases has what each commit that goes on top of the host's has in common with those.
	bases map[string]map[string]entry
}

// newCommits returns those that the transplant is to go through, parents first.
//
// What the user has fetched is not the sandbox's work, and stays as it is. So does a branch of theirs that it has
// merged. The draft's own refs could say anything.
func (t *transplant) newCommits() ([]string, error) {
	had := []string{t.base, t.onto}
	if !t.isToCheckout() {
		had = t.repo.tips()
	} else if t.onto != "" {
		had = append(had, t.Before.Head)
	}
	ids, err := t.q.commitsOf(t.ctx, t.tip, slices.Concat(had, remoteTips(t.repo.refs))...)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	if len(ids) > maxCommits {
		return nil, refusal("the draft has more than %d new commits; apply its files alone, by naming them", maxCommits)
	}
	own, err := t.q.commitsOf(t.ctx, t.tip, slices.Concat(had, t.repo.tips())...)
	if err != nil || len(own) == len(ids) {
		return ids, err
	}
	line, err := t.q.run(t.ctx, "rev-list", "--first-parent", fmt.Sprint("--max-count=", len(ids)), t.tip)
	isTaken := pathSet{}
	for _, id := range append(own, strings.Fields(line)...) {
		isTaken[id] = true
	}
	return slices.DeleteFunc(ids, func(id string) bool { return !isTaken[id] }), err
}

// run sets the new tip, unless there are conflicts.
func (t *transplant) run() error {
	ids, err := t.newCommits()
	if err == nil && t.isToCheckout() {
		err = t.checkSharedCommits()
	}
	if err != nil {
		return err
	}
	if t.ontoFiles, err = t.q.files(t.ctx, t.onto); err != nil {
		return err
	}
	t.newIDs = map[string]string{t.base: t.onto}
	t.trees = map[string]move{}
	t.bases = map[string]map[string]entry{}
	for _, id := range ids {
		if t.newIDs[id], err = t.rewrite(id); err != nil || t.conflicts != nil {
			return err
		}
		t.After.Rewritten[id] = t.newIDs[id]
	}
	t.newTip = cmp.Or(t.newIDs[t.tip], t.tip)
	gained, err := t.q.commitsOf(t.ctx, t.newTip, t.onto)
	if t.commits = len(gained); err != nil || !t.isToCheckout() {
		return err
	}
	return t.checkNewTip()
}

// rewrite returns the new id of a commit, which is its new parent's if nothing is left of it.
func (t *transplant) rewrite(id string) (string, error) {
	c, err := t.q.readCommit(t.ctx, id)
	if err != nil {
		return "", err
	}
	next := c
	goesOnTop := t.goesOnTop(c)
	if next.parents, err = t.parentsFor(c, goesOnTop); err != nil {
		return "", err
	}
	files, err := t.q.files(t.ctx, id)
	if err != nil {
		return "", err
	}
	var result map[string]entry
	if goesOnTop {
		result, err = t.onTop(id, c, files)
	} else {
		result, err = t.inPlace(c, next, files)
	}
	if err != nil || t.conflicts != nil {
		return "", err
	}
	if !maps.Equal(result, files) {
		next.tree, err = t.q.putFiles(result)
	}
	if clash, ok := errors.AsType[clashError](err); ok {
		t.conflicts = append(t.conflicts, join(t.top, string(clash)))
		return "", nil
	} else if err != nil {
		return "", err
	}
	t.trees[id] = move{c.tree, next.tree}
	if next.tree == c.tree && slices.Equal(next.parents, c.parents) {
		return id, nil
	}
	if isEmptied, err := t.isEmptied(c, next); err != nil {
		return "", err
	} else if isEmptied {
		return next.parents[0], nil
	}
	return t.q.put("commit", next.bytes())
}

// goesOnTop is true for the commits that follow from the base, unless they are for a branch of their own.
func (t *transplant) goesOnTop(c commit) bool {
	follows := func(parent string) bool { return parent == t.base || t.bases[parent] != nil }
	return t.isToCheckout() && (len(c.parents) == 0 && t.base == "" || slices.ContainsFunc(c.parents, follows))
}

func (t *transplant) parentsFor(c commit, goesOnTop bool) (parents []string, err error) {
	if len(c.parents) == 0 && goesOnTop {
		return strings.Fields(t.onto), nil
	}
	for _, parent := range c.parents {
		next, isNew := t.newIDs[parent]
		switch {
		case isNew:
		case t.isToCheckout():
			next = cmp.Or(t.Before.Rewritten[parent], parent)
		default:
			next = parent
		}
		var isMerged bool
		if !isNew && goesOnTop && t.base != t.onto {
			if isMerged, err = t.q.isAncestor(t.ctx, next, t.onto); err != nil {
				return nil, err
			}
		}
		if !isMerged && !slices.Contains(parents, next) {
			parents = append(parents, next)
		}
	}
	return parents, nil
}

// isEmptied reports whether a commit did something, and the host has all of that already or holds it back.
func (t *transplant) isEmptied(c, next commit) (bool, error) {
	if len(c.parents) == 0 || len(next.parents) != 1 {
		return false, nil
	}
	parent, known := t.trees[c.parents[0]]
	if !known || len(c.parents) > 1 {
		before, err := t.q.readCommit(t.ctx, c.parents[0])
		after, afterErr := t.q.readCommit(t.ctx, next.parents[0])
		if err = errors.Join(err, afterErr); err != nil {
			return false, err
		}
		parent = move{before.tree, after.tree}
	}
	return (parent.Old != c.tree || len(c.parents) > 1) && parent.New == next.tree, nil
}

// onTop merges what the draft has done up to a commit into the host's files.
func (t *transplant) onTop(id string, c commit, files map[string]entry) (_ map[string]entry, err error) {
	if len(c.parents) == 1 {
		t.bases[id] = t.bases[c.parents[0]]
	}
	if t.bases[id] == nil {
		if t.bases[id], err = t.commonFiles(id); err != nil {
			return nil, err
		}
	}
	return t.filesFor(id, t.bases[id], t.ontoFiles, files)
}

// filesFor merges a commit's files into those of a commit or the index of the host.
func (t *transplant) filesFor(id string, base, ours, files map[string]entry) (map[string]entry, error) {
	incoming, err := t.allowed(between(base, files))
	if err != nil {
		return nil, err
	}
	result, conflicts, err := t.mergeCommitted(id, base, ours, incoming)
	if err != nil {
		return nil, err
	}
	for _, name := range conflicts {
		// The host has a later state of this file from the draft, which only the last commit must agree with.
		if id == t.tip || !slices.ContainsFunc(t.Before.Versions[name], t.cameAfter(id)) {
			t.conflicts = append(t.conflicts, join(t.top, name))
		}
	}
	t.dropRepositories(result, between(ours, result))
	return result, nil
}

func (t *transplant) cameAfter(commit string) func(version) bool {
	return func(v version) bool {
		isLater, _ := t.q.isAncestor(t.ctx, commit, v.After) // which fails if the draft has dropped that
		return isLater && v.After != commit
	}
}

// inPlace is for a commit that stays where it is, as on the side of a merge. It only loses what is held back.
func (t *transplant) inPlace(c, next commit, files map[string]entry) (map[string]entry, error) {
	before, err := t.mergedFiles(c.parents)
	ours := before
	if err == nil && !slices.Equal(c.parents, next.parents) {
		ours, err = t.mergedFiles(next.parents)
	}
	if err != nil {
		return nil, err
	}
	incoming, err := t.allowed(between(before, files))
	result := maps.Clone(ours)
	for name, step := range incoming {
		setEntry(result, name, step.New)
	}
	t.dropRepositories(result, between(ours, result))
	return result, err
}
