// Package buildcontext chooses the files of a folder that a build needs, and packs them for a server.
package buildcontext

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// maxEntries bounds the files and folders of one context.
const maxEntries = 1_000_000

// A Context is the chosen files of a folder.
type Context struct {
	// Key stands for their names, permissions and content.
	Key string
	// Bytes is the size of their content.
	Bytes int64

	folder  string
	ignored *patternmatcher.PatternMatcher
	entries []*tar.Header
}

// Choose reads the files that lie within some paths of a folder, but for those that the text of a .dockerignore names.
// The paths are clean and relative, and the last name of each may have wildcards.
func Choose(folder string, paths []string, dockerignore string) (*Context, error) {
	patterns, err := ignorefile.ReadAll(strings.NewReader(dockerignore))
	if err != nil {
		return nil, fmt.Errorf(".dockerignore: %w", err)
	}
	c := &Context{}
	if c.folder, err = filepath.EvalSymlinks(folder); err != nil {
		return nil, err
	}
	if c.ignored, err = patternmatcher.New(patterns); err != nil {
		return nil, fmt.Errorf(".dockerignore: %w", err)
	}
	if err = c.list(paths); errors.Is(err, errLink) {
		err = c.list([]string{"."})
	}
	if err != nil {
		return nil, err
	}
	c.Key, err = c.read(func(*tar.Header) (io.Writer, error) { return io.Discard, nil })
	return c, err
}

// errLink means that a path leads through a link, and so perhaps to any other file.
var errLink = errors.New("a source is a link")

func (c *Context) list(paths []string) error {
	c.entries, c.Bytes = nil, 0
	var pending []*tar.Header // the ignored folders on the way, which are sent if anything in them is
	return filepath.WalkDir(c.folder, func(onDisk string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(c.folder, onDisk)
		if err != nil || name == "." {
			return err
		}
		place := placeOf(name, paths)
		isIgnored, err := c.ignored.MatchesOrParentMatches(name)
		switch {
		case err != nil:
			return fmt.Errorf(".dockerignore: %w", err)
		case place == outside || isIgnored && (!entry.IsDir() || !c.hasExceptionIn(name)):
			return skip(entry)
		case place == onTheWay && entry.Type() == fs.ModeSymlink:
			return errLink
		}
		header, err := headerOf(onDisk, name, entry)
		if header == nil {
			return err
		}
		pending = slices.DeleteFunc(pending, func(folder *tar.Header) bool {
			return !strings.HasPrefix(name, folder.Name)
		})
		if pending = append(pending, header); !isIgnored {
			c.entries, pending = append(c.entries, pending...), nil
			c.Bytes += header.Size
		}
		if len(c.entries) > maxEntries {
			return fmt.Errorf("the build context has more than %d files; leave some out with a .dockerignore",
				maxEntries)
		}
		return nil
	})
}

func skip(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

// hasExceptionIn reports whether a pattern with "!" may take something in an ignored folder back in.
func (c *Context) hasExceptionIn(folder string) bool {
	return slices.ContainsFunc(c.ignored.Patterns(), func(p *patternmatcher.Pattern) bool {
		return p.Exclusion() && (strings.Contains(p.String(), "**") || placeOf(folder, []string{p.String()}) != outside)
	})
}

// A place says how a name stands to some paths.
type place int

const (
	outside place = iota
	// onTheWay is one of the paths, or a folder that one is in.
	onTheWay
	inside
)

func placeOf(name string, paths []string) (best place) {
	names := strings.Split(name, "/")
	for _, wanted := range paths {
		if wanted == "." {
			return inside
		}
		patterns := strings.Split(wanted, "/")
		shared := min(len(names), len(patterns))
		if matches, _ := path.Match(path.Join(patterns[:shared]...), path.Join(names[:shared]...)); !matches {
			continue
		} else if len(names) <= len(patterns) {
			best = onTheWay
		} else if best == outside {
			best = inside
		}
	}
	return best
}

// headerOf returns nil for what is neither a file, a folder nor a link.
func headerOf(onDisk, name string, entry fs.DirEntry) (*tar.Header, error) {
	if entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		return nil, nil
	}
	info, err := entry.Info()
	if err != nil {
		return nil, err
	}
	target, _ := os.Readlink(onDisk) // most are no link
	described, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return nil, err
	} else if entry.IsDir() {
		name += "/"
	}
	return &tar.Header{
		Typeflag: described.Typeflag, Name: name, Linkname: target, Size: described.Size, Mode: described.Mode,
		ModTime: info.ModTime().Truncate(time.Second),
	}, nil
}

// read copies each entry's content to what open returns for it, and returns the key of it all.
func (c *Context) read(open func(*tar.Header) (io.Writer, error)) (string, error) {
	sum := sha256.New()
	for _, header := range c.entries {
		fmt.Fprintf(sum, "%c %q %q %o %d ", header.Typeflag, header.Name, header.Linkname, header.Mode, header.Size)
		w, err := open(header)
		if err == nil && header.Typeflag == tar.TypeReg {
			err = c.copyFile(io.MultiWriter(w, sum), header)
		}
		if err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

var errChanged = errors.New("a file of the build context has changed as it was read; build again")

func (c *Context) copyFile(w io.Writer, header *tar.Header) error {
	file, err := os.OpenFile(filepath.Join(c.folder, header.Name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = io.CopyN(w, file, header.Size); errors.Is(err, io.EOF) {
		return errChanged
	}
	return err
}

// Pack writes the files as a tar archive. It fails unless they are still those of the key.
func (c *Context) Pack(w io.Writer) error {
	archive := tar.NewWriter(w)
	key, err := c.read(func(header *tar.Header) (io.Writer, error) { return archive, archive.WriteHeader(header) })
	if err != nil {
		return err
	} else if key != c.Key {
		return errChanged
	}
	return archive.Close()
}
