package bwrap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// openUpNetwork lets every user of the sandbox listen on any port and send pings, as in a container.
// It moves a throwaway thread to the sandbox's network namespace, to which these settings belong.
func (i *instance) openUpNetwork() error {
	err := i.guest.Load().withPidfd(func(pidfd int) error { return unix.Setns(pidfd, unix.CLONE_NEWNET) })
	if err != nil {
		return err
	}
	owner := i.spec.IDs
	for name, value := range map[string]string{
		"ip_unprivileged_port_start": "0",
		"ping_group_range":           fmt.Sprint(min(owner.Host(0), owner.Host(guestapi.UserID)), owner.Host(ids.Nobody)),
	} {
		err := os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0)
		// A container's /proc/sys may be read-only.
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.EROFS) {
			return err
		}
	}
	return nil
}
