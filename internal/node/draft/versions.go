package draft

import (
	"maps"
	"path"
	"slices"
)

// maxVersions bounds the versions that are remembered of one file.
const maxVersions = 64

// A version is one that the base has had of a file. The draft was at the commit After when it came in,
// so only later commits can build on it. The host was then at HostAt, with HostStaged in its index.
// The first version has only its entry.
type version struct {
	Entry, HostStaged entry
	After, HostAt     string
}

// repositoryAround returns the top of the draft's repository that a path lies in, if there is one.
func (d *Draft) repositoryAround(name string) (top string, found bool) {
	for top := range upwardsToTop(path.Dir(name)) {
		if _, found := d.Repositories[top]; found {
			return top, true
		}
	}
	return "", false
}

// remember notes the next version of a path in the base, before that moves on.
func (s *session) remember(name string, next entry) {
	top, found := s.repositoryAround(name)
	if !found {
		return
	}
	r, inside := s.Repositories[top], relativeTo(top, name)
	versions := r.Versions[inside]
	if versions == nil {
		versions = []version{{Entry: s.Base[name].Entry}}
	}
	if len(versions) == maxVersions {
		versions = slices.Concat(versions[:1], versions[2:])
	}
	added := version{Entry: next, After: s.draftTip(top)}
	if host, _ := s.source.repositoryAt(s.ctx, top); host != nil { // which the listing has read already
		added.HostAt, added.HostStaged = host.head, host.staged[inside]
	}
	r.Versions = orEmpty(r.Versions)
	r.Versions[inside] = append(slices.Clip(versions), added)
	s.Repositories[top] = r
}

// forgetSince drops the versions of a path from an applied one on, once an undo has moved its base back.
func (s *session) forgetSince(name string, applied entry) {
	top, _ := s.repositoryAround(name)
	all, inside := s.Repositories[top].Versions, relativeTo(top, name)
	for i, v := range slices.Backward(all[inside]) {
		if v.Entry != applied || i == 0 {
			continue
		}
		all[inside] = all[inside][:i]
		if base := s.Base[name].Entry; all[inside][i-1].Entry != base {
			s.remember(name, base)
		}
		return
	}
}

// draftTip returns the last commit of a repository's branch in the draft.
// If that cannot be read, it returns an id that is no commit's ancestor.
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
			s.tips[top] = c.tipFor(top, known)
		}
	}
	return s.tips[top]
}

// setHead is for a new last commit in common. Later commits build on the base as it is now.
func (r *repository) setHead(commit string) {
	if r.Head != commit {
		r.Head, r.Versions = commit, nil
	}
}

func (r repository) clone() repository {
	r.Refs = orEmpty(maps.Clone(r.Refs))
	r.Delivered = orEmpty(maps.Clone(r.Delivered))
	r.Staged = orEmpty(maps.Clone(r.Staged))
	r.Versions = maps.Clone(r.Versions)
	r.Rewritten = orEmpty(maps.Clone(r.Rewritten))
	return r
}
