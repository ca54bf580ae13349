package guest

import (
	"io"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

// An account is a user of the sandbox.
type account struct {
	name, home string
	uid, gid   int
}

// ownUID is 0, or the default user's where the server has a single id to give.
var ownUID = os.Getuid()

func findAccount(name string) (account, error) {
	switch {
	case name == "" || name == wire.UserName:
		return account{wire.UserName, wire.UserHome, wire.UserID, wire.UserID}, nil
	case name == "root" && ownUID == 0:
		return account{"root", "/root", 0, 0}, nil
	}
	found, exists := lookUp("/etc/passwd", user.ParsePasswdFilter, func(u user.User) bool { return u.Name == name || "#"+strconv.Itoa(u.Uid) == name })
	if !exists {
		return account{}, api.Errorf(api.InvalidArgument, wire.NoSuchUser+"; leave it out, or see /etc/passwd")
	}
	if ownUID != 0 {
		return account{}, api.Errorf(api.Unsupported, `user can only be "user" here, because the server has no subordinate ids; "sublet doctor" tells the operator how to add them`)
	}
	return account{found.Name, found.Home, found.Uid, found.Gid}, nil
}

// lookUp finds an entry in a file of accounts. A command may have put anything there.
func lookUp[T any](name string, parse func(io.Reader, func(T) bool) ([]T, error), match func(T) bool) (found T, exists bool) {
	const maxBytes = 4 << 20
	file, _, err := openRegular(name, os.O_RDONLY)
	if err != nil {
		return found, false
	}
	defer file.Close()
	if all, _ := parse(io.LimitReader(file, maxBytes), match); len(all) > 0 {
		return all[0], true
	}
	return found, false
}

// credential returns what a child must switch to, or nil if it is right already.
func (a account) credential() *syscall.Credential {
	if a.uid == ownUID && a.gid == ownUID {
		return nil
	}
	return &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}
}

// do calls f on a thread that has the account's file permissions and no others.
func (a account) do(f func() error) error {
	if a.uid == ownUID {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer setFileIdentity(ownUID, ownUID)
	if !setFileIdentity(a.uid, a.gid) {
		return api.Errorf(api.InvalidArgument, "user has an id that this sandbox cannot take; ids go up to 65535")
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
