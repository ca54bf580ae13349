package draft

import (
	"cmp"
	"maps"
	"slices"
)

// A sandbox's commits build on its files, which had the user's work in them. Merged from the parent commit alone, that
// work would conflict with itself once the user has gone on with it, and would come back after the user has dropped it.
// So such a path is merged from the version that the commit builds on, and only the sandbox's own change counts.
// What the user still has of that version is added first, since the commit is meant to have it.

// mergeCommitted merges what the draft has committed, up to a commit, into a commit or the index of the host.
func (d *delivery) mergeCommitted(
	commit string, base, ours map[string]entry, incoming changes,
) (merged map[string]entry, conflicts []string, err error) {
	merged, conflicts, err = d.mergeFrom(base, ours, incoming, nil)
	if err != nil {
		return nil, nil, err
	}
	starts := map[string]start{}
	for name, step := range incoming {
		// The user has deleted or renamed it, and the merge has coped with that.
		if ours[name].Kind == absent && step.Old.Kind != absent && !slices.Contains(conflicts, name) {
			continue
		}
		from, err := d.startFor(commit, name, step, ours[name])
		if err != nil {
			return nil, nil, err
		}
		if from != (start{step.Old, ours[name]}) {
			starts[name] = from
		}
	}
	// A path that conflicts this way goes back to the plain one, which may not.
	for len(starts) > 0 {
		files, conflicts, err := d.mergeFrom(base, ours, incoming, starts)
		count := len(starts)
		for _, name := range conflicts {
			delete(starts, name)
		}
		if err != nil || len(starts) == count {
			return files, conflicts, err
		}
	}
	return merged, conflicts, nil
}

// A start is what one path is merged from: the base, and the host's side.
type start struct{ base, ours entry }

func (d *delivery) mergeFrom(
	base, ours map[string]entry, incoming changes, starts map[string]start,
) (merged map[string]entry, conflicts []string, err error) {
	base, merged, incoming = maps.Clone(base), maps.Clone(ours), maps.Clone(incoming)
	for name, from := range starts {
		setEntry(base, name, from.base)
		setEntry(merged, name, from.ours)
		incoming[name] = change{from.base, incoming[name].New}
	}
	m := &merge{
		ctx: d.ctx, store: d.q, ours: committed(merged), theirs: committed(nil),
		ourChanges: between(base, merged), theirChanges: incoming, renameable: incoming,
		allows: func(name string) bool { return d.guard.allows(join(d.top, name)) },
	}
	if err := m.run(); err != nil {
		return nil, nil, err
	}
	for name, planned := range m.writes {
		setEntry(merged, name, planned.New)
	}
	return merged, m.conflicts, nil
}

func setEntry(files map[string]entry, name string, e entry) {
	if files[name] = e; e.Kind == absent {
		delete(files, name)
	}
}

// A committed is the files of a commit, as a side of a merge.
type committed map[string]entry

func (c committed) current(name string) (entry, error) { return c[name], nil }
func (c committed) keep(string) error                  { return nil }

// A startKey says all that a start depends on. Of the commits that share one, the first has made the change.
type startKey struct {
	name string
	step change
	ours entry
}

func (d *delivery) startFor(commit, name string, step change, ours entry) (start, error) {
	plain := start{step.Old, ours}
	_, isEdited := d.hostView.changes[join(d.top, name)]
	isUntouched := ours == step.Old && !isEdited && d.Before.Versions[name] == nil
	if isUntouched || step.Old.Kind == submodule || step.New.Kind == submodule {
		return plain, nil
	}
	key := startKey{name, step, ours}
	if known, found := d.starts[key]; found {
		return known, nil
	}
	versions, err := d.usersVersions(name, step, ours)
	if err != nil {
		return plain, err
	}
	at, err := d.findBuiltOn(commit, key, versions)
	if err == nil && at >= 0 {
		plain.base = versions[at].Entry
		plain.ours, err = d.withUsersWork(key, versions[:at+1])
	}
	d.starts[key] = plain
	return plain, err
}

// usersVersions returns those that the draft has been given of a file since its last commit in common with the host,
// from the oldest on, as git would commit them.
func (d *delivery) usersVersions(name string, step change, ours entry) (versions []version, err error) {
	if staged, found := d.Before.Staged[name]; found &&
		(d.Before.IndexOf == d.Before.Head || d.repo.staged[name] == staged) {
		versions = append(versions, version{Entry: staged})
	}
	given := d.Before.Versions[name]
	if given == nil {
		given = []version{{Entry: d.Base[join(d.top, name)].Entry}}
	}
	for _, v := range given {
		var found bool
		if v.Entry, found, err = d.asCommitted(name, v.Entry, d.headFiles[name], step.New, ours); err != nil {
			return nil, err
		}
		if !found {
			continue
		}
		// Both sides have merged the same commits since.
		if v.Entry, err = d.q.mergeOurs(d.ctx, d.headFiles[name], v.Entry, step.Old); err != nil {
			return nil, err
		}
		versions = append(versions, v)
	}
	return versions, nil
}

// findBuiltOn returns the index of the version that a committed change builds on, or -1 if that is its parent's.
func (d *delivery) findBuiltOn(commit string, of startKey, versions []version) (int, error) {
	var candidates []int // the latest first
	for i, v := range slices.Backward(versions) {
		cameFirst, err := d.q.isAncestor(d.ctx, v.After, commit)
		if unlessGitFailed(err) != nil {
			return -1, err
		}
		if !cameFirst || v.After == commit {
			// The commit's own file was applied without it, and the user may have committed that.
			if v.Entry == of.step.New && of.ours != of.step.Old {
				return i, nil
			}
			continue
		}
		if v.Entry == of.step.Old {
			break
		}
		candidates = append(candidates, i)
	}
	if len(candidates) == 0 {
		return -1, nil
	}
	if latest := len(versions) - 1; candidates[0] == latest {
		if fits, err := d.hasWhatIsLeftOf(versions[latest].Entry, of); fits || err != nil {
			return latest, err
		}
	}
	for _, i := range candidates {
		if versions[i].Entry == of.step.New {
			return i, nil
		}
	}
	for _, i := range candidates {
		if covered, err := d.q.overlap(d.ctx, of.step, versions[i].Entry); err != nil || !slices.Contains(covered, false) {
			return i, err
		}
	}
	return -1, nil
}

// hasWhatIsLeftOf reports whether a committed change has some of the user's latest work, and lacks only what the
// draft's file lacks too. The sandbox has then removed that on purpose.
func (d *delivery) hasWhatIsLeftOf(latest entry, of startKey) (bool, error) {
	now, found, err := d.draftsFile(of.name, of.step.New, latest)
	// With the user's file untouched, a commit that differs is of a version that was staged before.
	if err != nil || !found || now == latest {
		return now == of.step.New && found, err
	}
	inCommit, err := d.q.overlap(d.ctx, of.step, latest)
	inFile := inCommit
	if err == nil && now != of.step.New {
		inFile, err = d.q.overlap(d.ctx, change{of.step.Old, now}, latest)
	}
	return slices.Contains(inCommit, true) && slices.Equal(inCommit, inFile), err
}

// draftsFile is [delivery.committedFormIn] for the draft. It finds no file of which a part is put aside in a stash.
func (d *delivery) draftsFile(name string, committed ...entry) (e entry, found bool, err error) {
	if d.stashed == nil {
		d.stashed, err = d.q.changedBy(d.ctx, d.stashes(), "first-parent")
	}
	if err != nil || d.stashed[name] {
		return e, false, err
	}
	return d.committedFormIn(d.draft, name, committed...)
}

// withUsersWork returns the host's side of a path, with all that the user still wants of the last of some versions.
func (d *delivery) withUsersWork(of startKey, versions []version) (entry, error) {
	parent, builtOn := of.step.Old, versions[len(versions)-1]
	older, err := d.committedBefore(builtOn, of)
	if err != nil {
		return entry{}, err
	}
	now, found, err := d.committedFormIn(d.hostView, of.name, builtOn.Entry, of.ours)
	if err != nil {
		return entry{}, err
	}
	// While no commit of the user's has changed the file, the sandbox's may be all that is left of their work.
	keepsAll := older == parent && d.ontoFiles[of.name] == parent || d.repo.staged[of.name] == builtOn.Entry
	wanted := builtOn.Entry
	switch {
	case !found:
		now = builtOn.Entry
	case keepsAll:
	case now == of.ours:
		return now, nil
	default:
		wanted, err = d.q.vote(d.ctx, wanted, parent, now)
	}
	isToBeAdded := parent.Kind == absent && of.ours.ID == d.q.format.emptyID() // as git add --intent-to-add leaves it
	if err != nil || isToBeAdded || slices.ContainsFunc(versions, func(v version) bool { return v.Entry == of.ours }) {
		return wanted, err
	}
	if of.ours.hasContent() && of.ours == builtOn.HostStaged {
		older = of.ours
	}
	// What the user had stored before the version gives way only where their file is still like that version.
	stillInFile, err := d.q.vote(d.ctx, parent, builtOn.Entry, now)
	if err == nil {
		wanted, err = d.q.mergeOurs(d.ctx, parent, older, wanted)
	}
	if err == nil {
		wanted, err = d.q.mergeOurs(d.ctx, parent, stillInFile, wanted)
	}
	if err != nil {
		return entry{}, err
	}
	return d.q.mergeOurs(d.ctx, older, of.ours, wanted) // and what they have stored since stands
}

// committedBefore returns what the host's branch had of a file as a version came in.
func (d *delivery) committedBefore(v version, of startKey) (entry, error) {
	hostAt := cmp.Or(v.HostAt, d.Before.Rewritten[d.Before.Head], d.Before.Head)
	if hostAt == "" {
		return of.step.Old, nil
	}
	then, err := d.q.files(d.ctx, hostAt, of.name)
	if err != nil || then[of.name] == d.headFiles[of.name] {
		return of.step.Old, unlessGitFailed(err) // the user may have dropped that commit for good
	}
	return then[of.name], nil
}
