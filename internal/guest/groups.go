package guest

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"
)

// A membership is what one version of the file of groups says of one user.
type membership struct {
	user    string
	version fileVersion
	groups  []int
}

type fileVersion struct {
	device, inode uint64
	size          int64
	changed       unix.Timespec
}

// settleTime is how old a file must be to be cached. File times are coarse, so a newer one could change unnoticed.
const settleTime = 2 * time.Second

// lastMembership spares most calls the parsing of the file.
var lastMembership atomic.Pointer[membership]

// groupsOf returns a user's supplementary groups, which the caller must not change.
func groupsOf(name, file string) []int {
	var stat unix.Stat_t
	if unix.Stat(file, &stat) != nil {
		return nil
	}
	version := fileVersion{device: stat.Dev, inode: stat.Ino, size: stat.Size, changed: stat.Ctim}
	if last := lastMembership.Load(); last != nil && last.user == name && last.version == version {
		return last.groups
	}
	settled := time.Since(time.Unix(stat.Ctim.Unix())) > settleTime
	wasRead := false // a failure to open the file must not be cached
	hasUser := func(group user.Group) bool {
		wasRead = true
		return slices.Contains(group.List, name)
	}
	var groups []int
	for _, group := range lookUpAll(file, user.ParseGroupFilter, hasUser) {
		if group.Gid >= 0 && group.Gid <= maxID {
			groups = append(groups, group.Gid)
		}
	}
	slices.Sort(groups)
	groups = slices.Compact(groups)
	if settled && wasRead {
		lastMembership.Store(&membership{user: name, version: version, groups: groups})
	}
	return groups
}
