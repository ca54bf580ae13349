package draft

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/sublet-sh/sublet/api"
)

// Work is what only a draft has.
type Work struct {
	api.Unapplied
	// Touched says that some files have a new time, which an apply of ignored files would pass on.
	Touched bool
	// digest is of all that is not ignored.
	digest string
}

// Unapplied counts the work that would be lost with the draft.
func (d *Draft) Unapplied(ctx context.Context) (work Work, err error) {
	err = d.use(ctx, func(s *session) (err error) {
		work, err = s.unapplied()
		if err == nil && work.digest == s.Branched && s.hostStillHas(s.BranchedTip) {
			work.Files, work.Refs = 0, 0
		}
		return err
	})
	return work, err
}

// hostStillHas reports whether a ref of the folder's repository leads to a commit.
func (s *session) hostStillHas(commit string) bool {
	if s.openHost() != nil {
		return false
	}
	host, err := s.source.repositoryAt(s.ctx, ".")
	if err != nil || host == nil {
		return false
	}
	beyond, err := host.run(s.ctx, "rev-list", "--max-count=1", commit, "--not", "--all")
	return err == nil && beyond == ""
}

func (s *session) unapplied() (work Work, err error) {
	draft, err := s.viewDraft(selection{withIgnored: true, counts: isSaved})
	if err != nil {
		return work, err
	}
	sum := sha256.New()
	var folders int
	for _, name := range sorted(draft.changes) {
		switch step := draft.changes[name]; {
		case !step.isFile():
			folders++
		case draft.isIgnored(name):
			work.IgnoredFiles++
		default:
			work.Files++
			fmt.Fprintln(sum, name, step.New)
		}
	}
	// Folders mostly come and go with their files, and count only by themselves.
	if work.Unapplied == (api.Unapplied{}) {
		work.Files = folders
	}
	all, err := s.readNews()
	for _, n := range all {
		work.Refs += n.count()
		fmt.Fprintln(sum, n.top, n.tip, n.moved)
	}
	for _, top := range draft.checkouts {
		if s.hasOwnHistory(top) {
			work.Refs++
		}
	}
	work.Touched, work.digest = len(draft.touched) > 0, hexOf(sum)
	return work, err
}

// hasOwnHistory reports whether a checkout that the draft does not know has refs that a sandbox has written.
// It is false for a linked worktree, whose commits are its repository's.
func (s *session) hasOwnHistory(top string) bool {
	if _, known := s.Repositories[top]; known {
		return false
	}
	gitDir, err := s.gitDirOf(top)
	if err != nil || gitDir == "" || s.files.has(gitDir+"/commondir") {
		return err != nil
	}
	isWritten := s.upper.has(gitDir+"/HEAD") || s.upper.has(gitDir+"/packed-refs")
	err = s.upper.each(gitDir+"/refs", func(_ string, c child) error {
		isWritten = isWritten || !c.isFolder
		return nil
	})
	return isWritten || err != nil
}
