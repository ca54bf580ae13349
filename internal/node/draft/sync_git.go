package draft

import (
	"errors"
	"io"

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
	isClean := c.branch == known.Branch && c.head == known.Head && !c.gitDir.has("MERGE_HEAD") &&
		(host.branch == known.Branch || c.refs[host.branch] == known.Refs[host.branch])
	// While the sandbox is on a branch of its own, the draft's follows the host's. A switch back would revert that.
	if tip := host.refs[known.Branch]; c.branch != known.Branch && c.branch != detached && tip != "" &&
		c.refs[known.Branch] == known.Head && c.gitDir.writeText(known.Branch, tip+"\n") == nil {
		known.Head, known.Refs[known.Branch], known.Versions = tip, tip, nil
	}
	for name, id := range host.refs {
		isCheckedOut := name == c.branch || name == known.Branch
		if c.refs[name] == id || isCheckedOut && !isClean || !isCheckedOut && c.refs[name] != known.Refs[name] {
			continue
		}
		// It fails if a ref of the draft's own is in the way.
		if c.gitDir.writeText(name, id+"\n") == nil {
			known.Refs[name] = id
		}
	}
	if !isClean {
		return nil
	}
	if host.head != known.Head {
		known.Versions = nil
	}
	// What a sandbox has staged stays, as long as it is on top of the same commit.
	if host.head != known.Head || known.Index != "" && known.Index == digestIndex(c.gitDir, known.Format) {
		if err := s.copyIndex(c.gitDir, known, host); err != nil {
			return err
		}
	}
	known.Branch, known.Head = host.branch, host.head
	return c.gitDir.writeText("HEAD", headText(host.branch, host.head))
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
