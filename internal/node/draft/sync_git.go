package draft

import (
	"errors"
	"io"
	"maps"

	"golang.org/x/sys/unix"
)

// followRepository gives the draft the host's new refs, and its checkout too, unless the draft has commits of its own.
func (s *session) followRepository(top string) (moved bool, err error) {
	host, err := s.source.repositoryAt(s.ctx, top)
	if err != nil || host == nil || host.isOuter {
		return false, err
	}
	s.watcher.addRepository(host)
	known := s.Repositories[top]
	if host == s.followed[top] || host.format != known.Format {
		return false, nil
	}
	gitDirName, err := s.gitDirOf(top)
	if err != nil || gitDirName == "" {
		return false, err
	}
	unlock, err := s.lockIndex(gitDirName)
	if errors.Is(err, unix.EEXIST) {
		s.watcher.markStale() // a git is at work in the draft
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer unlock()
	c, err := s.readCheckout(gitDirName, known.Format)
	if err != nil {
		return false, err
	}
	if err := errors.Join(s.linkHistory(top, known, host), s.writeAlternates(c.gitDir, known)); err != nil {
		return false, err
	}
	known = known.clone()
	if err := s.followRefs(&known, c, host); err != nil {
		return false, err
	}
	s.Repositories[top] = known
	s.followed[top] = host
	return true, nil
}

func (s *session) followRefs(known *repository, c checkout, host *hostRepository) error {
	if err := followOperation(known, c, host); err != nil {
		return err
	}
	// A branch that was amended or reset has no commits to apply either, once an apply has seen it.
	isClean := c.branch == known.Branch && (c.head == known.Head || c.head == known.Refs[known.Branch]) &&
		!c.gitDir.has("MERGE_HEAD") && (host.branch == known.Branch || s.canFollow(*known, c, host, host.branch))
	var staged changes
	if isClean {
		var err error
		if staged, isClean, err = s.stagedInDraft(*known, c, host); err != nil {
			return err
		}
	}
	// While the sandbox is on a branch of its own, the draft's follows the host's. A switch back would revert that.
	if tip := host.refs[known.Branch]; c.branch != known.Branch && c.branch != detached && tip != "" &&
		c.refs[known.Branch] == known.Head && c.gitDir.writeText(known.Branch, tip+"\n") == nil {
		known.setHead(tip)
		known.Refs[known.Branch] = tip
	}
	for name, id := range host.refs {
		follows := isClean
		if name != c.branch && name != known.Branch {
			follows = c.refs[name] != id && s.canFollow(*known, c, host, name)
		}
		// It fails if a ref of the draft's own is in the way.
		if follows && (c.refs[name] == id || c.gitDir.writeText(name, id+"\n") == nil) {
			known.Refs[name] = id
			delete(known.Delivered, name)
		}
	}
	if !isClean {
		return nil
	}
	if err := s.followIndex(c.gitDir, known, host, staged); err != nil {
		return err
	}
	known.Branch = host.branch
	known.setHead(host.head)
	return c.gitDir.writeText("HEAD", headText(host.branch, host.head))
}

// followOperation ends the merge or rebase that the draft was made in, if the user has ended it and no sandbox has.
func followOperation(known *repository, c checkout, host *hostRepository) error {
	if !known.InOperation || host.isInOperation() {
		return nil
	}
	known.InOperation = false
	for _, name := range checkoutFiles {
		if c.head == known.Head && !exists(host.gitDir+"/"+name) {
			if err := c.gitDir.removeAll(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// canFollow reports whether a ref of the draft can become the host's, and lose none of a sandbox's commits.
func (s *session) canFollow(known repository, c checkout, host *hostRepository, name string) bool {
	if c.refs[name] != known.Refs[name] || !known.Delivered[name] {
		return c.refs[name] == known.Refs[name]
	}
	isMerged, _ := host.isAncestor(s.ctx, c.refs[name], host.refs[name]) // which fails for a tag of no commit
	return isMerged
}

// stagedInDraft returns what a sandbox has staged, of the paths that the user has not staged or committed since.
// It is false if the draft's index must stay as it is.
func (s *session) stagedInDraft(known repository, c checkout, host *hostRepository) (changes, bool, error) {
	index, err := c.gitDir.text("index", maxIndexBytes)
	if err != nil {
		return nil, false, err
	}
	now, err := parseIndex([]byte(index), known.Format)
	switch {
	case errors.Is(err, errUnmerged):
		return nil, known.Unmerged && !host.unmerged, nil // or else a sandbox may be resolving it
	case err != nil:
		return nil, host.head != c.head || host.branch != c.branch, nil
	case maps.Equal(now, host.staged):
		return nil, true, nil
	}
	history := host.git
	if c.head != known.IndexOf {
		q, err := s.quarantine(c, known.Format)
		if err != nil {
			return nil, false, err
		}
		history = q.git
	}
	given, err := history.files(s.ctx, c.head)
	if err != nil {
		return nil, true, unlessGitFailed(err) // the user has dropped that commit for good
	}
	for name, e := range known.Staged {
		if c.head == known.IndexOf || now[name] == e {
			setEntry(given, name, e)
		}
	}
	staged := between(given, now)
	maps.DeleteFunc(staged, func(name string, step change) bool { return host.staged[name] != step.Old })
	return staged, true, nil
}

// followIndex gives the draft the host's index, with some more changes staged.
func (s *session) followIndex(gitDir tree, known *repository, host *hostRepository, staged changes) error {
	if len(staged) == 0 {
		return s.copyIndex(gitDir, known, host)
	}
	private, files, err := s.scratchRepository(known.Format, nil)
	if err != nil {
		return err
	}
	if err := s.copyIndex(files, known, host); err != nil {
		return err
	}
	// Git takes no path or id that it would not have written itself, and the host's index then stands.
	if err := private.stageAll(s.ctx, staged, known.Format); unlessGitFailed(err) != nil {
		return err
	}
	return gitDir.copyIndexFrom(files)
}

// lockIndex takes git's own lock, which a commit holds until it has moved its branch.
func (s *session) lockIndex(gitDir string) (unlock func(), err error) {
	const mark = "held by Sublet\n"
	name := gitDir + "/index.lock"
	unlock = func() { _ = s.files.remove(name, file) } // the next sync knows it by its mark
	if left, _ := s.files.text(name, int64(len(mark))); left == mark {
		return unlock, nil
	}
	return unlock, s.files.at(name, func(p place) error {
		return p.create(newFile{entry: entry{Kind: file, Perm: 0o644}, fill: func(w io.Writer) error {
			_, err := io.WriteString(w, mark)
			return err
		}})
	})
}
