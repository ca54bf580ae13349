package draft

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	maxRefsBytes = 64 << 20
	maxLooseRefs = 100_000
	maxRefBytes  = 2 << 10
	// maxNewRefs bounds the refs that one apply brings to a repository.
	maxNewRefs = 10_000
	stashRef   = "refs/stash"
)

// A checkout is a repository in a draft, as a sandbox has left it. Close its gitDir afterwards.
type checkout struct {
	gitDir tree
	// branch is what HEAD names, or [detached].
	branch string
	// refs also has made-up names, below refs/, for commits that only a detached HEAD or the list of stashes keeps.
	refs map[string]string
	head string
}

// gitDirOf returns the folder in the draft that a .git is or names, or "" if there is none.
func (s *session) gitDirOf(top string) (string, error) {
	name := join(top, ".git")
	if now, err := s.files.status(name); err != nil || now.Kind == folder {
		return name, err
	}
	pointer, err := s.files.text(name, unix.PathMax)
	target, found := strings.CutPrefix(strings.TrimSpace(pointer), "gitdir: ")
	if !found {
		return "", err
	}
	if !path.IsAbs(target) {
		target = path.Join(s.Folder, top, target)
	}
	for _, root := range []string{s.Folder, guestapi.WorkDir} {
		if inside, found := strings.CutPrefix(path.Clean(target), root+"/"); found && s.files.has(inside) {
			return inside, nil
		}
	}
	return "", nil
}

// badRefName matches what git does not take as a part of a ref's name.
var badRefName = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$`)

func isRefName(name string) bool {
	const maxBytes = 1024
	return strings.HasPrefix(name, "refs/") && len(name) <= maxBytes && !badRefName.MatchString(name)
}

// readCheckout reads a repository's refs without git, and passes over what git would not take.
func (s *session) readCheckout(gitDirName string, f format) (c checkout, err error) {
	if c.gitDir, err = s.files.sub(gitDirName); err != nil {
		return c, err
	}
	s.closers = append(s.closers, c.gitDir.close)
	if c.gitDir.has("reftable") {
		return c, refusal(`%s keeps its refs in a reftable; run "git refs migrate --ref-format=files" in the draft`,
			gitDirName)
	}
	c.refs = map[string]string{}
	add := func(name, id string) {
		if id = strings.TrimSpace(id); isRefName(name) && f.isID(id) {
			c.refs[name] = id
		}
	}
	packed, err := c.gitDir.text("packed-refs", maxRefsBytes)
	if err != nil {
		return c, err
	}
	for line := range strings.Lines(packed) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		add(name, id)
	}
	var count int
	err = c.gitDir.each("refs", func(name string, _ child) error {
		if count++; count > maxLooseRefs {
			return refusal(`%s has more than %d loose refs; run "git pack-refs --all" in the draft`, gitDirName,
				maxLooseRefs)
		}
		id, _ := c.gitDir.text(name, maxRefBytes) // git too passes over what it cannot read
		add(name, id)
		return s.ctx.Err()
	})
	if err != nil {
		return c, err
	}
	return c, c.readHeads(f)
}

func (c *checkout) readHeads(f format) error {
	head, err := c.gitDir.text("HEAD", maxRulesBytes)
	if err != nil {
		return err
	}
	head = strings.TrimSpace(head)
	c.branch = detached
	if branch, found := strings.CutPrefix(head, "ref: "); found && isRefName(branch) {
		c.branch, c.head = branch, c.refs[branch]
	} else if f.isID(head) {
		c.head = head
	}
	stashes, err := c.gitDir.text("logs/"+stashRef, maxRulesBytes)
	if err != nil {
		return err
	}
	for line := range strings.Lines(stashes) {
		if parts := strings.Fields(line); len(parts) > 1 && f.isID(parts[1]) && parts[1] != c.refs[stashRef] {
			c.refs[unnamedRef("stash", parts[1])] = parts[1]
		}
	}
	worktrees, err := c.gitDir.children("worktrees")
	for _, worktree := range worktrees {
		id, _ := c.gitDir.text("worktrees/"+worktree.name+"/HEAD", maxRefBytes)
		if id = strings.TrimSpace(id); f.isID(id) {
			c.refs[unnamedRef("detached", id)] = id
		}
	}
	return err
}

func unnamedRef(kind, id string) string { return "refs/" + kind + "-" + id[:12] }

func isUnnamed(name, id string) bool {
	return name == unnamedRef("stash", id) || name == unnamedRef("detached", id)
}

// tipOf returns the last commit of a branch.
func (c checkout) tipOf(branch string) string {
	if branch == c.branch {
		return c.head
	}
	return c.refs[branch]
}

// tipFor returns the last commit of the draft's branch.
// A submodule is as a rule on none, and a sandbox that commits there switches to one first.
func (c checkout) tipFor(top string, known repository) string {
	if top != "." && known.Branch == detached {
		return c.head
	}
	return c.tipOf(known.Branch)
}

func (c checkout) stashes() (ids []string) {
	for name, id := range c.refs {
		if name == stashRef || name == unnamedRef("stash", id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// fetchedTips returns the commits of the remote-tracking refs that a fetch has moved last, and no push.
// A sandbox could claim that of any.
func (c checkout) fetchedTips() (ids []string) {
	for name, id := range c.refs {
		if !strings.HasPrefix(name, "refs/remotes/") {
			continue
		}
		log, _ := c.gitDir.text("logs/"+name, maxRulesBytes) // without it, nothing says so
		last := log[strings.LastIndexByte(log, '\t')+1:]
		if strings.HasPrefix(last, "fetch") || strings.HasPrefix(last, "pull") {
			ids = append(ids, id)
		}
	}
	return ids
}

// news is what a draft's repository has, and the host's has not.
type news struct {
	checkout
	top string
	// tip is set if the draft's branch has moved, and moved has the other refs that have.
	tip   string
	moved map[string]string
}

func (n news) count() int {
	if n.tip != "" {
		return len(n.moved) + 1
	}
	return len(n.moved)
}

func (c checkout) newsTo(top string, known repository) news {
	n := news{checkout: c, top: top, moved: map[string]string{}}
	if tip := c.tipFor(top, known); tip != known.Head && tip != known.Refs[known.Branch] {
		n.tip = tip
	}
	for name, id := range c.refs {
		if name != known.Branch && id != known.Refs[name] {
			n.moved[name] = id
		}
	}
	if c.branch == detached && known.Branch != detached && c.head != "" &&
		known.Refs[unnamedRef("detached", c.head)] == "" {
		n.moved[unnamedRef("detached", c.head)] = c.head
	}
	for name, id := range n.moved {
		if isUnnamed(name, id) && (id == known.Head || id == n.tip || known.hasRefTo(id)) {
			delete(n.moved, name)
		}
	}
	return n
}

func (r repository) hasRefTo(id string) bool {
	for _, known := range r.Refs {
		if known == id {
			return true
		}
	}
	return false
}

// readNews returns the news of each repository that the host has too, with inner repositories first.
func (s *session) readNews() (all []news, err error) {
	tops := sorted(s.Repositories)
	slices.SortStableFunc(tops, func(a, b string) int { return depth(b) - depth(a) })
	for _, top := range tops {
		gitDir, err := s.gitDirOf(top)
		if err != nil {
			return nil, err
		}
		if gitDir == "" {
			continue
		}
		c, err := s.readCheckout(gitDir, s.Repositories[top].Format)
		if err != nil {
			return nil, err
		}
		if n := c.newsTo(top, s.Repositories[top]); n.count() > 0 {
			all = append(all, n)
		}
	}
	return all, nil
}

func depth(name string) int {
	if name == "." {
		return 0
	}
	return strings.Count(name, "/") + 1
}
