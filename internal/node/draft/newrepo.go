package draft

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/gitsafe"
)

// An arrival is a repository that a sandbox has made. The host gets one that Sublet builds anew from its history.
type arrival struct {
	// top is the checkout's folder, and place that of the repository itself. For a bare one they are the same.
	top, place string
	format     format
	checkout
	// built has its files.
	built *view
}

func (a arrival) isBare() bool { return a.top == a.place }

const maxCheckouts = 2000

// markers are the names by which git takes any folder for a repository, folded.
var markers = []string{"head", "commondir", "objects", "refs"}

// findArrivals returns the draft's new repositories. It has the guard hold back all else that git would take for one.
func (g *guard) findArrivals(draft *view, selected changes) (all []arrival, err error) {
	if len(draft.checkouts) > maxCheckouts {
		return nil, refusal("the draft has more than %d repositories, which is the most that an apply takes",
			maxCheckouts)
	}
	for _, top := range draft.checkouts {
		if !g.selects(top) {
			continue
		}
		if g.host.has(join(top, ".git")) {
			if g.hasOwnHistory(top) {
				g.held[join(top, ".git")] = api.HoldHistory
			}
			continue
		}
		if _, known := g.Repositories[top]; known && !g.hasNews(top) {
			continue
		}
		gitDir, err := g.gitDirOf(top)
		switch {
		case err != nil:
			return nil, err
		case gitDir == "" || !g.files.has(gitDir+"/HEAD"):
		case g.files.has(gitDir + "/commondir"):
			if top != "." {
				g.folders[top] = api.HoldWorktree
			}
		default:
			all = g.addArrival(all, arrival{top: top, place: join(top, ".git")}, gitDir)
		}
	}
	for _, name := range foldersAbove(selected) {
		switch {
		case slices.ContainsFunc(all, func(a arrival) bool { return a.isBare() && within(name, a.top) }):
		case gitsafe.LooksLikeRepository(func(part string) bool { return g.host.has(join(name, part)) }):
			g.folders[name] = api.HoldRepository
		case !g.wouldBeRepository(name, selected):
		case g.host.has(name) || !g.files.has(name+"/HEAD") || g.files.has(name+"/commondir"):
			g.holdMarkers(name, selected)
		default:
			all = g.addArrival(all, arrival{top: name, place: name}, name)
		}
	}
	return all, g.ctx.Err()
}

func (g *guard) selects(name string) bool { return len(g.named) == 0 || withinAny(name, g.named) }

// hasNews is for a repository that the user has deleted, which comes back only if that would lose commits.
func (g *guard) hasNews(top string) bool {
	all, _ := g.readNews()
	return slices.ContainsFunc(all, func(n news) bool { return n.top == top })
}

func foldersAbove(all changes) []string {
	folders := pathSet{}
	for name := range all {
		folders.addWithFolders(path.Dir(name))
	}
	return append([]string{"."}, sorted(folders)...)
}

// wouldBeRepository looks at what the host has in a folder together with what it would get.
func (g *guard) wouldBeRepository(name string, selected changes) bool {
	hosts, _ := g.host.children(name)
	drafts, _ := g.files.children(name)
	present := pathSet{}
	for i, c := range slices.Concat(hosts, drafts) {
		if len(c.name) <= 4*len("commondir") && (i < len(hosts) || selected[join(name, c.name)].New.Kind != absent) {
			present[gitsafe.Fold(c.name)] = true
		}
	}
	return gitsafe.LooksLikeRepository(func(part string) bool { return present[gitsafe.Fold(part)] })
}

func (g *guard) holdMarkers(name string, selected changes) {
	children, _ := g.files.children(name)
	for _, c := range children {
		inner := join(name, c.name)
		if selected[inner].New.Kind != absent && slices.Contains(markers, gitsafe.Fold(c.name)) {
			g.folders[inner] = api.HoldRepository
		}
	}
}

// addArrival holds back a repository that cannot be built, such as one with a damaged object.
func (g *guard) addArrival(all []arrival, a arrival, gitDir string) []arrival {
	reason, err := g.reasonFor(a.top, change{New: entry{Kind: folder}})
	if err == nil && reason == "" {
		err = g.build(&a, gitDir)
	}
	if err == nil && reason == "" && !a.isBare() {
		reason, err = g.reasonAgainst(a)
	}
	if err != nil {
		reason = api.HoldDamaged
	}
	if reason == "" {
		return append(all, a)
	}
	g.folders[a.place] = reason
	g.held[a.place] = reason
	return all
}

// reasonAgainst returns what a new repository would do to files that the host has already, if anything.
func (g *guard) reasonAgainst(a arrival) (api.HoldReason, error) {
	// A hidden file that it tracks would no longer be hidden, and a checkout would overwrite it.
	tracked, err := openStore(a.built.top.Name(), a.format).files(g.ctx, a.head)
	if err != nil {
		return "", err
	}
	for name, e := range tracked {
		if hidden, err := g.isHiddenOnHost(join(a.top, name), change{New: e}); hidden || err != nil {
			return api.HoldHidden, err
		}
	}
	// The user's own settings hold in it too, and can name its files.
	user, err := g.usersSettings()
	if err != nil {
		return "", err
	}
	top := filepath.Join(g.Folder, a.top)
	before := maps.Clone(g.programs)
	g.addPrograms(user, top)
	for name := range g.programs {
		if !before[name] && name != "." && g.host.has(name) && !slices.Contains(g.named, a.top) {
			return api.HoldRunsUnasked, nil
		}
	}
	return "", nil
}

func (s *session) build(a *arrival, gitDir string) error {
	config, err := s.files.text(gitDir+"/config", maxRulesBytes)
	if err != nil {
		return err
	}
	a.format = formatSHA1
	if strings.Contains(config, "objectformat = sha256") {
		a.format = formatSHA256
	}
	if a.checkout, err = s.readCheckout(gitDir, a.format); err != nil {
		return err
	}
	maps.DeleteFunc(a.refs, func(name, _ string) bool { return strings.HasPrefix(name, "refs/replace/") })
	fresh, files, err := s.scratchRepository(a.format, nil)
	if err != nil {
		return err
	}
	if err := files.remove("objects/info/alternates", file); err != nil {
		return err
	}
	if err := s.fillRepository(*a, fresh, files); err != nil {
		return err
	}
	plain, _ := gitsafe.PlainSettings(config)
	var settings strings.Builder
	for line := range strings.Lines(plain) {
		if !strings.HasPrefix(line, "\trefstorage ") {
			settings.WriteString(withoutLogin(line))
		}
	}
	if err := files.writeText("config", settings.String()+a.format.settings(a.isBare())); err != nil {
		return err
	}
	a.built, err = s.viewAll(files)
	return err
}

func (s *session) fillRepository(a arrival, fresh objectStore, files tree) error {
	q, err := s.quarantine(a.checkout, a.format)
	if err != nil {
		return err
	}
	shallow, err := a.shallowCommits(a.format)
	if err == nil && shallow != "" {
		err = files.writeText("shallow", shallow)
	}
	if err != nil {
		return err
	}
	wanted := slices.Collect(maps.Values(a.refs))
	if a.head != "" {
		wanted = append(wanted, a.head)
	}
	if len(wanted) > 0 {
		if err := s.sendObjects(q, fresh.git, wanted, nil); err != nil {
			return err
		}
	}
	if a.head != "" && !a.isBare() {
		if _, err := fresh.run(s.ctx, "read-tree", a.head); err != nil {
			return err
		}
	}
	head := headText(a.branch, a.head)
	if a.head == "" && a.branch == detached {
		head = headText("refs/heads/main", "")
	}
	return errors.Join(
		files.makeFolders("refs/heads"), files.makeFolders("refs/tags"), s.copyLFSObjects(a.gitDir, files),
		files.writeText("packed-refs", packedRefs(a.refs)), files.writeText("HEAD", head))
}

// viewAll lists a folder of Sublet's own making, with the permissions that git would give its files.
func (s *session) viewAll(files tree) (*view, error) {
	v := s.emptyView(files)
	return v, files.each(".", func(name string, _ child) error {
		now, err := files.status(name)
		if err == nil {
			now, err = files.identify(s.Format, name, now)
		}
		now.Perm = now.Perm&ownerMayAll | now.Perm&0o500>>3 | now.Perm&0o500>>6
		v.files[name] = now
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}
