package image

import (
	"errors"
	"os"
	"strings"

	"github.com/moby/sys/user"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// ErrNoAccount means that a name is in neither a system's /etc/passwd nor its /etc/group.
var ErrNoAccount = errors.New("no such user or group")

// ErrLargeID comes with an account in which nobody's id stands for one that no sandbox has, as it does for files.
var ErrLargeID = errors.New("an id is above those of a sandbox")

// FindAccount returns what a system means by a USER, which has a name or a number, and perhaps ":" and a group.
func FindAccount(folder, spec string) (guestapi.Account, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return guestapi.Account{}, err
	}
	defer root.Close()
	f := furnisher{root: root}
	passwd, passwdErr := f.read("/etc/passwd")
	group, groupErr := f.read("/etc/group")
	if err := errors.Join(passwdErr, groupErr); err != nil {
		return guestapi.Account{}, err
	}
	passwd += "\n" + rootAccount + "/bin/sh"
	found, err := user.GetExecUser(spec, nil, strings.NewReader(passwd), strings.NewReader(group+"\n"+rootGroup))
	if err != nil {
		return guestapi.Account{}, ErrNoAccount
	}
	account := guestapi.Account{Home: found.Home, UID: min(found.Uid, ids.Nobody), GID: min(found.Gid, ids.Nobody)}
	name, _, _ := strings.Cut(spec, ":")
	hasItsID := func(u user.User) bool { return u.Uid == found.Uid }
	entries, _ := user.ParsePasswdFilter(strings.NewReader(passwd), hasItsID)
	for _, entry := range entries {
		if account.Name == "" || entry.Name == name {
			account.Name = entry.Name
		}
	}
	if account.Name == "" {
		account.Name, account.Home = guestapi.UserName, guestapi.UserHome
	}
	if max(found.Uid, found.Gid) > ids.Nobody {
		return account, ErrLargeID
	}
	return account, nil
}
