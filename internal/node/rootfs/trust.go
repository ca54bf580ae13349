package rootfs

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/image"
)

// addTrustFolder mounts the guest's place for lists of authorities, which takes memory only once it has some.
func (s *stager) addTrustFolder() error {
	target, err := mountPoint(image.Tree{At: guestapi.TrustFolder}, true)
	if err != nil {
		return err
	}
	defer target.Close()
	options := fmt.Sprintf("mode=0755,uid=%[1]d,gid=%[1]d,size=8m,nr_inodes=256", s.IDs.Host(0))
	return unix.Mount("tmpfs", PathOf(target), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, options)
}
