package draft

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// toBranch makes a branch of the draft's commits and its uncommitted changes, and changes no file.
func (a *apply) toBranch() error {
	target := "refs/heads/" + a.options.Branch
	if !isRefName(target) || strings.HasPrefix(a.options.Branch, "-") || a.options.Branch == detached {
		return api.Errorf(api.InvalidArgument, "branch is not a name that git takes for one")
	}
	if err := a.look(); err != nil {
		return err
	}
	d, err := a.topDelivery()
	if err != nil {
		return err
	}
	if _, exists := d.repo.refs[target]; exists || d.repo.branch == target {
		return refusal("the folder has a branch %s already; choose another name", a.options.Branch)
	}
	d.tip, d.target = d.head, target
	if d.head != "" && d.Before.Head != "" {
		if d.base, err = d.q.ask(a.ctx, "merge-base", d.Before.Head, d.head); err != nil {
			return err
		}
	}
	d.onto = d.base
	maps.DeleteFunc(d.moved, func(name, id string) bool {
		return id == d.head && (name == d.branch || isUnnamed(name, id))
	})
	if tip := d.tipOf(d.Before.Branch); tip != d.head && tip != "" && tip != d.Before.Head {
		d.moved[d.Before.Branch] = tip
	}
	committed := pathSet{}
	if err := d.committedPaths(committed); err != nil {
		return err
	}
	selected, err := a.selected(committed)
	if err != nil {
		return err
	}
	if err := a.commitTheRest(d, selected); err != nil {
		return err
	}
	if d.tip == d.Before.Head && len(d.moved) == 0 || d.tip == "" {
		return nil
	}
	complete := len(a.deliveries) <= 1 && len(a.options.Paths) == 0
	a.deliveries = []*delivery{d}
	if a.result.Conflicts, err = a.deliverAll(nil); err != nil || len(a.result.Conflicts) > 0 {
		return err
	}
	a.result.HeldBack = a.guard.report()
	// The folder's own branch still lacks these commits.
	d.After = d.Before
	if err := a.commit(nil); err != nil || !complete || len(a.result.HeldBack) > 0 {
		return err
	}
	left, err := a.unapplied()
	if err != nil {
		return err
	}
	a.Branched, a.BranchedTip = left.digest, d.newTip
	return a.save()
}

func (a *apply) topDelivery() (*delivery, error) {
	for _, d := range a.deliveries {
		if d.top == "." {
			return d, nil
		}
	}
	errNone := refusal("--branch needs a whole git repository, which the folder and the draft both still have")
	known, found := a.Repositories["."]
	gitDir, err := a.gitDirOf(".")
	if err != nil || !found || gitDir == "" {
		return nil, cmp.Or(err, errNone)
	}
	c, err := a.readCheckout(gitDir, known.Format)
	if err != nil {
		return nil, err
	}
	d, err := a.newDelivery(news{checkout: c, top: ".", moved: map[string]string{}})
	if d == nil {
		return nil, cmp.Or(err, errNone)
	}
	a.deliveries = append(a.deliveries, d)
	return d, err
}

// commitTheRest adds a commit to the quarantine, as git add --all and git commit would.
func (a *apply) commitTheRest(d *delivery, selected changes) error {
	files, err := d.q.files(a.ctx, d.head)
	if err != nil {
		return err
	}
	before := maps.Clone(files)
	skipped, err := d.repo.skipped(a.ctx)
	if err != nil {
		return err
	}
	for name := range files {
		// What a sparse checkout lacks is in no base, and has not been deleted.
		_, known := a.Base[name]
		_, inHost := d.repo.staged[name]
		if !a.draft.files[name].hasContent() && files[name].Kind != submodule && (known || !inHost) &&
			!a.draft.skipped.covers(name) && a.guard.selects(name) {
			delete(files, name)
		}
	}
	for name, now := range a.draft.files {
		_, changed := selected[name]
		_, isSkipped := skipped[name]
		if !now.hasContent() || !a.guard.selects(name) ||
			!changed && (now.ignored || isSkipped || files[name].ID == now.ID) {
			continue
		}
		if a.inInnerRepository(name) {
			if changed {
				a.guard.held[name] = api.HoldInner
			}
			continue
		}
		if files[name], err = a.stageFile(d, name, now); err != nil {
			return err
		}
	}
	if maps.Equal(files, before) {
		return nil
	}
	return a.addCommit(d, files)
}

func (a *apply) inInnerRepository(name string) bool {
	for _, top := range a.draft.checkouts {
		if top != "." && within(name, top) {
			return true
		}
	}
	return false
}

const maxCommittedBytes = 1 << 30

// stageFile refuses a file whose filter the user lacks, which would be committed as it is.
func (a *apply) stageFile(d *delivery, name string, now status) (e entry, err error) {
	if now.Size > maxCommittedBytes {
		return e, refusal("%s is too large for a commit; have git ignore it", name)
	}
	var content bytes.Buffer
	if err := a.draft.copyOut(name, &content); err != nil {
		return e, err
	}
	filter, err := d.repo.run(a.ctx, "check-attr", "-z", "filter", "--", name)
	if err != nil {
		return e, err
	}
	if parts := fields(filter); len(parts) == 3 && now.Kind == file && !d.repo.hasFilter(parts[2]) {
		return e, refusal("%s needs the filter %s, which your git lacks", name, parts[2])
	}
	return d.stage(name, now.entry, content.Bytes())
}

// hasFilter takes the value of a path's filter attribute.
func (r *hostRepository) hasFilter(name string) bool {
	key := "filter." + name + "."
	return name == "unspecified" || name == "unset" || name == "set" ||
		r.settings.get(key+"clean")+r.settings.get(key+"process")+r.settings.get(key+"smudge") != ""
}

func (a *apply) addCommit(d *delivery, files map[string]entry) (err error) {
	last := commit{message: fmt.Sprintf("Uncommitted changes of the draft %s\n", a.Name)}
	if last.tree, err = d.q.putFiles(files); err != nil {
		return err
	}
	if d.head != "" {
		last.parents = []string{d.head}
	}
	for _, role := range []string{"author", "committer"} {
		who, err := d.repo.run(a.ctx, "var", "GIT_"+strings.ToUpper(role)+"_IDENT")
		if err != nil {
			who = fmt.Sprintf("Sublet <sublet@localhost> %d +0000", time.Now().Unix())
		}
		last.headers = append(last.headers, role+" "+who+"\n")
	}
	d.tip, err = d.q.put("commit", last.bytes())
	return err
}
