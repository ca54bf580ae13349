package draft

import (
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// temporaryPrefix starts the name of a file that is being written. No listing has such a name.
const temporaryPrefix = ".sublet-new-"

// A newFile is a file or a link to be made.
type newFile struct {
	entry
	// modified is its time in nanoseconds, or 0 for now.
	modified int64
	durable  bool
	fill     func(io.Writer) error
}

// create makes a file at a free place. After an error, a part of it may be there.
func (p place) create(n newFile) error {
	var err error
	if n.Kind == link {
		err = p.createLink(n)
	} else {
		err = p.createRegular(n)
	}
	if err != nil || n.modified == 0 {
		return err
	}
	return p.setTime(n.modified)
}

func (p place) createLink(n newFile) error {
	var target strings.Builder
	if err := n.fill(&target); err != nil {
		return err
	}
	if err := unix.Symlinkat(target.String(), p.fd(), p.name); err != nil {
		return err
	}
	return p.chown()
}

func (p place) createRegular(n newFile) error {
	made, err := openAt(p.fd(), p.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0)
	if err != nil {
		return err
	}
	err = n.fill(made)
	if err == nil && p.owner != (account{}) {
		err = made.Chown(p.owner.uid, p.owner.gid)
	}
	if err == nil {
		err = unix.Fchmod(int(made.Fd()), n.Perm)
	}
	if err == nil && n.durable {
		err = made.Sync()
	}
	return errors.Join(err, made.Close())
}

func (p place) chown() error {
	return unix.Fchownat(p.fd(), p.name, p.owner.uid, p.owner.gid, unix.AT_SYMLINK_NOFOLLOW)
}

func (p place) setTime(modified int64) error {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(modified)}
	return unix.UtimesNanoAt(p.fd(), p.name, times, unix.AT_SYMLINK_NOFOLLOW)
}

// replace puts a file in its place in one step, if ready then agrees. The tag tells this writer's files from others'.
func (t tree) replace(name, tag string, n newFile, ready func() error) error {
	return t.at(name, func(p place) error {
		temporary := p
		temporary.name = temporaryPrefix + tag
		_ = unix.Unlinkat(p.fd(), temporary.name, 0) // which a crash may have left
		err := temporary.create(n)
		if err == nil && ready != nil {
			err = ready()
		}
		if err == nil {
			err = unix.Renameat(p.fd(), temporary.name, p.fd(), p.name)
		}
		if err != nil {
			_ = unix.Unlinkat(p.fd(), temporary.name, 0)
		}
		return err
	})
}

// writeText writes a file of Sublet's own making, and the folders above it.
func (t tree) writeText(name, text string) error {
	if err := t.makeFolders(path.Dir(name)); err != nil {
		return err
	}
	return t.replace(name, "text", newFile{entry: entry{Kind: file, Perm: 0o644}, fill: func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}}, nil)
}

// copyFrom copies a file with its time, and makes the folders above it. It does nothing if there is no such file.
func (t tree) copyFrom(source tree, from, to string) error {
	content, now, err := source.content(from, file)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer content.Close()
	if err := t.makeFolders(path.Dir(to)); err != nil {
		return err
	}
	copied := newFile{entry: entry{Kind: file, Perm: now.Perm | 0o444}, modified: now.Modified}
	copied.fill = func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	}
	return t.replace(to, "copy", copied, nil)
}

func (t tree) makeFolder(name string, perm uint32) error {
	err := t.at(name, func(p place) error {
		if err := unix.Mkdirat(p.fd(), p.name, perm); err != nil {
			return err
		}
		return p.chown()
	})
	if err != nil {
		return err
	}
	return t.chmod(name, perm) // whatever the server's umask
}

func (t tree) makeFolders(name string) error {
	if t.has(name) {
		return nil
	}
	if err := t.makeFolders(path.Dir(name)); err != nil {
		return err
	}
	if err := t.makeFolder(name, 0o755); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// chmod keeps the set-group-id and sticky bits of a folder.
func (t tree) chmod(name string, perm uint32) error {
	opened, err := t.open(name, unix.O_PATH)
	if err != nil {
		return err
	}
	defer opened.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(opened.Fd()), &stat); err != nil {
		return err
	}
	if statusOf(&stat).Kind == folder {
		perm |= stat.Mode & (unix.S_ISGID | unix.S_ISVTX)
	}
	if t.foreign && t.owner.uid != 0 && int(stat.Uid) != t.owner.uid {
		return &os.PathError{Op: "chmod", Path: name, Err: unix.EPERM}
	}
	return unix.Chmod(descriptorPath(opened), perm)
}

// descriptorPath names the very file that is open.
func descriptorPath(opened *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(opened.Fd())) }

// remove removes a file, a link or an empty folder, if it is there.
func (t tree) remove(name string, k kind) error {
	flags := 0
	if k == folder {
		flags = unix.AT_REMOVEDIR
	}
	if err := t.at(name, func(p place) error { return unix.Unlinkat(p.fd(), p.name, flags) }); !isAbsent(err) {
		return err
	}
	return nil
}

// removeAll removes a path with all that is in it.
func (t tree) removeAll(name string) error {
	children, err := t.children(name)
	for _, c := range children {
		err = errors.Join(err, t.removeAll(join(name, c.name)))
	}
	now, statusErr := t.status(name)
	if err = errors.Join(err, statusErr); err != nil {
		return err
	}
	return t.remove(name, now.Kind)
}

// linkFrom gives a file of another tree a second name in this one, or copies it where that cannot be done.
// The file must then never be written to, since it may be the host's own.
func (t tree) linkFrom(source tree, from, to string) error {
	parent, err := source.open(path.Dir(from), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer parent.Close()
	return t.at(to, func(p place) error { return p.linkFrom(source, parent, from) })
}

// linkFrom is [tree.linkFrom] for a file whose folder is open.
func (p place) linkFrom(source tree, parent *os.File, from string) error {
	err := unix.Linkat(int(parent.Fd()), path.Base(from), p.fd(), p.name, 0)
	if !errors.Is(err, unix.EXDEV) && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EMLINK) {
		return err
	}
	now, err := source.status(from)
	if err != nil || !now.hasContent() {
		return err
	}
	content, now, err := source.content(from, now.Kind)
	if err != nil {
		return err
	}
	defer content.Close()
	return p.create(newFile{entry: now.entry, modified: now.Modified, fill: func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	}})
}

// maxSyncedSingly is the number of files past which one sync of the file system is quicker than one for each.
const maxSyncedSingly = 64

// syncNames returns when the names of some paths are on disk, and if there are many, their content too.
func (t tree) syncNames(names []string) error {
	if len(names) > maxSyncedSingly {
		return unix.Syncfs(int(t.top.Fd()))
	}
	parents := pathSet{}
	for _, name := range names {
		parents[path.Dir(name)] = true
	}
	for name := range parents {
		parent, err := t.open(name, unix.O_DIRECTORY)
		if isAbsent(err) {
			continue
		} else if err != nil {
			return err
		}
		if err := errors.Join(parent.Sync(), parent.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (p place) status() (status, error) {
	var stat unix.Stat_t
	err := lstatAt(p.parent, p.name, &stat)
	return statusOf(&stat), err
}

// rename gives a path another name in its folder, which must be free.
func (t tree) rename(name, base string) error {
	return t.at(name, func(p place) error { return unix.Renameat(p.fd(), p.name, p.fd(), base) })
}
