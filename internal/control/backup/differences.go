package backup

import (
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// What a server can lack that the backup's had, as it is told after the name of what it affects.
const (
	lostRenames    = "has a renamed folder that lacks the files from before its renaming; only root's server can show them"
	lostOwners     = "has files of users for whom this server has no ids, and that now have another owner"
	lostSystem     = "has changes to system folders, which only root's server can show"
	lostAttributes = "lacks extended attributes for which this file system has no room"
	lostDepth      = "lacks what was in a folder nested thousands deep"
	lostImage      = "cannot be used, nor can what lies on it, until the server has subordinate ids"
)

// compare names all that this server cannot show of a tree.
func (r *restorer) compare(n note, found trees.Findings) {
	if n.Kind == imageKind && r.Space.Mode == ids.Single {
		r.differs(n.Title, lostImage)
	}
	if found.LostRenames {
		r.differs(n.Title, lostRenames)
	}
	if found.LostAttributes {
		r.differs(n.Title, lostAttributes)
	}
	if found.TooDeep {
		r.differs(n.Title, lostDepth)
	}
	if found.LostOwners {
		r.differs(n.Title, lostOwners)
	}
	if n.Kind != scratchKind || !n.OnHost || !r.Space.Rootless() {
		return
	}
	for folder := range found.Filled {
		if image.NeedsWritableSystem(folder) {
			r.differs(n.Title, lostSystem)
		}
	}
}

// compareDraftNotes is for a snapshot of a draft, whose marks are in its notes.
func (r *restorer) compareDraftNotes(title, name string) error {
	notes, err := os.ReadFile(r.path(name))
	if err != nil {
		return err
	}
	renames, err := draft.HasRenames(notes)
	if renames && r.Space.Rootless() {
		r.differs(title, lostRenames)
	}
	return err
}

func (r *restorer) differs(title, how string) {
	// The title is the archive's, and goes to a terminal.
	line := strings.Join(strings.FieldsFunc(title, unicode.IsControl), " ") + " " + how
	if !slices.Contains(r.result.Differences, line) {
		r.result.Differences = append(r.result.Differences, line)
	}
}
