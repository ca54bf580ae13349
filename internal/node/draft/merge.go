package draft

import (
	"context"
	"path"
	"slices"
)

// A write is a change to be made, with where its content is.
type write struct {
	change
	// from is the path, on the other side, of a file with that content. Without it, the object store has it.
	from string
}

type writes map[string]write

func (w writes) changes() changes {
	all := make(changes, len(w))
	for name, one := range w {
		all[name] = one.change
	}
	return all
}

// A party is one side of a merge.
type party interface {
	// current returns what is at a path.
	current(name string) (entry, error)
	// keep makes sure that the object store has its content, if it can.
	keep(name string) error
}

// A merge brings their changes to our version, three ways. It serves files and commits, in either direction.
type merge struct {
	ctx          context.Context
	store        objectStore
	ours, theirs party
	// ourChanges serve only to find renames. They, and renameable, leave out what git ignores.
	ourChanges, theirChanges, renameable changes
	// allows, if set, is asked before their edit follows a file that we have renamed.
	allows func(name string) bool

	writes    writes
	conflicts []string
}

func (m *merge) run() error {
	m.writes = writes{}
	m.conflicts = nil
	ourRenames, theirRenames, err := m.findRenames()
	if err != nil {
		return err
	}
	renamedTo := pathSet{}
	for _, name := range sorted(m.theirChanges) {
		step := m.theirChanges[name]
		now, err := m.ours.current(name)
		if err != nil {
			return err
		}
		ourName, theirName := ourRenames[name], theirRenames[name]
		switch {
		case renamedTo[name]:
		case now.Kind == absent && step.New.Kind == absent && ourName != theirName:
			m.conflicts = append(m.conflicts, name)
		case theirName != "" && now.hasContent() && now != step.Old:
			renamedTo[theirName] = true
			err = m.followTheirRename(name, theirName, now)
		case ourName != "" && step.New.hasContent():
			err = m.followOurRename(name, ourName)
		default:
			err = m.combine(step.Old, name, name, name)
		}
		if err != nil {
			return err
		}
	}
	slices.Sort(m.conflicts)
	m.conflicts = slices.Compact(m.conflicts)
	return nil
}

func (m *merge) followTheirRename(from, to string, ours entry) error {
	taken, err := m.ours.current(to)
	if err != nil || taken.Kind != absent {
		m.conflicts = append(m.conflicts, from)
		return err
	}
	m.writes[from] = write{change: change{Old: ours}}
	return m.combine(m.theirChanges[from].Old, from, to, to)
}

func (m *merge) followOurRename(from, to string) error {
	if _, taken := m.theirChanges[to]; taken || m.allows != nil && !m.allows(to) {
		m.conflicts = append(m.conflicts, from)
		return nil
	}
	return m.combine(m.theirChanges[from].Old, to, from, to)
}

// findRenames looks only if both sides have changed a file that one of them has deleted.
func (m *merge) findRenames() (ours, theirs map[string]string, err error) {
	for name, step := range m.renameable {
		other, changed := m.ourChanges[name]
		if changed && step.Old.hasContent() && (step.New.Kind == absent || other.New.Kind == absent) {
			if ours, err = m.renamesIn(m.ourChanges, m.ours); err == nil {
				theirs, err = m.renamesIn(m.renameable, m.theirs)
			}
			break
		}
	}
	return ours, theirs, err
}

func (m *merge) renamesIn(all changes, in party) (map[string]string, error) {
	candidates := changes{}
	for name, step := range all {
		if step.Old.hasContent() == step.New.hasContent() {
			continue
		}
		candidates[name] = step
		if err := in.keep(name); err != nil {
			return nil, err
		}
	}
	return m.store.renames(m.ctx, candidates)
}

// combine merges our file at one path with theirs at another, and plans to write the result at a third.
func (m *merge) combine(base entry, ourName, theirName, to string) error {
	ours, err := m.ours.current(ourName)
	if err != nil {
		return err
	}
	theirs := m.theirChanges[theirName].New
	merged, ok := pick(base, ours, theirs)
	if !ok && ours.Kind == theirs.Kind && (base.Kind == ours.Kind || base.Kind == absent) {
		if merged, ok, err = m.combineParts(base, ours, theirs, ourName, theirName); err != nil {
			return err
		}
	}
	if !ok {
		m.conflicts = append(m.conflicts, ourName, theirName)
		return nil
	}
	planned := write{change: change{New: merged}}
	if planned.Old, err = m.ours.current(to); err != nil || planned.Old == merged {
		return err
	}
	if merged.ID == theirs.ID {
		planned.from = theirName
	} else if ourName != to {
		err = m.ours.keep(ourName)
	}
	m.writes[to] = planned
	return err
}

// pick returns the version of the one side that has changed something, if only one has or both agree.
func pick[T comparable](base, ours, theirs T) (T, bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

// combineParts merges the permissions and the content of two entries of one kind.
func (m *merge) combineParts(base, ours, theirs entry, ourName, theirName string) (merged entry, ok bool, err error) {
	merged = ours
	if base.Kind != absent {
		// Each bit comes from the side that has changed it.
		merged.Perm = ours.Perm&theirs.Perm | (ours.Perm|theirs.Perm)&^base.Perm
	} else if ours.Kind == file && (ours.Perm^theirs.Perm)&0o100 != 0 {
		return merged, false, nil
	}
	if merged.ID, ok = pick(base.ID, ours.ID, theirs.ID); ok || base.Kind != file {
		return merged, ok, nil
	}
	if err := m.ours.keep(ourName); err != nil {
		return merged, false, err
	}
	if err := m.theirs.keep(theirName); err != nil {
		return merged, false, err
	}
	merged.ID, err = m.store.mergeText(m.ctx, base.ID, ours.ID, theirs.ID)
	return merged, merged.ID != "", err
}

// mergeViews merges some of one side's changes into the other side.
func (s *session) mergeViews(ours, theirs *view, incoming changes, allows func(string) bool) (*merge, error) {
	m := &merge{
		ctx: s.ctx, store: s.store, ours: ours, theirs: theirs, allows: allows,
		ourChanges: ours.tracked(ours.changes), theirChanges: incoming, renameable: theirs.tracked(incoming),
	}
	if err := m.run(); err != nil {
		return nil, err
	}
	if err := m.keepFullFolders(ours); err != nil {
		return nil, err
	}
	err := m.addMissingFolders(ours, theirs)
	slices.Sort(m.conflicts)
	m.conflicts = slices.Compact(m.conflicts)
	return m, err
}

// keepFullFolders drops the removal of each folder in which something stays, such as a hidden file or a repository.
func (m *merge) keepFullFolders(ours *view) error {
	filled := pathSet{}
	for name, planned := range m.writes {
		if planned.New.Kind != absent {
			filled.addWithFolders(path.Dir(name))
		}
	}
	for _, name := range slices.Backward(sorted(m.writes)) {
		planned := m.writes[name]
		if planned.Old.Kind != folder || planned.New.Kind == folder {
			continue
		}
		children, err := ours.children(name)
		if err != nil {
			return err
		}
		stays := func(c child) bool {
			_, changed := m.writes[join(name, c.name)]
			return !changed
		}
		if !filled[name] && !slices.ContainsFunc(children, stays) {
			continue
		}
		delete(m.writes, name)
		if planned.New.Kind != absent {
			m.conflicts = append(m.conflicts, name)
		}
	}
	return nil
}

// addMissingFolders plans the folders above each new file. A file or a link in the place of one is a conflict.
func (m *merge) addMissingFolders(ours, theirs *view) error {
	checked := pathSet{}
	for _, name := range sorted(m.writes) {
		if m.writes[name].New.Kind == absent {
			continue
		}
		for above := range upwards(path.Dir(name)) {
			if checked[above] {
				break
			}
			checked[above] = true
			now, err := ours.current(above)
			if err != nil {
				return err
			}
			if planned, found := m.writes[above]; found {
				now = planned.New
			}
			if made := theirs.files[above].entry; now.Kind == absent {
				if made.Kind != folder {
					made = entry{Kind: folder, Perm: 0o755}
				}
				m.writes[above] = write{change: change{m.writes[above].Old, made}}
			} else if now.Kind != folder {
				m.conflicts = append(m.conflicts, above)
			}
		}
	}
	return nil
}
