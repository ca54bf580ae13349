package rootfs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// These bound the work for submodules and worktrees, whose folders a sandbox can add to.
const maxGitLocks, maxGitEntries = 1024, 1_000_000

// gitSettings are the files that name programs, or another place for such files.
var gitSettings = []string{"config", "config.worktree", "commondir"}

// A gitGuard mounts parts of a checkout read-only: those that name programs for the host's git to run.
type gitGuard struct {
	top     int
	entries int
	locks   []string
	pinned  map[string]bool
}

// guardRepository guards the checkout at top, if it is one. The calling thread is in the
// sandbox's mount namespace, and will end. What is missing is made with the given id.
func guardRepository(top *os.File, user int) error {
	_, _ = unix.SetfsgidRetGid(user)
	_, _ = unix.SetfsuidRetUid(user)
	g := &gitGuard{top: int(top.Fd()), pinned: map[string]bool{".": true}}
	err := g.survey(".git")
	if g.entries == 0 && (errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)) {
		return g.lock(".git") // a file or a link that names the repository
	} else if err != nil {
		return fmt.Errorf("%w (%w)", ErrUnguardable, err)
	}
	for _, name := range g.locks {
		if err := errors.Join(g.pin(path.Dir(name)), g.lock(name)); err != nil {
			return fmt.Errorf("%w (%w)", ErrUnguardable, err)
		}
	}
	return nil
}

// survey finds what to lock in a folder and below it. An earlier sandbox may have
// disguised a submodule's repository, so any folder there is taken for one.
func (g *gitGuard) survey(folder string) error {
	folders, others, err := g.list(folder)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	if folder == ".git" || slices.Contains(others, "config") && slices.Contains(folders, "objects") {
		g.complete(folder)
		others = append(others, "hooks", "config")
	}
	for _, name := range gitSettings {
		if slices.Contains(others, name) {
			g.locks = append(g.locks, path.Join(folder, name))
		}
	}
	if slices.Contains(others, "hooks") || slices.Contains(folders, "hooks") {
		g.locks = append(g.locks, path.Join(folder, "hooks"))
	}
	if len(g.locks) > maxGitLocks {
		return fmt.Errorf("more than %d names to lock", maxGitLocks)
	}
	for _, name := range folders {
		if name == "hooks" || folder == ".git" && name != "modules" && name != "worktrees" {
			continue
		}
		if err := g.survey(path.Join(folder, name)); err != nil {
			return err
		}
	}
	return nil
}

// complete makes what a repository lacks, and a command could otherwise add.
func (g *gitGuard) complete(repository string) {
	if place, err := g.open(repository, 0); err == nil {
		// Either may be there already. If the user cannot make them, no command can.
		_ = unix.Mkdirat(int(place.Fd()), "hooks", 0o755)
		_ = unix.Mknodat(int(place.Fd()), "config", unix.S_IFREG|0o644, 0)
		place.Close()
	}
}

// pin makes mount points of a folder and of those above it, which then cannot be renamed to make room for others.
func (g *gitGuard) pin(folder string) error {
	if g.pinned[folder] {
		return nil
	}
	g.pinned[folder] = true
	if len(g.pinned) > maxGitLocks {
		return fmt.Errorf("more than %d folders to pin", maxGitLocks)
	}
	if err := g.pin(path.Dir(folder)); err != nil {
		return err
	}
	return g.mount(folder, 0, 0)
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

// list returns all the names in a folder that is no link.
func (g *gitGuard) list(name string) (folders, others []string, err error) {
	fd, err := unix.Openat2(g.top, name, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, nil, err
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	for g.entries <= maxGitEntries {
		entries, err := folder.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			return folders, others, nil
		} else if err != nil {
			return nil, nil, err
		}
		g.entries += len(entries)
		for _, entry := range entries {
			if entry.IsDir() {
				folders = append(folders, entry.Name())
			} else {
				others = append(others, entry.Name())
			}
		}
	}
	return nil, nil, fmt.Errorf("more than %d entries", maxGitEntries)
}
