package draft

import (
	"bytes"
	"encoding/gob"
	"slices"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// HomeLayout says how a draft's home, or a snapshot's layer of one, is kept in a backup.
// The pin stays behind with what the draft borrows.
func HomeLayout(overlay trees.Overlay, owner ids.Range) trees.Layout {
	shape := HomeShape(overlay)
	return trees.Layout{
		Overlay: overlay, Owner: owner, Owned: filesFolder, Immutable: shape.Immutable,
		Omits: func(name string) bool { return name == pinFile || shape.Omits(name) },
	}
}

// HasRenames reports whether the notes of a home have a borrowed folder that was renamed, which only root can show.
func HasRenames(encoded []byte) (bool, error) {
	var n notes
	err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&n)
	return slices.ContainsFunc(n.Marks, func(m mark) bool { return m.Redirect != "" }), err
}
