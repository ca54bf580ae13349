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
	*apply
	news
	repo *hostRepository
	q    objectStore
	// The commits after base, up to tip, go onto the branch target, which is at onto.
	target, base, onto string
	// headFiles are those of Before.Head. common has the changes to them from commits that both sides have gained.
	headFiles, ontoFiles map[string]entry
	common               changes
	// newTip is the last of the commits then, and commits their number.
	newTip    string
	commits   int
	conflicts []string

	// starts caches [delivery.startFor], and stashed has the paths that the draft's stashes change.
	starts  map[startKey]start
	stashed pathSet
}

// newDelivery returns nil if the host no longer has that repository.
func (a *apply) newDelivery(n news) (d *delivery, err error) {
	if len(n.moved) > maxNewRefs {
		return nil, refusal("the draft has more than %d new refs; delete some there, or apply its files alone, "+
			"by naming them", maxNewRefs)
	}
	known := a.Repositories[n.top]
	d = &delivery{apply: a, news: n, starts: map[startKey]start{}}
	d.historyStep = historyStep{Top: n.top, Refs: map[string]move{}, Before: known.clone(), After: known.clone()}
	if d.repo, err = a.source.repositoryAt(a.ctx, n.top); err != nil || d.repo == nil || d.repo.isOuter {
		return nil, err
	}
	if err := a.linkHistory(n.top, known, d.repo); err != nil {
		return nil, err
	}
	d.q, err = a.quarantine(n.checkout, known.Format)
	return d, err
}

// isToCheckout is false for commits that go to a branch of their own.
func (d *delivery) isToCheckout() bool { return d.options.Branch == "" }

// findBase decides which commits of the draft's branch go where.
func (d *delivery) findBase() error {
	known := d.Before
	if d.tip == "" {
		return nil
	}
	d.After.Refs[known.Branch] = d.tip
	d.onto = d.repo.refs[known.Branch]
	if known.Branch == detached {
		d.onto = d.repo.head
	}
	grew, err := d.q.isAncestor(d.ctx, known.Head, d.tip)
	hasArrived, arrivedErr := d.q.isAncestor(d.ctx, d.tip, d.onto)
	if err = errors.Join(err, arrivedErr); err != nil || !grew && hasArrived {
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
	d.After.Head = d.tip
	if err := d.findCommon(); err != nil || hasArrived {
		return err
	}
	d.target = known.Branch
	return d.checkHost()
}

// findCommon sets the base, and what both sides have gained since the draft's last commit in common with the host.
func (d *delivery) findCommon() (err error) {
	if d.onto == "" {
		return nil
	}
	d.base = d.Before.Head
	bases, err := d.mergeBases(d.tip)
	for _, id := range bases {
		if isLater, _ := d.q.isAncestor(d.ctx, d.Before.Head, id); isLater { // of two commits that are there
			d.base = id
		}
	}
	if err == nil {
		d.headFiles, err = d.q.files(d.ctx, d.Before.Head)
	}
	// The files on either side have those changes only if that branch is checked out.
	if err != nil || d.head != d.tip || d.repo.branch != d.Before.Branch ||
		slices.Equal(bases, strings.Fields(d.Before.Head)) {
		return err
	}
	files, err := d.commonFiles(d.tip)
	d.common = between(d.headFiles, files)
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
	if d.repo.unmerged || d.repo.isInOperation() {
		return refusal("the draft has commits, and %s is in the middle of a merge or a rebase; "+
			"finish that first, or pass --branch", where)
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
	all, err := q.changesBetween(s.ctx, base, tip)
	for name := range all {
		to.addWithFolders(join(top, name))
	}
	return err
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

// deliver gives the host the commits, and completes the step. It takes the host's ids for the commits of inner
// repositories. If it is only to look for conflicts, or finds any in the commits, it sends nothing.
func (d *delivery) deliver(rewritten map[string]string, onlyLooks bool) error {
	t := &transplant{delivery: d, rewritten: rewritten}
	if d.target != "" {
		if err := t.run(); err != nil {
			return err
		}
	}
	if onlyLooks || d.conflicts != nil {
		return nil
	}
	if err := d.send(); err != nil || d.newTip == "" || !d.isToCheckout() {
		return err
	}
	return t.planIndex()
}

// send gives the host the objects, has the commits signed, and plans the moves of its refs.
func (d *delivery) send() error {
	wanted := slices.Collect(maps.Values(d.moved))
	if d.newTip != "" {
		wanted = append(wanted, d.newTip)
	}
	if len(wanted) == 0 {
		return nil
	}
	if err := d.sendObjects(d.q, d.repo.git, wanted, d.repo.tips()); err != nil {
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
	if !d.isToCheckout() {
		d.Refs[d.target] = move{New: d.newTip}
		return nil
	}
	if forward, err := d.repo.isAncestor(d.ctx, d.onto, d.newTip); err != nil || !forward {
		return cmp.Or(err, refusal("the draft's commits follow fetched ones that your branch lacks; "+
			"pull or merge those first, or pass --branch"))
	}
	if d.newTip != d.onto {
		d.Refs[d.target] = move{d.onto, d.newTip}
	}
	return nil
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
		d.After.Refs[name], d.After.Delivered[name] = id, true
		taken[place] = id
		folders.addWithFolders(place)
	}
	return nil
}
