package draft

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A sandbox's commits build on its files, which had the user's uncommitted work in them. Against the parent commit
// alone, that work would conflict with itself once the user has committed or staged it, or has gone on with it.

// maxVersions bounds the versions that are remembered of one file.
const maxVersions = 64

// A version is one that the base has had of a file. The draft was at the commit After when it came in,
// so only later commits can build on it. The first version has none.
type version struct {
	Entry entry
	After string
}

// remember notes the next version of a path in the base, before that moves on.
func (s *session) remember(name string, next entry) {
	for top := range upwardsToTop(path.Dir(name)) {
		r, found := s.Repositories[top]
		if !found {
			continue
		}
		inside := relativeTo(top, name)
		r.Versions = orEmpty(r.Versions)
		versions := r.Versions[inside]
		if versions == nil {
			versions = []version{{Entry: s.Base[name].Entry}}
		}
		if len(versions) == maxVersions {
			versions = slices.Concat(versions[:1], versions[2:])
		}
		r.Versions[inside] = append(slices.Clip(versions), version{next, s.draftTip(top)})
		s.Repositories[top] = r
		return
	}
}

// draftTip returns the last commit of a repository's branch in the draft. Where that is in doubt, no commit comes after it.
func (s *session) draftTip(top string) string {
	if s.tips == nil {
		s.tips = map[string]string{}
	}
	if tip, found := s.tips[top]; found {
		return tip
	}
	known := s.Repositories[top]
	s.tips[top] = known.Format.zeroID()
	if gitDir, err := s.gitDirOf(top); err == nil && gitDir != "" {
		if c, err := s.readCheckout(gitDir, known.Format); err == nil {
			s.tips[top] = c.tipOf(known.Branch)
		}
	}
	return s.tips[top]
}

func (r repository) clone() repository {
	r.Refs = orEmpty(maps.Clone(r.Refs))
	r.Versions = maps.Clone(r.Versions)
	r.Rewritten = orEmpty(maps.Clone(r.Rewritten))
	return r
}

// mergeCommitted merges what the draft has committed, up to a commit, into a commit or the index of the host.
// A path that conflicts is merged again, from the version of the user's that the draft has built on.
func (d *delivery) mergeCommitted(commit string, base, ours map[string]entry, incoming changes) (*merge, error) {
	m := &merge{
		ctx: d.ctx, store: d.q, ours: committed(ours), theirs: committed(nil),
		ourChanges: between(base, ours), theirChanges: incoming, renameable: maps.Clone(incoming),
		allows: func(name string) bool { return d.allows(join(d.top, name)) },
	}
	if err := m.run(); err != nil || m.conflicts == nil {
		return m, err
	}
	for _, name := range m.conflicts {
		step, found := incoming[name]
		if !found || step.New.Kind == submodule {
			continue
		}
		builtOn, err := d.findBuiltOn(commit, name, step, ours[name])
		if err != nil {
			return nil, err
		}
		incoming[name] = change{builtOn, step.New}
	}
	return m, m.run()
}

// findBuiltOn returns the version that a committed change builds on, which is its parent's unless another fits.
func (d *delivery) findBuiltOn(commit, name string, step change, ours entry) (entry, error) {
	if ours.ID == d.q.format.emptyID() && step.Old.Kind == absent {
		return ours, nil // as git add --intent-to-add leaves it
	}
	versions, err := d.usersVersions(name)
	if err != nil {
		return step.Old, err
	}
	lastWith := func(e entry) int {
		for i, v := range slices.Backward(versions) {
			if v.Entry == e && e.hasContent() {
				return i
			}
		}
		return -1
	}
	// The sandbox has committed one of the user's versions as it was, and the later of the two stands.
	if theirsAt, oursAt := lastWith(step.New), lastWith(ours); oursAt >= 0 && oursAt < theirsAt {
		return ours, nil
	} else if theirsAt >= 0 {
		return step.New, nil
	}
	if at := lastWith(ours); at >= 0 {
		versions = append(slices.Clip(versions), versions[at])
	}
	if given := d.Before.Staged[name]; given == ours {
		versions = append(slices.Clip(versions), version{Entry: given})
	}
	for _, v := range slices.Backward(versions) {
		if !v.Entry.hasContent() || v.After == commit {
			continue
		}
		if cameFirst, _ := d.q.isAncestor(d.ctx, v.After, commit); !cameFirst {
			continue
		}
		if fits, err := d.q.buildsOn(d.ctx, step, v.Entry); fits || err != nil {
			return v.Entry, err
		}
	}
	return step.Old, nil
}

// usersVersions returns those that the base has had of a file since the draft's last commit in common with the host,
// as git would commit them. One that cannot be had has the zero entry.
func (d *delivery) usersVersions(name string) ([]version, error) {
	if known, found := d.versions[name]; found {
		return known, nil
	}
	versions := slices.Clone(d.Before.Versions[name])
	if versions == nil {
		versions = []version{{Entry: d.Base[join(d.top, name)].Entry}}
	}
	for i, raw := range versions {
		versions[i].Entry = entry{}
		content, err := d.store.feed(d.ctx, "", "cat-file", "blob", raw.Entry.ID)
		if !raw.Entry.hasContent() || err != nil {
			continue
		}
		if versions[i].Entry, err = d.stage(name, raw.Entry, []byte(content)); unlessGitFailed(err) != nil {
			return nil, err
		}
	}
	d.versions[name] = versions
	return versions, nil
}

// buildsOn reports whether a change has changed a file wherever another version of it has.
// If not, it was made without that version, as after git stash, and from there it would seem to revert it.
func (s objectStore) buildsOn(ctx context.Context, step change, other entry) (bool, error) {
	if step.Old.Kind != file || step.New.Kind != file || other.Kind != file {
		return step.Old.Kind == absent || step.New.Kind == absent, nil
	}
	others, err := s.hunks(ctx, step.Old.ID, other.ID)
	own, ownErr := s.hunks(ctx, step.Old.ID, step.New.ID)
	if err = errors.Join(err, ownErr); err != nil {
		return false, unlessGitFailed(err)
	}
	for _, needed := range others {
		covers := func(h hunk) bool {
			isInsertion := needed.start == needed.end
			return h.start <= needed.start && h.end >= needed.end && (!isInsertion || h.added > h.end-h.start)
		}
		if !slices.ContainsFunc(own, covers) {
			return false, nil
		}
	}
	return true, nil
}

// A hunk replaces the lines from start, counted from 0, up to end, by some number of others.
type hunk struct{ start, end, added int }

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

// stage stores a file as the user's git add would, through their filters.
func (d *delivery) stage(name string, raw entry, content []byte) (e entry, err error) {
	if raw.Kind == file {
		var id strings.Builder
		err := d.repo.stream(d.ctx, bytes.NewReader(content), &id, "hash-object", "-w", "--stdin", "--path", name)
		if err != nil {
			return e, err
		}
		filtered, err := d.repo.feed(d.ctx, "", "cat-file", "blob", strings.TrimSpace(id.String()))
		if err != nil {
			return e, err
		}
		content = []byte(filtered)
	}
	id, err := d.q.put("blob", content)
	return entryOf(raw.gitMode(), id), err
}
