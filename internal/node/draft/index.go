package draft

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// planIndex stages what the new commits change, as a checkout of them would, merged with what the user has staged.
func (t *transplant) planIndex() error {
	after, err := t.repo.files(t.ctx, t.newTip)
	if err != nil {
		return err
	}
	staged := t.repo.staged
	if maps.Equal(staged, t.ontoFiles) {
		t.Index = between(staged, after)
		return nil
	}
	base, err := t.commonFiles(t.tip)
	if err != nil {
		return err
	}
	tip, err := t.q.files(t.ctx, t.tip)
	if err != nil {
		return err
	}
	merged, err := t.filesFor(t.tip, base, staged, tip)
	if err != nil {
		return err
	}
	for name, step := range between(t.ontoFiles, after) {
		if merged[name] == step.Old && staged[name] == step.Old {
			setEntry(merged, name, step.New)
		}
	}
	// What the user had staged, and the sandbox has renamed or removed, is in none of its commits.
	for name, given := range t.Before.Staged {
		if _, isChanged := t.taken[join(t.top, name)]; !isChanged || staged[name] != given || merged[name] != given {
			continue
		}
		if now, found, err := t.draftsFile(name, base[name]); err != nil {
			return err
		} else if found && now == base[name] {
			setEntry(merged, name, after[name])
		}
	}
	t.Index = between(staged, merged)
	return t.sendStaged(after)
}

// sendStaged gives the host the files of the new index that are in no commit.
func (t *transplant) sendStaged(committed map[string]entry) error {
	for name, step := range t.Index {
		if !step.New.hasContent() || step.New.ID == committed[name].ID {
			continue
		}
		content, err := t.q.feed(t.ctx, "", "cat-file", "blob", step.New.ID)
		if err == nil {
			_, err = t.repo.feed(t.ctx, content, "hash-object", "-w", "--stdin", "--no-filters")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stageAll stages the new side of each change.
func (g git) stageAll(ctx context.Context, all changes, f format) error {
	var removals, additions strings.Builder
	for name, step := range all {
		if step.New.Kind == absent {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", f.zeroID(), name)
		} else {
			fmt.Fprintf(&additions, "%s %s\t%s\x00", step.New.gitMode(), step.New.ID, name)
		}
	}
	_, err := g.feed(ctx, removals.String()+additions.String(), "update-index", "--add", "--replace", "-z",
		"--index-info")
	return err
}

// lockTimeout is how long an editor's git may hold the index.
const lockTimeout = 2 * time.Second

// setIndex is stageAll for a repository that the user works in.
func (r *hostRepository) setIndex(ctx context.Context, all changes) (err error) {
	if len(all) == 0 {
		return nil
	}
	sparse, err := r.leftOutOfWorkTree(ctx, all)
	if err != nil {
		return err
	}
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		err = r.stageAll(ctx, all, r.format)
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

// skipped returns the paths whose files git does not look at, and for each whether it has the skip-worktree bit.
func (r *hostRepository) skipped(ctx context.Context) (map[string]bool, error) {
	tagged, err := r.feed(ctx, "", "ls-files", "-v", "-z")
	skipped := map[string]bool{}
	for _, line := range fields(tagged) {
		// A small letter marks a file that is assumed to be unchanged.
		if tag, name, _ := strings.Cut(line, " "); tag == "S" || tag == strings.ToLower(tag) {
			skipped[name] = strings.EqualFold(tag, "S")
		}
	}
	return skipped, err
}

// leftOutOfWorkTree lists, each with a NUL, the paths that must have git's skip-worktree bit, which staging clears.
func (r *hostRepository) leftOutOfWorkTree(ctx context.Context, all changes) (string, error) {
	skipped, err := r.skipped(ctx)
	var list strings.Builder
	for name, step := range all {
		isOutsideCone := step.Old.Kind == absent && r.settings.isOn("core.sparsecheckout") && !exists(r.folder+"/"+name)
		if step.New.Kind != absent && (skipped[name] || isOutsideCone) {
			list.WriteString(name + "\x00")
		}
	}
	return list.String(), err
}
