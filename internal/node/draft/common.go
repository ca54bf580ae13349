package draft

import (
	"errors"
	"strings"
)

// Both sides may have merged or pulled the same commits. Those are then common ground, and neither side's change.

// mergeBases returns the last commits that one of the draft's has in common with the host's branch.
func (d *delivery) mergeBases(commit string) ([]string, error) {
	if d.onto == "" {
		return nil, nil
	}
	args := append([]string{"merge-base", "--all", commit, d.onto}, strings.Fields(d.Before.Head)...)
	listed, err := d.q.ask(d.ctx, args...)
	return strings.Fields(listed), err
}

// commonFiles returns the files of a commit's merge bases. Where there are several, they are merged, as git does.
func (d *delivery) commonFiles(commit string) (map[string]entry, error) {
	bases, err := d.mergeBases(commit)
	if err != nil {
		return nil, err
	}
	return d.mergedFiles(bases)
}

// mergedFiles merges the files of some commits. The first one stands wherever they conflict.
func (d *delivery) mergedFiles(commits []string) (map[string]entry, error) {
	if len(commits) == 0 {
		return map[string]entry{}, nil
	}
	files, err := d.q.files(d.ctx, commits[0])
	if err != nil {
		return nil, err
	}
	for _, other := range commits[1:] {
		fork, err := d.q.ask(d.ctx, "merge-base", commits[0], other)
		if err != nil {
			return nil, err
		}
		steps, err := d.q.changesBetween(d.ctx, fork, other)
		if err != nil {
			return nil, err
		}
		for name, step := range steps {
			merged, err := d.q.mergeOurs(d.ctx, step.Old, files[name], step.New)
			if err != nil {
				return nil, err
			}
			setEntry(files, name, merged)
		}
	}
	return files, nil
}

// rebaseFiles has the merge of the files start from a base that has the common commits' changes.
func (d *delivery) rebaseFiles(incoming changes) error {
	for name, step := range d.common {
		path := join(d.top, name)
		hosts, err := d.hostView.current(path)
		drafts, draftErr := d.draft.current(path)
		if err = errors.Join(err, draftErr); err != nil {
			return err
		}
		isFile := func(e entry) bool { return e.Kind == absent || e.hasContent() }
		if hosts == drafts || !isFile(hosts) || !isFile(drafts) || !isFile(step.Old) || !isFile(step.New) ||
			max(d.hostView.files[path].Size, d.draft.files[path].Size) > maxStoredBytes {
			continue
		}
		base, err := d.withCommonChange(name, step)
		if unlessGitFailed(err) != nil {
			return err
		} else if err != nil {
			continue // its filter has failed, and the old base gives at worst a conflict
		}
		// A commit has no permissions but one.
		for _, side := range []entry{hosts, drafts} {
			if base.Kind == file && side.gitMode() == base.gitMode() && side.Kind == file {
				base.Perm = side.Perm
			}
		}
		incoming[path] = change{base, drafts}
		if d.hostView.changes[path] = (change{base, hosts}); base == hosts {
			delete(d.hostView.changes, path)
		}
	}
	return nil
}

func (d *delivery) withCommonChange(name string, step change) (entry, error) {
	before, err := d.asCheckedOut(name, step.Old)
	after, afterErr := d.asCheckedOut(name, step.New)
	if err = errors.Join(err, afterErr); err != nil {
		return entry{}, err
	}
	return d.store.mergeOurs(d.ctx, before, d.Base[join(d.top, name)].Entry.inGitsTerms(), after)
}
