package draft

import (
	"errors"
	"slices"
)

// A draftLister lists a draft, without the borrowed files that no sandbox has touched.
type draftLister struct {
	*session
	selection
}

// A selection says which ignored paths a listing has.
type selection struct {
	withIgnored bool
	// also has paths that count as tracked, and the folders above them.
	also pathSet
	// counts, if set, reports whether another ignored path does.
	counts func(name string) bool
}

func (s *session) listDraft(which selection) (*listing, error) {
	l, err := list(s.ctx, s.files, &draftLister{s, which}, len(s.Base))
	if s.hasSettled.Swap(false) {
		err = errors.Join(err, s.forgetLookups())
	}
	return l, err
}

func (d *draftLister) enter(name string, hasGit bool, in *scope) error {
	if excludes, known := d.Excludes[name]; known || hasGit {
		in.rules = rulesAt(name, excludes)
	}
	return d.settleRenamed(name)
}

func (d *draftLister) tracks(name string, _ scope) bool {
	known, found := d.Base[name]
	return found && !known.Ignored || d.also[name] || d.counts != nil && d.counts(name)
}

func (d *draftLister) admits(_ *listing, name string, s status, _ scope) (bool, error) {
	if s.ignored && !d.withIgnored {
		return false, nil
	}
	return !d.borrows(name) || d.upper.has(name), nil
}

// borrows reports whether a path is, or lies in, a borrowed one.
func (d *Draft) borrows(name string) bool {
	if d.Layer == "" {
		return false
	}
	for above := range upwards(name) {
		if _, found := slices.BinarySearch(d.Borrowed, above); found {
			return true
		}
	}
	return false
}
