package draft

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// ApplyOptions choose what an apply takes, and where to.
type ApplyOptions struct {
	// Paths, if there are any, are all that is applied. No commit comes with them.
	Paths   []string
	Branch  string
	Ignored bool
	api.GitUser
}

// Apply merges the draft's changes into its folder. After a conflict or an error, the folder is as it was.
func (d *Draft) Apply(ctx context.Context, o ApplyOptions) (result api.Applied, err error) {
	err = d.useAlone(ctx, o.GitUser, func(s *session) (err error) {
		a := &apply{session: s, options: o}
		if o.Branch != "" {
			err = a.toBranch()
		} else {
			err = a.toFolder()
		}
		result = a.result
		return err
	})
	return result, err
}

// An apply is one call of [Draft.Apply].
type apply struct {
	*session
	options ApplyOptions
	result  api.Applied

	guard           *guard
	hostView, draft *view
	deliveries      []*delivery
	arrivals        []arrival
	// taken has the draft's changes that the folder will have.
	taken changes
}

// look reads the folder, and what the draft's repositories have that is new.
func (a *apply) look() (err error) {
	if a.hostView, err = a.viewHost(false); err != nil {
		return err
	}
	if a.guard, err = a.newGuard(a.hostView, a.options.Paths); err != nil {
		return err
	}
	if len(a.options.Paths) > 0 {
		return nil
	}
	all, err := a.readNews()
	if err != nil {
		return err
	}
	for _, n := range all {
		d, err := a.newDelivery(n)
		if err != nil {
			return err
		}
		if d != nil {
			a.deliveries = append(a.deliveries, d)
		}
	}
	return nil
}

// selected returns the changes that the options ask for. A path that is named counts even if git ignores it.
func (a *apply) selected(committed pathSet) (all changes, err error) {
	paths := a.options.Paths
	which := selection{withIgnored: a.options.Ignored || len(paths) > 0, also: committed, counts: a.guard.watches}
	if a.draft, err = a.viewDraft(which); err != nil {
		return nil, err
	}
	return a.draft.choose(paths, a.options.Ignored)
}

// choose returns the changes within some paths, or all if there are none.
// Naming a folder names none of its ignored files.
func (v *view) choose(paths []string, withIgnored bool) (changes, error) {
	if len(paths) == 0 {
		return v.changes, nil
	}
	chosen := changes{}
	for name, step := range v.changes {
		chooses := func(outer string) bool {
			return within(name, outer) && (withIgnored || !v.isIgnored(name) || v.isIgnored(outer))
		}
		if slices.ContainsFunc(paths, chooses) {
			chosen[name] = step
		}
	}
	return chosen, v.checkPaths(paths)
}

// checkPaths refuses a path that neither the draft nor its base has, which is most likely mistyped.
func (v *view) checkPaths(paths []string) error {
	for _, name := range paths {
		if _, known := v.session.Base[name]; !known && !v.has(name) {
			return api.Errorf(api.NotFound, "the draft has no path %s", name)
		}
	}
	return nil
}

func (a *apply) toFolder() error {
	if err := a.look(); err != nil {
		return err
	}
	committed := pathSet{}
	for _, d := range a.deliveries {
		if err := d.findBase(); err != nil {
			return err
		}
		if err := d.committedPaths(committed); err != nil {
			return err
		}
	}
	m, err := a.mergeFiles(committed)
	if err != nil {
		return err
	}
	conflicts, err := a.deliverAll(m.conflicts)
	if err != nil || len(conflicts) > 0 {
		a.result = api.Applied{Conflicts: firstNamed(conflicts)}
		return err
	}
	a.result.Merged = m.writes.changes().summary()
	a.result.HeldBack = a.guard.report()
	return a.commit(m.writes)
}

func (a *apply) mergeFiles(committed pathSet) (*merge, error) {
	selected, err := a.selected(committed)
	if err != nil {
		return nil, err
	}
	for _, d := range a.deliveries {
		if err := d.rebaseFiles(selected); err != nil {
			return nil, err
		}
	}
	if a.arrivals, err = a.guard.findArrivals(a.draft, selected); err != nil {
		return nil, err
	}
	if a.taken, err = a.guard.filter(selected); err != nil {
		return nil, err
	}
	incoming := maps.Clone(a.taken)
	for _, arrived := range a.arrivals {
		maps.DeleteFunc(incoming, func(name string, _ change) bool { return within(name, arrived.place) })
		incoming[arrived.place] = change{New: entry{Kind: folder, Perm: 0o755}}
	}
	return a.mergeViews(a.hostView, a.draft, incoming, a.guard.allows)
}

// deliverAll puts the commits in the host's repositories, where no ref leads to them yet. It returns all conflicts.
func (a *apply) deliverAll(conflicts []string) ([]string, error) {
	// A commit names those of its submodules, so these are rewritten and signed first.
	rewritten := map[string]string{}
	for _, known := range a.Repositories {
		maps.Copy(rewritten, known.Rewritten)
	}
	for _, d := range a.deliveries {
		if err := d.deliver(rewritten, len(conflicts) > 0); err != nil {
			return nil, err
		}
		conflicts = append(conflicts, d.conflicts...)
		maps.DeleteFunc(d.After.Rewritten, func(id, newID string) bool { return id == newID })
		maps.Copy(rewritten, d.After.Rewritten)
		a.result.Commits += d.commits
		for _, name := range sorted(d.Refs) {
			if name != d.repo.branch {
				a.result.Refs = append(a.result.Refs, strings.TrimPrefix(d.top+": ", ".: ")+name)
			}
		}
	}
	a.result.Refs = firstNamed(a.result.Refs)
	slices.Sort(conflicts)
	return slices.Compact(conflicts), nil
}

// commit changes the folder, under a journal, and then moves the draft's base on.
func (a *apply) commit(planned writes) error {
	j := journal{
		Options: a.Options, DraftID: a.ID, DraftName: a.Name, Format: a.Format, At: time.Now(),
		Commits: a.result.Commits,
		Files:   planned.changes(), Ignored: pathSet{}, Base: map[string]baseStep{},
	}
	for name, one := range planned {
		j.Ignored[name] = a.draft.isIgnored(name) || one.from != "" && a.draft.isIgnored(one.from)
	}
	for name, step := range a.taken {
		j.Base[name] = baseStep{a.Base[name], step.New}
	}
	for _, d := range a.deliveries {
		j.History = append(j.History, d.historyStep)
	}
	w := a.writerFor(a.hostView, a.draft, planned, func(string) bool { return a.options.Ignored })
	if err := a.addArrivals(&j, &w); err != nil {
		return err
	}
	if err := a.draft.keepAll(sorted(a.draft.tracked(a.taken))); err != nil {
		return err
	}
	advance := func() {
		for _, step := range j.History {
			known := step.After.clone()
			known.Head = step.Before.Head
			a.Repositories[step.Top] = known
		}
		for name := range a.taken {
			a.draft.advance(name)
		}
		// This comes last, since later commits build on the files that have just been applied.
		for _, step := range j.History {
			known := a.Repositories[step.Top]
			known.setHead(step.After.Head)
			a.Repositories[step.Top] = known
		}
		a.passOnTimes()
	}
	if !j.isEmpty() {
		return a.carryOut(j, w, advance)
	}
	if len(a.taken)+len(j.History) == 0 && !a.options.Ignored {
		return nil
	}
	advance()
	return a.save()
}

// addArrivals adds the files of new repositories to a journal, and has a writer take them from where they were built.
func (a *apply) addArrivals(j *journal, w *writer) error {
	others := w.content
	built := map[string]newFile{}
	for _, arrived := range a.arrivals {
		for name, now := range arrived.built.files {
			j.Files[path.Join(arrived.place, name)] = change{New: now.entry}
			built[path.Join(arrived.place, name)] = newFile{durable: true, fill: arrived.built.filler(name)}
		}
		j.Arrivals = append(j.Arrivals, arrived.place)
		a.result.Repositories = append(a.result.Repositories, arrived.top)
		if arrived.isBare() {
			continue
		}
		r, err := a.newRepository(arrived.format)
		if err != nil {
			return err
		}
		r.Branch, r.Head, r.Refs = arrived.branch, arrived.head, arrived.refs
		j.History = append(j.History, historyStep{Top: arrived.top, After: r})
	}
	w.content = func(name string, e entry) newFile {
		if made, found := built[name]; found {
			return made
		}
		return others(name, e)
	}
	return nil
}

// passOnTimes gives the folder's files the new times of those that a build has only touched, or make would never rest.
func (a *apply) passOnTimes() {
	if !a.options.Ignored || len(a.options.Paths) > 0 {
		return
	}
	for _, name := range a.draft.touched {
		drafts := a.draft.files[name]
		hosts, err := a.hostView.current(name)
		if err == nil && hosts == drafts.entry && a.hostView.files[name].Modified < drafts.Modified {
			_ = a.host.at(name, func(p place) error { return p.setTime(drafts.Modified) }) // it only saves work
		}
		known := a.Base[name]
		known.Stamps[draftSide] = drafts.unmatched()
		a.Base[name] = known
	}
}
