package guest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/mask"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

const (
	attributePrefix = "user."
	// maxAttributeBytes is about what ext4 has room for, and keeps a reply within its frame.
	maxAttributeBytes = 4096
)

func describe(name string, info fs.FileInfo) api.FileInfo {
	name = path.Clean(name)
	described := api.FileInfo{Name: path.Base(name), Path: name, Type: typeOf(info), Size: info.Size(), ModifiedAt: info.ModTime().UTC()}
	if described.ModifiedAt.Year() < 1 || described.ModifiedAt.Year() > 9999 {
		described.ModifiedAt = time.Time{} // which is all that JSON can say
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		described.Mode = fmt.Sprintf("%04o", stat.Mode&0o7777)
	}
	return described
}

func typeOf(info fs.FileInfo) string {
	return cmp.Or(map[fs.FileMode]string{0: api.TypeFile, fs.ModeDir: api.TypeDir, fs.ModeSymlink: api.TypeSymlink}[info.Mode().Type()], api.TypeOther)
}

// A describer tells all about files, with secrets masked. It remembers the names of accounts.
type describer struct {
	secrets       *mask.Set
	users, groups map[uint32]string
}

func (g *guest) newDescriber() *describer {
	return &describer{g.secrets.set.Load(), map[uint32]string{}, map[uint32]string{}}
}

// A place is a name in a folder that is open, so that no link on the way to it can lead into /proc.
type place struct {
	folder *os.File
	base   string
}

func openPlace(name string) (place, error) {
	folder, base := path.Split(strings.TrimRight(name, "/"))
	opened, _, err := open(cmp.Or(folder, "/"), unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOTDIR) {
		err = unix.ENOENT // nothing lies below a file
	}
	return place{opened, cmp.Or(base, ".")}, err
}

func (p place) path() string { return descriptorPath(p.folder) + "/" + p.base }
func (p place) close()       { p.folder.Close() }

func (d *describer) reply(name string, count int) (wire.Reply, error) {
	info, err := d.stat(name)
	return wire.Reply{File: info, Count: count}, err
}

func (d *describer) stat(name string) (api.FileInfo, error) {
	at, err := openPlace(name)
	if err != nil {
		return api.FileInfo{}, err
	}
	defer at.close()
	return d.describe(at, name)
}

func (d *describer) describe(at place, name string) (api.FileInfo, error) {
	info, err := os.Lstat(at.path())
	if err != nil {
		return api.FileInfo{}, err
	}
	described := describe(name, info)
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		described.Owner, described.Group = d.names(stat)
	}
	for key, value := range attributesOf(at.path(), unix.Llistxattr, unix.Lgetxattr) {
		if described.Attributes == nil {
			described.Attributes = map[string]string{}
		}
		described.Attributes[d.secrets.Mask(key)] = d.secrets.Mask(value)
	}
	if described.Type == api.TypeSymlink {
		described.Target, _ = os.Readlink(at.path()) // it may have gone
		if target, info, err := open(name, unix.O_PATH); err == nil {
			described.RealPath, _ = os.Readlink(descriptorPath(target))
			described.RealType = typeOf(info)
			target.Close()
		}
	}
	for _, text := range []*string{&described.Name, &described.Path, &described.Target, &described.RealPath} {
		*text = d.secrets.Mask(*text)
	}
	return described, nil
}

func (d *describer) names(stat *syscall.Stat_t) (owner, group string) {
	if d.users[stat.Uid] == "" {
		found, _ := lookUp("/etc/passwd", user.ParsePasswdFilter, func(u user.User) bool { return u.Uid == int(stat.Uid) })
		d.users[stat.Uid] = fmt.Sprintf("%.64s", cmp.Or(found.Name, strconv.Itoa(int(stat.Uid))))
	}
	if d.groups[stat.Gid] == "" {
		found, _ := lookUp("/etc/group", user.ParseGroupFilter, func(g user.Group) bool { return g.Gid == int(stat.Gid) })
		d.groups[stat.Gid] = fmt.Sprintf("%.64s", cmp.Or(found.Name, strconv.Itoa(int(stat.Gid))))
	}
	return d.users[stat.Uid], d.groups[stat.Gid]
}

// attributesOf leaves out what it cannot read, and what is past the bound.
func attributesOf(name string, list func(string, []byte) (int, error), get func(string, string, []byte) (int, error)) map[string]string {
	size, _ := list(name, nil)
	if size <= 0 {
		return nil
	}
	found, names, value, total := map[string]string{}, make([]byte, size), make([]byte, maxAttributeBytes), 0
	size, _ = list(name, names)
	for full := range bytes.SplitSeq(names[:max(size, 0)], []byte{0}) {
		key, ours := strings.CutPrefix(string(full), attributePrefix)
		if n, err := get(name, string(full), value); ours && err == nil && total+len(key)+n <= maxAttributeBytes {
			found[key], total = string(value[:n]), total+len(key)+n
		}
	}
	return found
}

func attributesOfOpen(file *os.File) map[string]string {
	return attributesOf(descriptorPath(file), unix.Listxattr, unix.Getxattr)
}

func setAttributes(file *os.File, attributes map[string]string) error {
	total := 0
	for name, value := range attributes {
		total += len(name) + len(value)
		err := unix.Fsetxattr(int(file.Fd()), attributePrefix+name, []byte(value), 0)
		switch {
		case total > maxAttributeBytes || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ERANGE) || errors.Is(err, unix.E2BIG):
			return api.Errorf(api.InvalidArgument, "attributes are more than a file has room for, which is under %d bytes", maxAttributeBytes)
		case err != nil:
			return err
		}
	}
	return nil
}
