package draft

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
)

// overlap returns, for each place where another version has changed a file, whether a change has changed it too.
// A change that was made without that version, as after git stash, would seem to revert it.
func (s objectStore) overlap(ctx context.Context, step change, other entry) (covered []bool, err error) {
	if step.Old.Kind != file || step.New.Kind != file || other.Kind != file {
		return []bool{other == step.New || other.hasContent() && (step.Old.Kind == absent || step.New.Kind == absent)}, nil
	}
	others, err := s.hunks(ctx, step.Old.ID, other.ID)
	own, ownErr := s.hunks(ctx, step.Old.ID, step.New.ID)
	if err = errors.Join(err, ownErr); err != nil {
		return []bool{false}, unlessGitFailed(err)
	}
	for _, needed := range others {
		covered = append(covered, slices.ContainsFunc(own, func(h hunk) bool { return h.covers(needed) }))
	}
	return covered, nil
}

// A hunk replaces the lines from start, counted from 0, up to end, by some number of others.
type hunk struct{ start, end, added int }

func (h hunk) covers(other hunk) bool {
	isInsertion := other.start == other.end
	return h.start <= other.start && h.end >= other.end && (!isInsertion || h.added > h.end-h.start)
}

var hunkHeader = regexp.MustCompile(`(?m)^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@`)

func (s objectStore) hunks(ctx context.Context, from, to string) (all []hunk, err error) {
	patch, err := s.feed(ctx, "", "diff", "--unified=0", "--no-ext-diff", "--no-textconv", from, to)
	number := func(text string) int {
		n, _ := strconv.Atoi(cmp.Or(text, "1")) // it is digits
		return n
	}
	for _, header := range hunkHeader.FindAllStringSubmatch(patch, -1) {
		start, removed := number(header[1]), number(header[2])
		if removed > 0 {
			start-- // an insertion names the line before it
		}
		all = append(all, hunk{start, start + removed, number(header[3])})
	}
	return all, err
}
