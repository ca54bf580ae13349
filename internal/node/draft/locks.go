package draft

import (
	"slices"
	"sync"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

// folderLocks let readers share a folder of the host, and an apply have it alone, with all above and below it.
// A folder's lock is taken before a draft's.
type folderLocks struct {
	mu sync.Mutex
	// queue has those that are held and those that wait, in order of arrival.
	queue []*folderLock
}

type folderLock struct {
	folder   string
	alone    bool
	released chan struct{}
}

func (l *folderLocks) lock(folder string, alone bool) (unlock func()) {
	mine := &folderLock{folder, alone, make(chan struct{})}
	l.mu.Lock()
	ahead := slices.Clone(l.queue)
	l.queue = append(l.queue, mine)
	l.mu.Unlock()
	for _, other := range ahead {
		if (alone || other.alone) && (disk.Within(folder, other.folder) || disk.Within(other.folder, folder)) {
			<-other.released
		}
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.queue = slices.DeleteFunc(l.queue, func(other *folderLock) bool { return other == mine })
		close(mine.released)
	}
}
