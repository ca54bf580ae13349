package guest

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// What the sandbox's image has in the place of user and /work. Both are set before the first command.
var (
	imageUser    atomic.Pointer[guestapi.Account]
	imageWorkDir atomic.Pointer[string]
)

// workDir returns the folder in which commands and relative paths start.
func workDir() string {
	if folder := imageWorkDir.Load(); folder != nil {
		return *folder
	}
	return guestapi.WorkDir
}

// restoreWork makes /work again if a command has removed it, or no command could start to mend that.
// Where it fails, the command's start says why.
func restoreWork() {
	if unix.Mkdir(guestapi.WorkDir, 0o755) != nil {
		return
	}
	if owner, err := findAccount(""); err == nil {
		_ = unix.Lchown(guestapi.WorkDir, owner.uid, owner.gid)
	}
}

// useImage takes over the user and the variables of the sandbox's image.
func (g *guest) useImage(r *guestapi.Attach) {
	if r.User != nil {
		imageUser.Store(r.User)
	} else if home, isSet := r.Env["HOME"]; isSet && !userCanWrite(home) {
		delete(r.Env, "HOME") // it was meant for root
	}
	g.env.add(r.Env)
}

func userCanWrite(folder string) bool {
	user, err := findAccount("")
	return err == nil && user.do(func() error {
		return unix.Faccessat2(unix.AT_FDCWD, folder, unix.W_OK|unix.X_OK, unix.AT_EACCESS)
	}) == nil
}
