package guest

import (
	"cmp"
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
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
)

func describe(name string, info fs.FileInfo) api.FileInfo {
	name = path.Clean(name)
	described := api.FileInfo{
		Name:       path.Base(name),
		Path:       name,
		Type:       typeOf(info),
		Size:       info.Size(),
		ModifiedAt: encodable(info.ModTime()),
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		described.Mode = fmt.Sprintf("%04o", stat.Mode&0o7777)
	}
	return described
}

// encodable returns the zero time for a year that JSON cannot encode.
func encodable(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

func typeOf(info fs.FileInfo) string {
	switch info.Mode().Type() {
	case 0:
		return api.TypeFile
	case fs.ModeDir:
		return api.TypeDir
	case fs.ModeSymlink:
		return api.TypeSymlink
	default:
		return api.TypeOther
	}
}

// A describer reports the metadata of files, with secrets masked. It caches the names of accounts.
type describer struct {
	secrets       *mask.Set
	users, groups map[uint32]string
}

func (g *guest) newDescriber() *describer {
	return &describer{g.secrets.set.Load(), map[uint32]string{}, map[uint32]string{}}
}

func (d *describer) reply(name string, count int) (guestapi.Reply, error) {
	info, err := d.stat(name)
	return guestapi.Reply{File: info, Count: count}, err
}

func (d *describer) stat(name string) (api.FileInfo, error) {
	// To a caller /work is a folder, even where it is a link to the workspace's place.
	if strings.TrimRight(name, "/") == guestapi.WorkDir {
		name += "/."
	}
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
		described.UID, described.GID = new(int(stat.Uid)), new(int(stat.Gid))
		described.AccessedAt = encodable(time.Unix(stat.Atim.Unix()))
		described.ChangedAt = encodable(time.Unix(stat.Ctim.Unix()))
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
		found, _ := lookUp("/etc/passwd", user.ParsePasswdFilter, func(u user.User) bool {
			return u.Uid == int(stat.Uid)
		})
		d.users[stat.Uid] = fmt.Sprintf("%.64s", cmp.Or(found.Name, strconv.Itoa(int(stat.Uid))))
	}
	if d.groups[stat.Gid] == "" {
		found, _ := lookUp("/etc/group", user.ParseGroupFilter, func(g user.Group) bool {
			return g.Gid == int(stat.Gid)
		})
		d.groups[stat.Gid] = fmt.Sprintf("%.64s", cmp.Or(found.Name, strconv.Itoa(int(stat.Gid))))
	}
	return d.users[stat.Uid], d.groups[stat.Gid]
}
