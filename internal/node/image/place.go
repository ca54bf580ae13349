package image

import (
	"path"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
)

// These are the kernel's limits for a path, and for one name in it.
const maxPlaceBytes, maxNameBytes = 4096, 255

// reservedFolders can have no mount in them.
var reservedFolders = []string{guestapi.WorkDir, "/proc", "/dev", "/sys", guestapi.OwnFolder}

// neededPaths must not be covered by a mount, though the folders among them can have one inside.
var neededPaths = append([]string{
	"/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share", "/usr/local/bin",
	"/etc", "/etc/ssl/certs", "/tmp", "/run", "/var/lib", guestapi.UserHome, KnownHosts,
}, systemFolders...)

// CheckPlace refuses a path at which no folder can be mounted in a sandbox.
func CheckPlace(place string) error {
	switch {
	case len(place) > maxPlaceBytes:
		return RefusePlace(place, "it is longer than 4096 bytes")
	case strings.Contains(place, "\x00"):
		return RefusePlace(place, "it has a NUL byte")
	case !path.IsAbs(place):
		return RefusePlace(place, "it is not an absolute path")
	case path.Clean(place) != place:
		return RefusePlace(place, `it has "." or ".." in it, or a slash too many`)
	case place == "/":
		return RefusePlace(place, "it would cover all of the sandbox's files")
	}
	for name := range strings.SplitSeq(place, "/") {
		if len(name) > maxNameBytes {
			return RefusePlace(place, "a name in it is longer than 255 bytes")
		}
	}
	for _, reserved := range reservedFolders {
		if disk.Within(place, reserved) {
			return RefusePlace(place, "a sandbox has its own "+reserved)
		}
	}
	for _, needed := range neededPaths {
		if disk.Within(needed, place) {
			return RefusePlace(place, "it would cover "+needed+", which a sandbox needs")
		}
	}
	return nil
}

// RefusePlace returns the error that tells a caller why no folder can be mounted at a path.
func RefusePlace(place, reason string) error {
	return api.Errorf(api.InvalidArgument, "no folder can be mounted at %.256q: %s; choose another path", place, reason)
}
