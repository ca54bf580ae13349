package draft

import (
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

type kind uint8

// The kinds of entry. Their numbers are stored.
const (
	absent kind = iota
	file
	link
	folder
	submodule // only in a commit
	special   // a socket, a pipe or a device, which is never copied
)

// An entry is all that counts of a file. The zero entry is that of a path with nothing there.
type entry struct {
	Kind kind
	Perm uint32
	// ID is git's id for the bytes of a file or a link, with no filter applied.
	ID string
}

func (e entry) hasContent() bool { return e.Kind == file || e.Kind == link }

// A change is the step from one entry to another.
type change struct{ Old, New entry }

// isFile is false for a change that only concerns a folder.
func (c change) isFile() bool { return c.Old.hasContent() || c.New.hasContent() }

// changes are by path. Every path of this package is relative and clean, and the top folder is ".".
type changes map[string]change

// A stamp changes whenever a file does, and so saves reading it.
type stamp struct{ Size, Modified, Changed int64 }

// settlingTime covers the coarsest clock of any file system.
const settlingTime = 2 * time.Second

// settled returns a stamp that no file has, for one so new that another write could leave its times as they are.
func (s stamp) settled() stamp {
	if time.Since(time.Unix(0, s.Modified)).Abs() < settlingTime {
		return s.unmatched()
	}
	return s
}

// unmatched returns a stamp with the same time, and which has the file read again.
func (s stamp) unmatched() stamp { return stamp{Size: -1, Modified: s.Modified} }

// A status is what the kernel says of a path. Its entry has no ID until the file has been read.
type status struct {
	entry
	stamp
	ignored bool
}

func statusOf(stat *unix.Stat_t) status {
	s := status{stamp: stamp{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()}}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.entry = entry{Kind: file, Perm: stat.Mode & 0o777}
	case unix.S_IFDIR:
		s.entry = entry{Kind: folder, Perm: stat.Mode & 0o777}
	case unix.S_IFLNK:
		s.Kind = link
	default:
		s.Kind = special
	}
	return s
}

func join(parent, name string) string {
	if parent == "." {
		return name
	}
	return parent + "/" + name
}

// within reports whether a path is, or lies in, another.
func within(name, outer string) bool {
	rest, found := strings.CutPrefix(name, outer)
	return outer == "." || found && (rest == "" || rest[0] == '/')
}

func withinAny(name string, outers []string) bool {
	return slices.ContainsFunc(outers, func(outer string) bool { return within(name, outer) })
}

// upwards yields a path and then each folder above it, apart from the top one.
func upwards(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name != "." && yield(name) {
			name = path.Dir(name)
		}
	}
}

// upwardsToTop is upwards, and then yields the top folder too.
func upwardsToTop(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(name) && name != "." {
			name = path.Dir(name)
		}
	}
}

// A pathSet is a set of paths.
type pathSet map[string]bool

// addWithFolders adds a path and the folders above it.
func (s pathSet) addWithFolders(name string) {
	for above := range upwards(name) {
		if s[above] {
			return
		}
		s[above] = true
	}
}

// covers reports whether the set has a path or a folder above it.
func (s pathSet) covers(name string) bool {
	for above := range upwards(name) {
		if s[above] {
			return true
		}
	}
	return false
}

// sorted puts each folder before all that is in it.
func sorted[T any](byPath map[string]T) []string { return slices.Sorted(maps.Keys(byPath)) }

func firstNamed[T any](all []T) []T { return all[:min(len(all), api.MaxNamed)] }

func (c changes) summary() api.Merged {
	names := slices.DeleteFunc(sorted(c), func(name string) bool { return !c[name].isFile() })
	return api.Merged{Count: len(names), Files: firstNamed(names)}
}
