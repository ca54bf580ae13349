// Package backup copies all that a running server keeps to one archive, and fills a new state folder from that.
//
// A backup is a gzipped tar archive of these, in this order:
//
//	sublet-backup.json             the manifest
//	logs/ID                        a command's output
//	workspaces/PROJECT/NAME        a workspace's files, or a draft's home
//	again/ID/PROJECT/NAME          the same again, if it has changed meanwhile
//	sandboxes/FOLDER/scratch       the files of a sandbox that lasts, and beside them its placeholders
//	layers/ID/files                a layer of an image, or a snapshot, and beside it its notes and its draft
//	sublet.db                      the database
//
// The database is copied first, and says what belongs in the backup. It is written last, once it
// has been made to fit the files. Owners are those that a sandbox sees, so any server can restore them.
package backup

import (
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// Format 1 has only the manifest, the database and the workspaces, with neither owners nor links nor holes.
const format = 2

const (
	manifestFile = "sublet-backup.json"
	secondCopies = "again"
	layerFiles   = "files"
)

type manifest struct {
	Format    int       `json:"format"`
	CreatedAt time.Time `json:"created_at"`
}

// A kind says how a server stores a tree.
type kind string

const (
	plainKind kind = "workspace"
	draftKind kind = "draft"
	// scratchKind has an overlay's layer for each mount, as a sandbox and a snapshot do.
	scratchKind kind = "scratch"
	imageKind   kind = "image"
)

// A note is what a restore must know of a tree before it has the database.
type note struct {
	Kind kind `json:"kind"`
	// Title names it for the operator.
	Title string `json:"title"`
	// Slot is its project's.
	Slot int `json:"slot"`
	// OnHost says that it lies on the host image, and Rootless that its server was not the machine's root.
	OnHost   bool `json:"on_host,omitempty"`
	Rootless bool `json:"rootless,omitempty"`
}

// ownerIn returns the ids that a server gives to such a tree.
func (n note) ownerIn(space ids.Space) ids.Range {
	if n.Kind == draftKind && space.Rootless() {
		return space.Range(n.Slot).WithServerID(guestapi.UserID)
	}
	return space.Range(n.Slot)
}

func (n note) layoutIn(space ids.Space, owner ids.Range) trees.Layout {
	overlay := trees.OverlayFor(space.Rootless())
	switch n.Kind {
	case draftKind:
		return draft.HomeLayout(overlay, owner)
	case plainKind:
		return trees.Layout{Owner: owner, Owned: "."}
	}
	return trees.Layout{Overlay: overlay, Owner: owner, Owned: "."}
}
