package draft

import (
	"bytes"
	"maps"
	"slices"
	"strings"
)

// A sandbox's commits build on its files, which had the user's uncommitted work in them. Against the parent commit
// alone, that work would conflict with itself once the user has committed or staged it, or has gone on with it.

// maxEarlier bounds the versions that are remembered of one file.
const maxEarlier = 64

// remember notes the version that a path has in the base, before that moves on.
func (s *session) remember(name string, ignored bool) {
	if ignored {
		return
	}
	for top := range upwardsToTop(name) {
		r, found := s.Repositories[top]
		if !found || top == name {
			continue
		}
		inside := relativeTo(top, name)
		if r.Earlier = orEmpty(r.Earlier); len(r.Earlier[inside]) < maxEarlier {
			r.Earlier[inside] = append(r.Earlier[inside], s.Base[name].Entry)
		}
		s.Repositories[top] = r
		return
	}
}

func (r repository) clone() repository {
	r.Refs = orEmpty(maps.Clone(r.Refs))
	r.Earlier = maps.Clone(r.Earlier)
	r.Rewritten = orEmpty(maps.Clone(r.Rewritten))
	return r
}

// mergeCommitted merges what the draft has committed into a commit or the index of the host.
// A path that conflicts is merged again, from the version of the user's that the draft has built on.
func (d *delivery) mergeCommitted(base, ours map[string]entry, incoming changes) (*merge, error) {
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
		versions, err := d.usersVersions(name)
		switch {
		case err != nil:
			return nil, err
		case step.New.hasContent() && slices.Contains(versions, step.New):
			delete(incoming, name) // the sandbox has not touched it
		case versions[0].hasContent():
			// A later version may have come in after the commit, which would then seem to revert it.
			incoming[name] = change{versions[0], step.New}
		}
	}
	return m, m.run()
}

// usersVersions returns those that the base has had of a file since the draft's last commit in common with the host,
// as git would commit them. One that cannot be had is the zero entry.
func (d *delivery) usersVersions(name string) (versions []entry, err error) {
	if known, found := d.versions[name]; found {
		return known, nil
	}
	for _, raw := range append(slices.Clone(d.Before.Earlier[name]), d.Base[join(d.top, name)].Entry) {
		var version entry
		if content, err := d.store.feed(d.ctx, "", "cat-file", "blob", raw.ID); raw.hasContent() && err == nil {
			if version, err = d.stage(name, raw, []byte(content)); unlessGitFailed(err) != nil {
				return nil, err
			}
		}
		versions = append(versions, version)
	}
	d.versions[name] = versions
	return versions, nil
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
