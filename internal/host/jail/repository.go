package jail

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// maxRepositoryFolders bounds the mounts for submodules, whose folders a sandbox can add to.
const maxRepositoryFolders = 256

// A gitGuard mounts the parts of a checkout that name programs for the host's git to run, so that they cannot be changed.
type gitGuard struct {
	top     int
	folders int
}

// guardRepository guards the checkout at top, if it is one. The calling thread is in the
// sandbox's mount namespace, and will end. What is missing is made with the given id.
func guardRepository(top *os.File, user int) error {
	_, _ = unix.SetfsgidRetGid(user)
	_, _ = unix.SetfsuidRetUid(user)
	g := &gitGuard{top: int(top.Fd())}
	if names, err := g.list(".git"); err == nil {
		return g.repository(".git", names)
	}
	return g.lock(".git") // a file that names the repository, if anything
}

func (g *gitGuard) repository(folder string, names []string) error {
	if g.folders++; g.folders > maxRepositoryFolders {
		return fmt.Errorf("the checkout has more than %d submodules", maxRepositoryFolders)
	}
	// A mount point cannot be renamed, to make room for another.
	errs := []error{g.mount(folder, 0, 0)}
	if folder != ".git" && !slices.Contains(names, "HEAD") {
		// It only holds the repositories of submodules.
		for _, name := range names {
			errs = append(errs, g.descend(path.Join(folder, name)))
		}
		return errors.Join(errs...)
	}
	if place, err := g.open(folder, 0); err == nil {
		// Either may be there already. If the user cannot make them, no command can.
		_ = unix.Mkdirat(int(place.Fd()), "hooks", 0o755)
		_ = unix.Mknodat(int(place.Fd()), "config", unix.S_IFREG|0o644, 0)
		place.Close()
	}
	for _, name := range []string{"hooks", "config", "config.worktree", "commondir", "worktrees"} {
		errs = append(errs, g.lock(path.Join(folder, name)))
	}
	return errors.Join(append(errs, g.descend(path.Join(folder, "modules")))...)
}

func (g *gitGuard) descend(folder string) error {
	if names, err := g.list(folder); err == nil {
		return g.repository(folder, names)
	}
	return nil
}

// lock makes a path read-only and, if it is a link, also what it leads to within the checkout.
func (g *gitGuard) lock(name string) error {
	err := g.mount(name, 0, unix.MOUNT_ATTR_RDONLY)
	var stat unix.Stat_t
	if unix.Fstatat(g.top, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		err = errors.Join(err, g.mount(name, unix.O_NOFOLLOW, unix.MOUNT_ATTR_RDONLY))
	}
	return err
}

// mount mounts a path on itself, if it exists within the checkout.
func (g *gitGuard) mount(name string, flags, attributes uint64) error {
	place, err := g.open(name, flags)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EXDEV) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer place.Close()
	mount, err := cloneMountAt(int(place.Fd()), "", unix.AT_RECURSIVE, unix.MountAttr{Attr_set: attributes})
	if err == nil {
		defer mount.Close()
		err = attachMount(mount, place)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (g *gitGuard) open(name string, flags uint64) (*os.File, error) {
	return resolve(g.top, name, unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_MAGICLINKS})
}

// list returns the first names in a folder that is no link.
func (g *gitGuard) list(name string) ([]string, error) {
	fd, err := unix.Openat2(g.top, name, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, err
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	names, _ := folder.Readdirnames(4 * maxRepositoryFolders) // an empty one ends at once
	return names, nil
}
