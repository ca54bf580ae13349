package draft

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"strconv"
	"strings"
)

// detached is the branch of a repository that has none checked out.
const detached = "HEAD"

// A repository is what a draft and the folder last had in common of one repository.
type repository struct {
	// Slot names its folder in the draft's history.
	Slot   int
	Format format
	// Branch is the draft's branch, the only one that moves a branch of the host.
	// Head is the last of its commits whose work the host has, perhaps under another id.
	Branch, Head string
	// Refs has the draft's refs that are no news to the host.
	Refs map[string]string
	// Delivered marks those that a sandbox has moved, and that the host has below refs/sublet.
	Delivered map[string]bool
	// The index that the draft was last given had the files of the host's commit IndexOf, and beyond those Staged.
	IndexOf string
	Staged  map[string]entry
	// Unmerged says that it had a conflict, and InOperation that the draft was made during a merge or a rebase.
	Unmerged, InOperation bool
	// Versions has, for each file, those that the base has had since Head was set, if it has moved.
	Versions map[string][]version
	// Rewritten has the host's id for each commit that has got another there.
	Rewritten map[string]string
}

// operationFiles are what a .git has of an unfinished merge, rebase or the like.
var operationFiles = []string{
	"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply",
}

// checkoutFiles are all that it has of one work tree, apart from HEAD and the index.
var checkoutFiles = append([]string{
	"ORIG_HEAD", "MERGE_MODE", "MERGE_MSG", "REBASE_HEAD", "sequencer", "info/sparse-checkout",
}, operationFiles...)

// draftSettings keep the host's index valid for the copies, which have the same sizes and times but other inodes.
var draftSettings = settings{
	{"core.checkstat", "minimal"}, {"core.trustctime", "false"}, {"core.untrackedcache", "false"},
	{"core.logallrefupdates", "true"}, {"commit.gpgsign", "false"}, {"tag.gpgsign", "false"},
}

// cloneNew gives the draft a repository of its own for each of the folder's that it does not know yet.
func (s *session) cloneNew(l *listing) error {
	for _, top := range l.checkouts {
		host, err := s.source.repositoryAt(s.ctx, top)
		if err != nil {
			return err
		}
		_, known := s.Repositories[top]
		here, _ := s.files.status(top)
		if known || host == nil || here.Kind != folder || s.files.has(join(top, ".git")) {
			continue
		}
		if err := s.clone(top, host, l); err != nil {
			return named(join(top, ".git"), err)
		}
	}
	return nil
}

func (s *session) newRepository(f format) (repository, error) {
	r := repository{Slot: s.Slots, Format: f, Refs: map[string]string{}}
	s.Slots++
	var alternates []string
	for _, other := range append(s.slotsIn(s.Format), r.Slot) {
		if other != r.Slot || f == s.Format {
			alternates = append(alternates, "../../"+slotPath(other)+"/objects")
		}
	}
	if err := os.MkdirAll(s.path(slotPath(r.Slot)+"/objects"), 0o755); err != nil {
		return r, err
	}
	return r, s.store.create(alternates)
}

func (d *Draft) slotsIn(f format) (slots []int) {
	for _, top := range sorted(d.Repositories) {
		if d.Repositories[top].Format == f {
			slots = append(slots, d.Repositories[top].Slot)
		}
	}
	return slots
}

func slotPath(slot int) string { return historyFolder + "/" + strconv.Itoa(slot) }

func (s *session) clone(top string, host *hostRepository, l *listing) error {
	r, err := s.newRepository(host.format)
	if err != nil {
		return err
	}
	if err := s.linkHistory(top, r, host); err != nil {
		return err
	}
	// It gets its name when it is complete.
	temporary := join(top, temporaryPrefix+"git")
	if err := s.files.makeFolders(temporary); err != nil {
		return err
	}
	gitDir, err := s.files.sub(temporary)
	if err != nil {
		return err
	}
	defer gitDir.close()
	r.Branch, r.Head, r.Refs = host.branch, host.head, maps.Clone(host.refs)
	r.InOperation = host.isInOperation()
	err = errors.Join(
		gitDir.makeFolders("refs/heads"), gitDir.makeFolders("refs/tags"), gitDir.makeFolders("objects/pack"),
		gitDir.makeFolders("hooks"), s.writeAlternates(gitDir, r), writeRefs(gitDir, host),
		s.writeSettings(gitDir, top, host, l), s.copyCheckout(gitDir, host), s.copyIndex(gitDir, &r, host))
	if err != nil {
		return err
	}
	s.Repositories[top] = r
	return s.files.rename(temporary, ".git")
}

func (s *session) writeAlternates(gitDir tree, r repository) error {
	_, place := s.History()
	return gitDir.writeText("objects/info/alternates", fmt.Sprintf("%s/%d/objects\n", place, r.Slot))
}

func headText(branch, commit string) string {
	if branch == detached {
		return commit + "\n"
	}
	return "ref: " + branch + "\n"
}

func packedRefs(refs map[string]string) string {
	var packed strings.Builder
	for _, name := range sorted(refs) {
		fmt.Fprintln(&packed, refs[name], name)
	}
	return packed.String()
}

func writeRefs(gitDir tree, host *hostRepository) error {
	errs := []error{
		gitDir.writeText("HEAD", headText(host.branch, host.head)),
		gitDir.writeText("packed-refs", packedRefs(host.refs)),
	}
	for name, target := range host.symbolic {
		errs = append(errs, gitDir.writeText(name, headText(target, "")))
	}
	return errors.Join(errs...)
}

func (s *session) writeSettings(gitDir tree, top string, host *hostRepository, l *listing) error {
	attributes := s.source.readAnywhere(host.userFile("core.attributesfile", "attributes")) + "\n" +
		s.source.readAnywhere(host.commonDir+"/info/attributes")
	filters := append(filtersIn(attributes), "lfs")
	for name := range l.files {
		if path.Base(name) == ".gitattributes" && within(name, top) {
			content, err := s.host.text(name, maxRulesBytes)
			if err != nil {
				return err
			}
			filters = append(filters, filtersIn(content)...)
		}
	}
	all := host.shared().withRequired(filters, host.settings)
	var excludes strings.Builder
	for _, rules := range host.excludes {
		fmt.Fprintln(&excludes, rules.Text)
	}
	return errors.Join(
		gitDir.writeText("config", host.format.settings(false)+append(all, draftSettings...).String()),
		gitDir.writeText("info/attributes", attributes),
		gitDir.writeText("info/exclude", excludes.String()+"*"+savedSuffix+"*\n"))
}

func (s *session) copyCheckout(gitDir tree, host *hostRepository) error {
	original, err := openAs(s.host.owner, host.gitDir)
	if err != nil {
		return err
	}
	defer original.close()
	copyOne := func(name string, c child) error {
		if c.isFolder {
			return nil
		}
		return gitDir.copyFrom(original, name, name)
	}
	for _, name := range checkoutFiles {
		now, err := original.status(name)
		err = errors.Join(err, copyOne(name, child{isFolder: now.Kind != file}), original.each(name, copyOne))
		if err != nil {
			return err
		}
	}
	if shallow := s.source.readAnywhere(host.commonDir + "/shallow"); shallow != "" {
		return gitDir.writeText("shallow", shallow)
	}
	return nil
}

// copyIndex gives a repository the host's index, and notes what that has.
func (s *session) copyIndex(gitDir tree, r *repository, host *hostRepository) error {
	original, err := openAs(s.host.owner, host.gitDir)
	if err != nil {
		return err
	}
	defer original.close()
	if err := gitDir.copyIndexFrom(original); err != nil {
		return err
	}
	// The user's git may have replaced the index since it was read, as in a rebase.
	index, err := gitDir.text("index", maxIndexBytes)
	if err != nil {
		return err
	}
	copied, err := parseIndex([]byte(index), r.Format)
	if r.Unmerged = errors.Is(err, errUnmerged); err != nil {
		copied = host.staged
	}
	committed, err := host.files(s.ctx, host.head)
	r.IndexOf, r.Staged = host.head, map[string]entry{}
	for name, step := range between(committed, copied) {
		r.Staged[name] = step.New
	}
	return err
}

func (t tree) copyIndexFrom(gitDir tree) error {
	children, err := gitDir.children(".")
	for _, c := range children {
		if strings.HasPrefix(c.name, "sharedindex.") {
			err = errors.Join(err, t.copyFrom(gitDir, c.name, c.name))
		}
	}
	return errors.Join(err, t.copyFrom(gitDir, "index", "index"))
}
