package draft

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A move takes a ref from one id to another. An id of "" means that there is no such ref.
type move struct{ Old, New string }

// A historyStep is what an apply does to one repository of the host.
type historyStep struct {
	Top   string
	Refs  map[string]move
	Index changes
	// Before and After are what the draft remembers of the repository. Before has no Format if that is new.
	Before, After repository
}

// A delivery plans a [historyStep]. Until that is carried out, the host gains only objects that no ref leads to.
type delivery struct {
	historyStep
	*guard
	news
	repo *hostRepository
	// versions caches [delivery.usersVersions].
	versions map[string][]version
	q        objectStore
	// The commits after base, up to tip, go onto the branch target, which is at onto.
	target, base, onto string
	// newTip is the last of them then, and commits their number.
	newTip    string
	commits   int
	conflicts []string
}

func (g *guard) newDelivery(n news) (d *delivery, err error) {
	if len(n.moved) > maxNewRefs {
		return nil,
			refusal("the draft has more than %d new refs; delete some there, or apply its files alone, by naming them",
				maxNewRefs)
	}
	known := g.Repositories[n.top]
	d = &delivery{guard: g, news: n, versions: map[string][]version{}}
	d.historyStep = historyStep{Top: n.top, Refs: map[string]move{}, Before: known.clone(), After: known.clone()}
	if d.repo, err = g.source.repositoryAt(g.ctx, n.top); err != nil || d.repo == nil || d.repo.isOuter {
		return nil, err
	}
	if err := g.linkHistory(n.top, known, d.repo); err != nil {
		return nil, err
	}
	d.q, err = g.quarantine(n.checkout, known.Format)
	return d, err
}

// findBase decides which commits of the draft's branch go where.
func (d *delivery) findBase() error {
	known := d.Before
	if d.tip == "" {
		return nil
	}
	d.After.Refs[known.Branch] = d.tip
	grew, err := d.q.isAncestor(d.ctx, known.Head, d.tip)
	if err != nil {
		return err
	}
	d.onto = d.repo.refs[known.Branch]
	if known.Branch == detached {
		d.onto = d.repo.head
	}
	if arrived, err := d.q.isAncestor(d.ctx, d.tip, d.onto); err != nil || arrived {
		if grew {
			d.After.Head = d.tip
		}
		return err
	}
	if !grew {
		// To take a commit that was amended or rebased, the host's branch would have to be rewound.
		name := known.Branch
		if name == detached {
			name = unnamedRef("detached", d.tip)
		}
		d.moved[name] = d.tip
		return nil
	}
	if err := d.checkHost(); err != nil {
		return err
	}
	d.target, d.base, d.After.Head = known.Branch, known.Head, d.tip
	d.After.Versions = nil
	if d.onto == "" {
		d.base = ""
		return nil
	}
	// Both sides may have pulled the same commits.
	common, err := d.q.ask(d.ctx, "merge-base", d.onto, d.tip)
	if err != nil || common == "" {
		return err
	}
	isLater, err := d.q.isAncestor(d.ctx, known.Head, common)
	if isLater {
		d.base = common
	}
	return err
}

func shortName(branch string) string {
	if branch == detached {
		return "a detached HEAD"
	}
	return strings.TrimPrefix(branch, "refs/heads/")
}

func (d *delivery) checkHost() error {
	where := "the folder"
	if d.top != "." {
		where = d.top
	}
	if d.repo.branch != d.Before.Branch {
		return refusal("the draft has commits for %s, and %s is now on %s; switch back, or pass --branch",
			shortName(d.Before.Branch), where, shortName(d.repo.branch))
	}
	for _, name := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"} {
		if d.repo.unmerged || exists(d.repo.gitDir+"/"+name) {
			return refusal("the draft has commits, and %s is in the middle of a merge or a rebase; "+
				"finish that first, or pass --branch", where)
		}
	}
	return nil
}

// committedPaths adds the paths that the new commits change, which count even if git would ignore them.
func (d *delivery) committedPaths(to pathSet) error {
	if d.target == "" {
		return nil
	}
	return d.addCommitted(to, d.q, d.top, d.base, d.tip)
}

func (s *session) addCommitted(to pathSet, q objectStore, top, base, tip string) error {
	before, err := q.files(s.ctx, base)
	after, afterErr := q.files(s.ctx, tip)
	for name := range between(before, after) {
		to.addWithFolders(join(top, name))
	}
	return errors.Join(err, afterErr)
}

// without returns the commits of a range that none of some others leads to.
func (d *delivery) without(g git, base, tip string, others []string) ([]string, error) {
	ids, err := g.descendants(d.ctx, base, tip)
	if err != nil || len(others) == 0 {
		return ids, err
	}
	own, err := g.descendants(d.ctx, "", tip, others...)
	isOwn := pathSet{}
	for _, id := range own {
		isOwn[id] = true
	}
	return slices.DeleteFunc(ids, func(id string) bool { return !isOwn[id] }), err
}

// remoteTips returns the commits that some remote-tracking refs name.
func remoteTips(refs map[string]string) (ids []string) {
	for name, id := range refs {
		if strings.HasPrefix(name, "refs/remotes/") {
			ids = append(ids, id)
		}
	}
	return ids
}

// transplant takes the host's ids for the commits of inner repositories.
func (d *delivery) transplant(rewritten map[string]string) error {
	if d.target == "" {
		return nil
	}
	all, err := d.q.descendants(d.ctx, d.base, d.tip)
	if err != nil {
		return err
	}
	// What the user has fetched is not the sandbox's work, and stays as it is. The draft's own refs could say anything.
	var fetched []string
	if d.base == d.onto {
		fetched = remoteTips(d.repo.refs)
	}
	ids, err := d.without(d.q.git, d.base, d.tip, fetched)
	if err != nil {
		return err
	}
	t := &transplant{delivery: d, rewritten: rewritten}
	d.newTip, d.commits, err = t.run(ids, d.tip)
	d.commits += len(all) - len(ids)
	return err
}

func (d *delivery) addConflicts(m *merge) {
	for _, name := range m.conflicts {
		d.conflicts = append(d.conflicts, join(d.top, name))
	}
}

// send gives the host the objects, has the commits signed, and completes the step.
func (d *delivery) send() error {
	wanted := slices.Collect(maps.Values(d.moved))
	if d.newTip != "" {
		wanted = append(wanted, d.newTip)
	}
	if len(wanted) == 0 {
		return nil
	}
	others := slices.Collect(maps.Values(d.repo.refs))
	if d.repo.head != "" {
		others = append(others, d.repo.head)
	}
	if err := d.sendObjects(d.q, d.repo.git, wanted, others); err != nil {
		return err
	}
	common, err := openAs(d.host.owner, d.repo.commonDir)
	if err != nil {
		return err
	}
	defer common.close()
	if err := d.copyLFSObjects(d.gitDir, common); err != nil {
		return err
	}
	if err := d.placeOtherRefs(); err != nil || d.newTip == "" {
		return err
	}
	if d.repo.settings.isOn("commit.gpgsign") {
		if err := d.sign(); err != nil {
			return err
		}
	}
	if d.target != d.repo.branch {
		d.Refs[d.target] = move{New: d.newTip}
		return nil
	}
	if forward, err := d.repo.isAncestor(d.ctx, d.onto, d.newTip); err != nil || !forward {
		return cmp.Or(err, refusal("the draft's commits do not lead on from yours; pass --branch"))
	}
	if d.newTip != d.onto {
		d.Refs[d.target] = move{d.onto, d.newTip}
	}
	return d.planIndex()
}

var unfitForRefs = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// placeOtherRefs finds each a name below refs/sublet that is free, or that it only moves forward.
func (d *delivery) placeOtherRefs() error {
	listed, err := d.repo.feed(d.ctx, "", "for-each-ref", "--format=%(objectname) %(refname)", "refs/sublet")
	if err != nil {
		return err
	}
	taken, folders := map[string]string{}, pathSet{}
	for line := range strings.Lines(listed) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		taken[name] = id
		folders.addWithFolders(name)
	}
	fits := func(name, id string) bool {
		for above := range upwards(name) {
			if old := taken[above]; old != "" {
				forward, _ := d.repo.isAncestor(d.ctx, old, id) // which fails for a tag of no commit
				_, isPlanned := d.Refs[above]
				return above == name && forward && !isPlanned
			}
		}
		return !folders[name]
	}
	for _, name := range sorted(d.moved) {
		id, own := d.moved[name], unfitForRefs.ReplaceAllString(d.Name, "-")
		place := "refs/sublet/" + own + strings.TrimPrefix(name, "refs")
		for attempt := 2; !fits(place, id); attempt++ {
			place = fmt.Sprintf("refs/sublet/%s.%d%s", own, attempt, strings.TrimPrefix(name, "refs"))
		}
		if taken[place] != id {
			d.Refs[place] = move{taken[place], id}
		}
		d.After.Refs[name] = id
		taken[place] = id
		folders.addWithFolders(place)
	}
	return nil
}
