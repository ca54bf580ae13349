package trees

import (
	"os"

	"golang.org/x/sys/unix"
)

// An Overlay is the prefix of the attributes in which overlayfs notes what became of a folder.
type Overlay string

// Only the machine's root may use the first, and only that one has redirects.
const (
	RootOverlay Overlay = "trusted.overlay."
	UserOverlay Overlay = "user.overlay."
)

// OverlayFor returns the kind of overlay that a server mounts.
func OverlayFor(rootless bool) Overlay {
	if rootless {
		return UserOverlay
	}
	return RootOverlay
}

// A Mark says how a folder of one layer joins the layers beneath. With the zero Mark, it joins the one at its path.
type Mark struct {
	// Opaque joins none. Redirect joins the one at another path, or of another name if it starts with no slash.
	Opaque   bool
	Redirect string
}

func (o Overlay) markOf(folder *os.File) Mark {
	var value [unix.PathMax]byte
	read := func(name string) string {
		n, _ := unix.Fgetxattr(int(folder.Fd()), string(o)+name, value[:]) // most folders have none
		return string(value[:max(n, 0)])
	}
	if read("opaque") == "y" {
		return Mark{Opaque: true}
	}
	if o == UserOverlay {
		return Mark{}
	}
	return Mark{Redirect: read("redirect")}
}

func (o Overlay) setMark(folder *os.File, m Mark) error {
	switch {
	case m.Opaque:
		return unix.Fsetxattr(int(folder.Fd()), string(o)+"opaque", []byte("y"), 0)
	case m.Redirect != "":
		return unix.Fsetxattr(int(folder.Fd()), string(o)+"redirect", []byte(m.Redirect), 0)
	}
	return nil
}

// Replaces reports whether a tree of a layer stands for itself, and hides the same tree in all layers beneath.
// Overlayfs does not look at the mark of a layer's top folder, so whoever mounts one must.
func Replaces(tree string) bool {
	folder, err := os.Open(tree)
	if err != nil {
		return false
	}
	defer folder.Close()
	return RootOverlay.markOf(folder).Opaque || UserOverlay.markOf(folder).Opaque
}

func isFolder(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// isWhiteout reports whether an entry is the device by which an overlay notes a deletion.
func isWhiteout(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}

func makeWhiteout(folder *os.File, name string) error {
	return unix.Mknodat(int(folder.Fd()), name, unix.S_IFCHR, 0)
}
