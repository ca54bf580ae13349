package draft

import (
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

// An account is the user and the group of a folder, as the server sees them.
type account struct {
	uid, gid int
	// isOutsider says that the user is not in that group, as after chown without one.
	isOutsider bool
}

func ownerOf(stat *unix.Stat_t) account {
	owner := account{uid: int(stat.Uid), gid: int(stat.Gid)}
	if owner.uid != 0 {
		known := lookUp(owner)
		owner.isOutsider = known.Gid != owner.gid && !slices.Contains(known.Sgids, owner.gid)
	}
	return owner
}

// lookUp takes a user whom the machine's files do not name to be in the folder's group, unless that is root's.
func lookUp(owner account) user.ExecUser {
	unnamed := user.ExecUser{Uid: owner.uid, Gid: owner.gid}
	if owner.gid == 0 {
		unnamed.Gid = ids.Nobody
	}
	known, err := user.GetExecUserPath(strconv.Itoa(owner.uid), &unnamed, "/etc/passwd", "/etc/group")
	if err != nil {
		return unnamed
	}
	return *known
}

// may reports whether the user has some permissions, such as [unix.R_OK]. Of their groups, only the folder's counts.
func (a account) may(stat *unix.Stat_t, permissions uint32) bool {
	switch {
	// In an ordinary user's server, that user is root, and all others are nobody.
	case a.uid == 0 && int(stat.Uid) != ids.Nobody || int(stat.Uid) == a.uid:
		return true
	case int(stat.Gid) == a.gid && !a.isOutsider:
		return stat.Mode>>3&permissions == permissions
	}
	return stat.Mode&permissions == permissions
}

// check is may for an open file.
func (a account) check(opened *os.File, permissions uint32) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(opened.Fd()), &stat); err != nil || a.may(&stat, permissions) {
		return err
	}
	return &fs.PathError{Op: "open", Path: opened.Name(), Err: unix.EACCES}
}
