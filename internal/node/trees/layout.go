package trees

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// A Layout says how one server stores a tree. An archive has the tree as a sandbox sees it, so
// a [Packer] and an [Unpacker] may have different layouts. Paths are within the tree, and functions may be nil.
type Layout struct {
	// OnChange, if set, is called when names change under a packer, which may then miss a file that was moved.
	OnChange func()
	// Overlay is empty for a tree that is no layer of an overlay, and so has no marks.
	Overlay Overlay
	// Owner has the ids of what is in the folder Owned, which is "." for the whole tree. The rest is the server's.
	Owner ids.Range
	Owned string
	// Omits tells the entries that no archive gets.
	Omits func(name string) bool
	// Immutable tells the files that may be hard links to those of another tree.
	Immutable func(name string) bool
}

func (l Layout) isOwned(name string) bool {
	return l.Owned == "." || l.Owned != "" && isWithin(name, l.Owned)
}

func isWithin(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

func (l Layout) idInArchive(name string, onDisk uint32) int {
	if !l.isOwned(name) {
		return 0
	}
	return l.Owner.Inside(int(onDisk), guestapi.UserID)
}

// carries tells the attributes that are a program's data. In a layer, user.overlay.* would be marks on some servers.
func (l Layout) carries(attribute string) bool {
	return isData(attribute) || l.Overlay == "" && strings.HasPrefix(attribute, "user.")
}

// An archive has attributes as GNU tar does, and marks as root's overlay does.
const (
	attributeRecord = "SCHILY.xattr."
	opaqueRecord    = attributeRecord + string(RootOverlay) + "opaque"
	redirectRecord  = attributeRecord + string(RootOverlay) + "redirect"
	// noteRecord is the one that every tar ignores.
	noteRecord = "comment"
)

var (
	escapeAttribute   = strings.NewReplacer("%", "%25", "=", "%3D")
	unescapeAttribute = strings.NewReplacer("%25", "%", "%3D", "=")
)

// These bound the open folders and the memory of a walk.
const (
	maxArchiveDepth = 4096
	maxArchivePath  = 256 << 10
)

// isLastFolder reports whether an archive has no room for what is in a folder.
func isLastFolder(at string, depth int) bool {
	return depth == maxArchiveDepth || len(at)+1+unix.NAME_MAX > maxArchivePath
}
