package rootfs

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

// maxIDMaps bounds those that are kept for later mounts, since each USER of an image needs another.
const maxIDMaps = 256

// idMap returns a user namespace with the given mappings, which is how the kernel
// wants those of an id-mapped mount stated. Close it afterwards.
func (m *Mounter) idMap(uids, gids []syscall.SysProcIDMap) (*os.File, error) {
	key := fmt.Sprint(uids, gids)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idMaps[key] == nil {
		namespace, err := ids.NewUserNamespace(uids, gids)
		if err != nil {
			return nil, err
		}
		if len(m.idMaps) == maxIDMaps {
			for _, old := range m.idMaps {
				old.Close()
			}
			clear(m.idMaps)
		}
		m.idMaps[key] = namespace
	}
	return duplicate(m.idMaps[key])
}

func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}
