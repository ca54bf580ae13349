package draft

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/sublet-sh/sublet/api"
)

// Unapplied counts the work that would be lost with the draft.
func (d *Draft) Unapplied(ctx context.Context) (count api.Unapplied, err error) {
	err = d.use(ctx, func(s *session) (err error) {
		var digest string
		if count, digest, err = s.unapplied(); digest == s.Branched {
			count.Files, count.Refs = 0, 0
		}
		return err
	})
	return count, err
}

// unapplied also returns a digest of all that is not ignored.
func (s *session) unapplied() (count api.Unapplied, digest string, err error) {
	draft, err := s.viewDraft(selection{withIgnored: true, counts: isSaved})
	if err != nil {
		return count, "", err
	}
	sum := sha256.New()
	var folders int
	for _, name := range sorted(draft.changes) {
		switch step := draft.changes[name]; {
		case !step.isFile():
			folders++
		case draft.isIgnored(name):
			count.IgnoredFiles++
		default:
			count.Files++
			fmt.Fprintln(sum, name, step.New)
		}
	}
	// Folders mostly come and go with their files, and count only by themselves.
	if count == (api.Unapplied{}) {
		count.Files = folders
	}
	all, err := s.readNews()
	for _, n := range all {
		count.Refs += n.count()
		fmt.Fprintln(sum, n.top, n.tip, n.moved)
	}
	for _, top := range draft.checkouts {
		if s.hasOwnHistory(top) {
			count.Refs++
		}
	}
	return count, hexOf(sum), err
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
