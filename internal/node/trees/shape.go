package trees

import (
	"os"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

// A Shape says how a tree that sandboxes change is kept in layers. Its functions take paths within it, and may be nil.
//
// For example, a series of snapshots of a workspace is: [Shape.Scan] it, find the [Delta] from the scan before,
// and [Delta.Write] that as a layer. A [Stack] reads the layers as one tree, and can merge them or put that tree back.
type Shape struct {
	Overlay Overlay
	// Upper says that the tree is an overlay's upper layer, so that its whiteouts and marks count.
	Upper bool
	// Owner has the ids of its files. With [ids.Plain], any owner is kept as it is.
	Owner ids.Range
	// Omits tells the entries that no layer gets.
	Omits func(name string) bool
	// Immutable tells the files that nothing writes to. They are linked and not copied, and count as taking no disk.
	Immutable func(name string) bool
	// Accrues tells the entries that [Stack.Restore] never deletes.
	Accrues func(name string) bool
}

func holds(test func(string) bool, name string) bool { return test != nil && test(name) }

// copierTo returns what copies single entries of such a tree to below a folder.
func (s Shape) copierTo(top *os.File) *copying {
	return &copying{Copier: Copier{From: s.Owner, To: s.Owner}, top: top, linked: map[uint64]string{}, dropsMarks: true}
}
