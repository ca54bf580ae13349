package disk

import "golang.org/x/sys/unix"

const (
	// inodeWorth is how much room a free inode counts as, so that a disk which runs out of them reads as full.
	inodeWorth = 64 << 10
	// crumbs is what a file system that refuses writes can have left.
	crumbs = 256 << 10
)

// Space is how a file system stands, in bytes.
type Space struct{ Size, Used, Free int64 }

// Full reports whether writes are likely to fail.
func (s Space) Full() bool { return s.Free < crumbs }

// SpaceAt returns the space of the file system that holds a path.
func SpaceAt(path string) (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return Space{}, err
	}
	space := Space{
		Size: int64(stat.Blocks) * stat.Bsize,
		Used: int64(stat.Blocks-stat.Bfree) * stat.Bsize,
		Free: int64(stat.Bavail) * stat.Bsize,
	}
	// A file system that has no fixed number of inodes, such as Btrfs, reports none.
	if stat.Files > 0 && stat.Ffree < uint64(space.Free/inodeWorth) {
		space.Free = int64(stat.Ffree) * inodeWorth
	}
	return space, nil
}
