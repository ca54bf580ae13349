package runtime

import "strings"

// Places are the mount points that a sandbox needs from its start, since its root may be read-only. It is comparable.
type Places struct {
	// Work, if set, is the place of the workspace, and /work is a link to it.
	Work string
	// others has each path, with a NUL after it.
	others string
}

// With returns the places and one more.
func (p Places) With(path string) Places {
	p.others += path + "\x00"
	return p
}

// Others returns the paths that [Places.With] has added.
func (p Places) Others() []string {
	return strings.FieldsFunc(p.others, func(r rune) bool { return r == 0 })
}
