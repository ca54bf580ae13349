// Package buildfs does what a build does to files without running a command: COPY, and the search for secrets.
//
// The files are untrusted, but nothing changes them meanwhile.
package buildfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	modes "github.com/tonistiigi/dchapes-mode"
	fscopy "github.com/tonistiigi/fsutil/copy"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

// A Selection is the files that an instruction reads.
type Selection struct {
	// Sources are paths, which may have wildcards.
	Sources []string
	// Exclude has patterns of what to leave out below each.
	Exclude []string
	// Parents keeps the sources' paths, from a "/./" on if they have one.
	Parents bool
}

// A match is a file or folder to copy, and the patterns of what to take from it. Without any, that is all.
type match struct {
	path    string
	include []string
}

// An Owner is a user and a group, by their ids in a sandbox.
type Owner struct{ UID, GID int }

// A Copy is one COPY.
type Copy struct {
	Selection
	// To is absolute. With a slash at its end, it is a folder.
	To string
	// Owner and Mode are those of the sources if they are not set. A mode is octal, or as chmod takes it.
	Owner *Owner
	Mode  string
	// WithTop gives To the owner and the mode of a source that is a folder.
	WithTop bool
}

// ErrNotFound means that a source does not exist.
var ErrNotFound = errors.New("does not exist")

func (s Selection) matches(root string) (matches []match, err error) {
	for _, source := range s.Sources {
		if s.Parents {
			top, pattern, hasPivot := strings.Cut(source, "/./")
			if !hasPivot {
				top, pattern = "/", source
			}
			if _, err := Resolve(root, source); err != nil && !hasWildcard(source) {
				return nil, err
			}
			matches = append(matches, match{top, []string{path.Join(".", path.Join("/", pattern))}})
			continue
		}
		found, err := Glob(root, source)
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			matches = append(matches, match{path: name})
		}
	}
	return matches, nil
}

// Literal returns the source that means exactly one name.
func Literal(name string) string { return wildcards.Replace(name) }

var wildcards = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]", `\`, `[\\]`)

func hasWildcard(source string) bool { return strings.ContainsAny(source, "*?[") }

// Glob returns the paths in root that a source means. As in Docker, one with a wildcard need not match any.
func Glob(root, source string) ([]string, error) {
	source = path.Join("/", source)
	if !hasWildcard(source) {
		_, err := Resolve(root, source)
		return []string{source}, err
	}
	cut := strings.LastIndexByte(source[:strings.IndexAny(source, "*?[")], '/')
	folder, err := securejoin.SecureJoin(root, source[:cut])
	if err != nil {
		return nil, err
	}
	return globBelow(folder, source[:cut], source[cut+1:])
}

// globBelow returns the matches of a pattern in a folder that has a name. It follows no link.
func globBelow(folder, name, pattern string) (found []string, err error) {
	if !isFolder(folder) {
		return nil, nil
	}
	entries, err := os.ReadDir(folder)
	first, rest, goesOn := strings.Cut(pattern, "/")
	for _, entry := range entries {
		if matches, _ := path.Match(first, entry.Name()); matches && !goesOn {
			found = append(found, name+"/"+entry.Name())
		} else if matches {
			more, err := globBelow(folder+"/"+entry.Name(), name+"/"+entry.Name(), rest)
			if err != nil {
				return nil, err
			}
			found = append(found, more...)
		}
	}
	return found, err
}

// Resolve returns the path on the host of something in root, with its links followed as if root were all there is.
func Resolve(root, name string) (string, error) {
	resolved, err := securejoin.SecureJoin(root, name)
	if err == nil {
		_, err = os.Lstat(resolved)
	}
	if err != nil {
		return "", fmt.Errorf("%.256q %w", strings.TrimPrefix(name, "/"), ErrNotFound)
	}
	return resolved, nil
}

// Run copies from one root to another, whose files have the given ids. Call it on a thread that sees nothing else.
func (c Copy) Run(ctx context.Context, from, to string, owner ids.Range) error {
	matches, err := c.matches(from)
	if err != nil {
		return err
	}
	info := fscopy.CopyInfo{
		CopyDirContents: true, FollowLinks: true, ExcludePatterns: c.Exclude, Chown: c.Owner.chowner(owner),
		XAttrErrorHandler: func(string, string, string, error) error { return nil }, // an image has none
	}
	if mode, err := strconv.ParseUint(c.Mode, 8, 12); err == nil {
		info.Mode = new(int(mode))
	} else if _, err := modes.Parse(c.Mode); c.Mode != "" && err != nil {
		return fmt.Errorf("--chmod=%.64s is no mode; write one such as 755 or u+x", c.Mode)
	} else {
		info.ModeStr = c.Mode
	}
	for _, m := range matches {
		// The library gets paths with no link in them, since it follows a link to a link wrongly.
		source, err := Resolve(from, m.path)
		if err != nil {
			return err
		}
		target, err := c.targetOf(source, path.Base(m.path), to, len(matches), owner)
		if err != nil {
			return err
		}
		info.IncludePatterns = m.include
		err = fscopy.Copy(ctx, from, source[len(from):], to, target[len(to):], fscopy.WithCopyInfo(info))
		if err == nil && c.WithTop && isFolder(source) {
			err = copyAccess(source, target)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// targetOf returns where on the host one of so many sources goes, and makes the folder for that.
// The library would give that folder the mode that is meant for its files.
func (c Copy) targetOf(source, name, to string, count int, owner ids.Range) (string, error) {
	target, err := securejoin.SecureJoin(to, c.To)
	if err != nil {
		return "", err
	}
	if !isFolder(source) && !strings.HasSuffix(c.To, "/") && !isFolder(target) {
		if count > 1 {
			return "", errors.New("there are several sources, so the destination must be a folder; end it with a slash")
		}
		_, err = MakeFolder(to, path.Dir(target[len(to):]), c.Owner, owner)
		return target, err
	}
	if _, err := MakeFolder(to, c.To, c.Owner, owner); err != nil || isFolder(source) {
		return target, err
	}
	target = path.Join(target, name)
	if err := unix.Unlink(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", &fs.PathError{Op: "replace", Path: target, Err: err}
	}
	return target, nil
}

func copyAccess(model, name string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(model, &stat); err != nil {
		return err
	}
	return errors.Join(os.Lchown(name, int(stat.Uid), int(stat.Gid)), unix.Chmod(name, stat.Mode&0o7777))
}

func isFolder(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

// MakeFolder makes a folder in root, with any that are missing on the way, and returns its path on the host.
// They belong to root unless an owner is given.
func MakeFolder(root, name string, of *Owner, owner ids.Range) (string, error) {
	resolved, err := securejoin.SecureJoin(root, name)
	if err == nil {
		_, err = fscopy.MkdirAll(resolved, 0o755, of.chowner(owner), nil)
	}
	return resolved, err
}

// chowner keeps the owner of an original if o is nil. No copy gets an id that is not a sandbox's.
func (o *Owner) chowner(owner ids.Range) fscopy.Chowner {
	return func(original *fscopy.User) (*fscopy.User, error) {
		var inside Owner
		if o != nil {
			inside = *o
		} else if original != nil {
			inside = Owner{owner.Inside(original.UID, 0), owner.Inside(original.GID, 0)}
		}
		return &fscopy.User{UID: owner.Host(inside.UID), GID: owner.Host(inside.GID)}, nil
	}
}
