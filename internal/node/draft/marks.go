package draft

import (
	"errors"

	"golang.org/x/sys/unix"
)

// userOpaqueAttribute is [opaqueAttribute] in an ordinary user's overlay.
const userOpaqueAttribute = "user.overlay.opaque"

// A mark is how an overlay notes that a borrowed path was deleted, replaced or renamed.
type mark struct {
	Path             string
	Whiteout, Opaque bool
	Redirect         string
}

func findMarks(home string) ([]mark, error) {
	upper, err := openOwn(FilesIn(home), account{})
	if err != nil {
		return nil, err
	}
	defer upper.close()
	var marks []mark
	err = upper.each(".", func(name string, c child) error {
		found := mark{Path: name}
		if stat, err := upper.lstat(name); err == nil {
			found.Whiteout = stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
		}
		if c.isFolder {
			found.Opaque = upper.isOpaque(name)
			found.Redirect = upper.attribute(name, redirectAttribute)
		}
		if found != (mark{Path: name}) {
			marks = append(marks, found)
		}
		return nil
	})
	return marks, err
}

// isOpaque reports whether a folder of an upper layer hides the one beneath.
func (t tree) isOpaque(folder string) bool {
	return t.attribute(folder, opaqueAttribute) == "y" || t.attribute(folder, userOpaqueAttribute) == "y"
}

// attribute returns an extended attribute of a folder, or "".
func (t tree) attribute(folder, name string) string {
	opened, err := t.open(folder, unix.O_DIRECTORY)
	if err != nil {
		return ""
	}
	defer opened.Close()
	var value [unix.PathMax]byte
	n, _ := unix.Fgetxattr(int(opened.Fd()), name, value[:])
	return string(value[:max(n, 0)])
}

func (d *Draft) setMarks(marks []mark) error {
	upper, err := openOwn(d.Files(), d.user())
	if err != nil {
		return err
	}
	defer upper.close()
	for _, m := range marks {
		// The draft may have been in use as it was copied.
		if err := d.restoreMark(upper, m); err != nil && !isAbsent(err) && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return nil
}

func (d *Draft) restoreMark(upper tree, m mark) error {
	if m.Whiteout {
		return upper.at(m.Path, func(p place) error { return unix.Mknodat(p.fd(), p.name, unix.S_IFCHR, 0) })
	}
	opened, err := upper.open(m.Path, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer opened.Close()
	set := func(name, value string) error { return unix.Fsetxattr(int(opened.Fd()), name, []byte(value), 0) }
	switch {
	case d.drafts.Rootless: // a renamed folder, from root's backup, must not show what had its name before
		return set(userOpaqueAttribute, "y")
	case m.Opaque:
		return set(opaqueAttribute, "y")
	}
	return set(redirectAttribute, m.Redirect)
}
