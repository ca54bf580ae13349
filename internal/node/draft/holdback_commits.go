package draft

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/gitsafe"
)

// dropRepositories keeps a commit from making or changing a folder that git takes for a repository.
// After a checkout, any git in that folder would run what its settings name.
func (t *transplant) dropRepositories(files map[string]entry, planned changes) {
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
				t.guard.held[join(t.top, name)] = api.HoldRepository
				setEntry(files, name, one.Old)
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
		reason, err := t.guard.reasonFor(join(t.top, name), step)
		if err != nil {
			return nil, err
		}
		if reason != "" {
			t.guard.held[join(t.top, name)] = reason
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

// checkSharedCommits refuses commits that are the user's or were fetched, if they change what is held back.
// To take that out would fork their history, or have a merge revert it.
func (t *transplant) checkSharedCommits() error {
	had := []string{t.base, t.onto, t.Before.Head}
	gained, err := t.q.commitsOf(t.ctx, t.tip, had...)
	if err != nil {
		return err
	}
	own, err := t.q.commitsOf(t.ctx, t.tip, slices.Concat(had, t.repo.tips(), t.fetchedTips())...)
	if err != nil {
		return err
	}
	slices.Sort(own)
	changed, err := t.q.changedBy(t.ctx, slices.DeleteFunc(gained, func(id string) bool {
		_, isOwn := slices.BinarySearch(own, id)
		return isOwn
	}), "combined")
	if err != nil || len(changed) == 0 {
		return err
	}
	differing, err := t.q.changesBetween(t.ctx, t.onto, t.tip)
	if err != nil {
		return err
	}
	for _, name := range sorted(differing) {
		if changed[name] && !t.guard.allows(join(t.top, name)) {
			return t.refuseShared(name)
		}
	}
	return nil
}

// checkNewTip makes sure that no shape of history has brought the user's branch what is held back.
func (t *transplant) checkNewTip() error {
	files, err := t.q.files(t.ctx, t.newTip)
	if err != nil {
		return err
	}
	steps, kept := between(t.ontoFiles, files), maps.Clone(files)
	t.dropRepositories(kept, steps)
	for _, name := range sorted(steps) {
		reason, err := t.guard.reasonFor(join(t.top, name), steps[name])
		if err != nil {
			return err
		}
		if reason != "" || kept[name] != files[name] {
			return t.refuseShared(name)
		}
	}
	return nil
}

func (t *transplant) refuseShared(name string) error {
	return refusal("the draft has commits of another branch or of a remote that change %s, which is held back; "+
		"read those and pull or merge them yourself first, or pass --branch", join(t.top, name))
}
