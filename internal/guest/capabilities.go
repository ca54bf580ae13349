package guest

import (
	"errors"

	"golang.org/x/sys/unix"
)

// sealCapabilities makes sure that no child of the calling thread can ever hold
// a capability beyond those that root has in a sandbox.
//
// Bubblewrap leaves the bounding set full in a user namespace that it did not
// make itself, so it grants the guest CAP_SETPCAP to finish the job. On gVisor it also has
// CAP_SYS_ADMIN, to mount its cgroup. The sets belong to threads, so the one that forks must do this itself.
func sealCapabilities() error {
	if unsealed, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SETPCAP, 0, 0, 0); err != nil || unsealed == 0 {
		return err
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	kept := sets[0].Permitted &^ (1<<unix.CAP_SETPCAP | 1<<unix.CAP_SYS_ADMIN)
	for capability := range 64 {
		if uint64(kept)&(1<<capability) != 0 {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break // past the kernel's last capability
		} else if err != nil {
			return err
		}
	}
	sets = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	return unix.Capset(&header, &sets[0])
}

// raiseCapabilities gives the calling thread back what it has lost by taking another user's file identity.
func raiseCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Effective = sets[0].Permitted
	return unix.Capset(&header, &sets[0])
}
