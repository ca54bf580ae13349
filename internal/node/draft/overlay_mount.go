package draft

import (
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
)

// mountOverlay moves the calling thread, which must end afterwards, to a new mount namespace that has the overlay.
func (s *session) mountOverlay() error {
	namespace, err := rootfs.NewNamespace()
	if err != nil {
		return err
	}
	defer namespace.Close()
	for _, name := range []string{workFolder, mergedFolder, hostFolder, lowerFolder} {
		if err := os.MkdirAll(s.path(name), 0o700); err != nil {
			return err
		}
	}
	// Relative paths need no escaping in the options.
	if err := os.Chdir(s.home); err != nil {
		return err
	}
	options := []string{"upperdir=" + upperLayer, "workdir=" + workFolder, "index=off", "metacopy=off"}
	if s.drafts.Rootless {
		options = append(options, "userxattr", "lowerdir="+lowerFolder)
		err = unix.Mount(s.drafts.layerPath(s.Layer), lowerFolder, "", unix.MS_BIND, "")
	} else {
		options = append(options, "redirect_dir=on", "lowerdir="+lowerFolder+":"+hostFolder)
		err = s.mountAsUsers()
	}
	if err != nil {
		return err
	}
	return unix.Mount("overlay", mergedFolder, "overlay", unix.MS_NOSUID|unix.MS_NODEV, strings.Join(options, ","))
}

// mountAsUsers mounts the layer and the host's folder so that the files of the folder's owner are the sandbox's user's.
func (s *session) mountAsUsers() error {
	layer, err := openOwn(s.drafts.layerPath(s.Layer), account{})
	if err != nil {
		return err
	}
	defer layer.close()
	stat, err := layer.lstat(treeName)
	if err != nil {
		return err
	}
	idMap, err := ids.NewUserNamespace(
		[]syscall.SysProcIDMap{{ContainerID: int(stat.Uid), HostID: s.User, Size: 1}},
		[]syscall.SysProcIDMap{{ContainerID: int(stat.Gid), HostID: s.User, Size: 1}})
	if err != nil {
		return err
	}
	defer idMap.Close()
	if err := mountMapped(layer, lowerFolder, idMap); err != nil {
		return err
	}
	host, err := openForeign(s.Folder)
	if isAbsent(err) {
		return nil // and the draft lives on without what it borrowed
	} else if err != nil {
		return err
	}
	defer host.close()
	return mountMapped(host, hostFolder, idMap)
}

func mountMapped(source tree, at string, idMap *os.File) error {
	mount, err := unix.OpenTree(int(source.top.Fd()), "",
		unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(mount)
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_RDONLY,
		Userns_fd: uint64(idMap.Fd())}
	if err := unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &attributes); err != nil {
		return err
	}
	return unix.MoveMount(mount, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
