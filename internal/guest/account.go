package guest

import (
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// An account is a user of the sandbox.
type account struct {
	name, home string
	uid, gid   int
	groups     []int // the supplementary ones
}

// ownUID is 0, or the default user's where the server has a single id to give.
var ownUID = os.Getuid()

// maxID is the last id that a sandbox has.
const maxID = 65535

func findAccount(name string) (account, error) {
	a, err := findUser(name)
	if err != nil || ownUID != 0 {
		return a, err
	}
	a.groups = groupsOf(a.name, "/etc/group")
	if own := imageUser.Load(); own != nil && own.UID == a.uid && !slices.Contains(a.groups, a.gid) {
		a.groups = append(a.groups, a.gid) // as in a container
	}
	return a, nil
}

func findUser(name string) (account, error) {
	if uid, gid, isPair := parseIDs(name); isPair && ownUID == 0 {
		return account{name: strconv.Itoa(uid), home: "/", uid: uid, gid: gid}, nil
	}
	switch own := imageUser.Load(); {
	case own != nil && name == "":
		return account{name: own.Name, home: own.Home, uid: own.UID, gid: own.GID}, nil
	case name == "root" && ownUID == 0:
		return account{name: "root", home: "/root"}, nil
	case own != nil && own.UID != 0: // so /etc/passwd says who the sandbox's user is
	case name == "" || name == guestapi.UserName:
		return account{
			name: guestapi.UserName,
			home: guestapi.UserHome,
			uid:  guestapi.UserID,
			gid:  guestapi.UserID,
		}, nil
	}
	found, exists := lookUp("/etc/passwd", user.ParsePasswdFilter, func(u user.User) bool {
		return u.Name == name || "#"+strconv.Itoa(u.Uid) == name
	})
	if !exists {
		return account{}, api.Errorf(api.InvalidArgument,
			guestapi.NoSuchUser+": %.64q; leave it out, or see /etc/passwd", name)
	}
	if ownUID != 0 {
		return account{}, api.Errorf(api.Unsupported,
			`user can only be "user" here, because the server has no subordinate ids; `+
				`"sublet doctor" tells the operator how to add them`)
	}
	if own := imageUser.Load(); own != nil && own.UID == found.Uid {
		found.Name = own.Name // by which /etc/group knows it
	}
	return account{name: found.Name, home: found.Home, uid: found.Uid, gid: found.Gid}, nil
}

// parseIDs reads a user of the form UID:GID.
func parseIDs(name string) (uid, gid int, isPair bool) {
	first, second, _ := strings.Cut(name, ":")
	user, userErr := strconv.ParseUint(first, 10, 16)
	group, groupErr := strconv.ParseUint(second, 10, 16)
	return int(user), int(group), userErr == nil && groupErr == nil
}

// lookUp returns the first entry that [lookUpAll] finds.
func lookUp[T any](
	name string, parse func(io.Reader, func(T) bool) ([]T, error), match func(T) bool,
) (found T, exists bool) {
	if all := lookUpAll(name, parse, match); len(all) > 0 {
		return all[0], true
	}
	return found, false
}

// lookUpAll finds entries in a file of accounts. A command may have put anything there.
func lookUpAll[T any](name string, parse func(io.Reader, func(T) bool) ([]T, error), match func(T) bool) []T {
	const maxBytes = 4 << 20
	file, _, err := openRegular(name, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	found, _ := parse(io.LimitReader(file, maxBytes), match)
	return found
}

// credential returns the ids that a child must switch to, or nil if it inherits the right ones.
func (a account) credential() *syscall.Credential {
	if a.uid == ownUID && a.gid == ownUID && a.groups == nil {
		return nil
	}
	credential := &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}
	for _, group := range a.groups {
		credential.Groups = append(credential.Groups, uint32(group))
	}
	return credential
}

// do calls f on a thread that has the account's file permissions and no others.
func (a account) do(f func() error) error {
	if a.uid == ownUID {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if a.groups != nil {
		// Unlike syscall.Setgroups, this changes only the calling thread.
		if err := unix.Setgroups(a.groups); err != nil {
			return err
		}
		defer func() { _ = unix.Setgroups(nil) }()
	}
	defer setFileIdentity(ownUID, ownUID)
	if !setFileIdentity(a.uid, a.gid) {
		return api.Errorf(api.InvalidArgument, "user has an id that this sandbox cannot take; ids go up to %d", maxID)
	}
	return f()
}

func setFileIdentity(uid, gid int) bool {
	_, _ = unix.SetfsgidRetGid(gid)
	_, _ = unix.SetfsuidRetUid(uid)
	// These calls report no failure, but an invalid id reads the current one back.
	nowGID, _ := unix.SetfsgidRetGid(-1)
	nowUID, _ := unix.SetfsuidRetUid(-1)
	return nowUID == uid && nowGID == gid
}
