package draft

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// planIndex stages what the new commits change, as a checkout of them would. What the user has staged stays, if it can.
func (d *delivery) planIndex() error {
	before, err := d.host.files(d.ctx, d.onto)
	after, afterErr := d.host.files(d.ctx, d.newTip)
	if err = errors.Join(err, afterErr); err != nil {
		return err
	}
	d.Index = changes{}
	for name, step := range between(before, after) {
		staged := d.host.staged[name]
		if staged != step.Old && staged != step.New && staged.Kind == file && step.Old.Kind == file && step.New.Kind == file {
			merged, err := d.mergeStaged(step, staged)
			if err != nil {
				return err
			}
			step.New.ID = merged
		}
		if staged != step.New {
			d.Index[name] = change{staged, step.New}
		}
	}
	return nil
}

// mergeStaged returns the committed version after a conflict. The work tree has been merged by itself.
func (d *delivery) mergeStaged(step change, staged entry) (string, error) {
	id, err := d.q.mergeText(d.ctx, step.Old.ID, staged.ID, step.New.ID)
	if err != nil || id == "" {
		return step.New.ID, err
	}
	content, err := d.q.feed(d.ctx, "", "cat-file", "blob", id)
	if err == nil {
		_, err = d.host.feed(d.ctx, content, "hash-object", "-w", "--stdin", "--no-filters")
	}
	return id, err
}

// lockTimeout is how long an editor's git may hold the index.
const lockTimeout = 2 * time.Second

// setIndex stages the new side of each change.
func (s *session) setIndex(host *hostRepository, all changes) (err error) {
	if len(all) == 0 {
		return nil
	}
	var removals, additions strings.Builder
	for name, step := range all {
		if step.New.Kind == absent {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", host.format.zeroID(), name)
		} else {
			fmt.Fprintf(&additions, "%s %s\t%s\x00", step.New.gitMode(), step.New.ID, name)
		}
	}
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		_, err = host.feed(s.ctx, removals.String()+additions.String(), "update-index", "--add", "--replace", "-z", "--index-info")
		if err == nil || !strings.Contains(err.Error(), "index.lock") || time.Since(began) > lockTimeout {
			break
		}
	}
	// A refresh only saves the next git some reading, and would run filters.
	hasFilter := slices.ContainsFunc(host.settings, func(s setting) bool { return strings.HasPrefix(s.key, "filter.") })
	if err == nil && !hasFilter {
		_, _ = host.run(s.ctx, "update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh")
	}
	return err
}
