package rootfs

import (
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

// maxLinks is how many links the kernel follows in one path.
const maxLinks = 40

// guardGit makes .git read-only in the attached folder top, since what is in it names programs for the host's git
// to run. If it is a link, that is followed as on the host, where the folder is at hostPath. Each link and folder
// on the way becomes a mount point, which cannot be renamed or removed to make room for another.
func guardGit(top *os.File, hostPath string) error {
	hostPath = path.Join("/", hostPath)
	at := hostPath
	rest := []string{".git"}
	for links := 0; len(rest) > 0 && links <= maxLinks; {
		at = path.Join(at, rest[0])
		rest = rest[1:]
		if at == hostPath || !disk.Within(at, hostPath) {
			continue
		}
		target, err := pin(top, "./"+at[len(hostPath):], 0)
		if isAbsent(err) {
			return nil
		} else if err != nil {
			return err
		}
		if target == "" {
			continue
		}
		links++
		rest = append(strings.Split(target, "/"), rest...)
		at = path.Dir(at)
		if path.IsAbs(target) {
			at = "/"
		}
	}
	if !disk.Within(at, hostPath) || len(rest) > 0 {
		return nil
	}
	_, err := pin(top, "./"+at[len(hostPath):], unix.MOUNT_ATTR_RDONLY)
	return err
}

// pin mounts what is at a name on itself. If that is a link, it returns the link's target.
func pin(top *os.File, name string, attributes uint64) (target string, err error) {
	file, stat, err := lookUp(top, name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		attributes |= unix.MOUNT_ATTR_RDONLY
		if target, err = readLink(file); err != nil {
			return "", err
		}
	}
	if err := bindOpen(file, file, attributes); err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return target, nil
}
