package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/image"
)

// sow gives a tree's upper layer the seeds that it lacks.
func (s *stager) sow(tree image.Tree) error {
	for _, seed := range tree.Seeds {
		if s.isWorkLink(seed.At) {
			continue
		}
		if err := s.makeSeed(tree, seed); err != nil {
			return fmt.Errorf("%s: %w", seed.At, err)
		}
	}
	return nil
}

// makeSeed follows no link, and changes nothing that an earlier start has left at the seed's place or on its way.
func (s *stager) makeSeed(tree image.Tree, seed image.Seed) error {
	how := unix.OpenHow{Flags: unix.O_DIRECTORY, Resolve: unix.RESOLVE_NO_SYMLINKS}
	parent, err := resolve(int(s.scratch.Fd()), tree.Scratch+path.Dir(seed.At), how)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	fd, name := int(parent.Fd()), path.Base(seed.At)
	if seed.Link != "" {
		err = unix.Symlinkat(seed.Link, fd, name)
	} else {
		err = unix.Mkdirat(fd, name, 0o700)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	owner := s.IDs.Host(seed.Owner)
	if err := unix.Fchownat(fd, name, owner, owner, unix.AT_SYMLINK_NOFOLLOW); err != nil || seed.Link != "" {
		return err
	}
	return os.Chmod(PathOf(parent)+"/"+name, seed.Mode)
}
