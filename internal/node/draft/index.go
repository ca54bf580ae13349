package draft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// planIndex stages what the new commits change, as a checkout of them would, merged with what the user has staged.
func (d *delivery) planIndex() error {
	before, err := d.repo.files(d.ctx, d.onto)
	after, afterErr := d.repo.files(d.ctx, d.newTip)
	if err = errors.Join(err, afterErr); err != nil {
		return err
	}
	m, err := d.mergeCommitted(d.tip, before, d.repo.staged, between(before, after))
	if err != nil {
		return err
	}
	d.addConflicts(m)
	d.Index = m.writes.changes()
	for _, planned := range m.writes {
		if planned.from != "" || planned.New.Kind != file {
			continue
		}
		content, err := d.q.feed(d.ctx, "", "cat-file", "blob", planned.New.ID)
		if err == nil {
			_, err = d.repo.feed(d.ctx, content, "hash-object", "-w", "--stdin", "--no-filters")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lockTimeout is how long an editor's git may hold the index.
const lockTimeout = 2 * time.Second

// setIndex stages the new side of each change.
func (r *hostRepository) setIndex(ctx context.Context, all changes) (err error) {
	if len(all) == 0 {
		return nil
	}
	sparse, err := r.leftOutOfWorkTree(ctx, all)
	if err != nil {
		return err
	}
	var removals, additions strings.Builder
	for name, step := range all {
		if step.New.Kind == absent {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", r.format.zeroID(), name)
		} else {
			fmt.Fprintf(&additions, "%s %s\t%s\x00", step.New.gitMode(), step.New.ID, name)
		}
	}
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		_, err = r.feed(ctx, removals.String()+additions.String(), "update-index", "--add", "--replace", "-z",
			"--index-info")
		if err == nil || !strings.Contains(err.Error(), "index.lock") || time.Since(began) > lockTimeout {
			break
		}
	}
	if err == nil && sparse != "" {
		_, err = r.feed(ctx, sparse, "update-index", "--skip-worktree", "-z", "--stdin")
	}
	// A refresh only saves the next git some reading, and would run filters.
	hasFilter := slices.ContainsFunc(r.settings, func(s setting) bool { return strings.HasPrefix(s.key, "filter.") })
	if err == nil && !hasFilter {
		_, _ = r.run(ctx, "update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh")
	}
	return err
}

// leftOutOfWorkTree lists, each with a NUL, the paths that must have git's skip-worktree bit, which staging clears.
func (r *hostRepository) leftOutOfWorkTree(ctx context.Context, all changes) (string, error) {
	tagged, err := r.feed(ctx, "", "ls-files", "-t", "-z")
	skipped := pathSet{}
	for _, line := range fields(tagged) {
		if name, found := strings.CutPrefix(line, "S "); found {
			skipped[name] = true
		}
	}
	var list strings.Builder
	for name, step := range all {
		isOutsideCone := step.Old.Kind == absent && r.settings.isOn("core.sparsecheckout") && !exists(r.folder+"/"+name)
		if step.New.Kind != absent && (skipped[name] || isOutsideCone) {
			list.WriteString(name + "\x00")
		}
	}
	return list.String(), err
}
