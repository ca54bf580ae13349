package rootfs

import (
	"fmt"
	"os"
	"syscall"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

// idMap returns a user namespace with the given mappings, which is how the kernel
// wants those of an id-mapped mount stated. The caller must not close it.
func (m *Mounter) idMap(uids, gids []syscall.SysProcIDMap) (*os.File, error) {
	key := fmt.Sprint(uids, gids)
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.idMaps[key]; known != nil {
		return known, nil
	}
	namespace, err := ids.NewUserNamespace(uids, gids)
	if err == nil {
		m.idMaps[key] = namespace
	}
	return namespace, err
}
