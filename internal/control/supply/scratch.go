package supply

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/node/pool"
)

// Volumes says which sandboxes get a volume as scratch space, and so a hard limit. The others get a plain folder, which is measured.
type Volumes int

// The choices.
const (
	NoVolumes Volumes = iota
	// VolumesOnRequest gives one to a sandbox whose disk_mb is not the default, while the disk has ample room.
	VolumesOnRequest
	AlwaysVolumes
)

// takeWithScratch takes a sandbox from the pool, with the kind of scratch space that it is due.
func (s *Supply) takeWithScratch(ctx context.Context, r pool.Request, sizeChosen bool) (*jail.Jail, error) {
	if s.Volumes == VolumesOnRequest && sizeChosen && s.Monitor.CanSpareVolume(int64(r.DiskMB)<<20) {
		// The launch checks again, since other calls may be taking volumes too.
		bounded := r
		bounded.Volume, bounded.LeaveFree = true, s.Monitor.Disk+int64(r.DiskMB)<<20
		if j, err := s.Pool.Take(ctx, bounded); !errors.Is(err, disk.ErrNoRoom) {
			return j, err
		}
	}
	return s.Pool.Take(ctx, r)
}

func noRoomError(diskMB int) error {
	refusal := api.Errorf(api.Unavailable, "the server cannot reserve a disk_mb of %d above its floor of free disk (--hard-disk-limit); ask for less, or try again when some sandboxes have ended", diskMB)
	refusal.RetryAfter = 10
	return refusal
}
