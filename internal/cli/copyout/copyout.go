// Package copyout unpacks an archive from a sandbox on the user's machine.
//
// Untrusted code chose the archive's names, links, times and content. So a copy writes through no
// link, keeps local files that are newer, and leaves nothing that the user's git would run.
package copyout

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/gitsafe"
)

// A copier writes entries below one local folder.
type copier struct {
	root     *os.Root
	realRoot string
	force    bool
	// folders has what is known of each folder that an entry has needed, by its name in root.
	folders map[string]folder
	// made has the folders whose times and permissions are still to be set.
	made   []*tar.Header
	git    gitGuard
	result Result
}

// A folder is a local one that entries go into.
type folder struct {
	// closed says that the folder was left out, and with it all that is in it.
	closed bool
	// inCheckout says that it is part of a checkout which was there before the copy.
	inCheckout bool
	// gitDir is the name of the .git that it is or lies in, if this copy makes that.
	gitDir string
}

// Folder adds the entries of a folder's archive to a local folder. With force, it replaces newer files too.
func Folder(r io.Reader, destination string, force bool) (Result, error) {
	if err := checkNotLinkedAway(destination); err != nil {
		return Result{}, err
	}
	c, err := newCopier(destination, force)
	if err != nil {
		return Result{}, err
	}
	defer c.root.Close()
	c.result.Path = destination
	err = c.copyAll(archive.NewReader(r))
	return c.result, err
}

// Single writes the one file or link of an archive to destination, or into it as base if
// it is a folder. So its name comes from the command line, never from the sandbox.
func Single(r io.Reader, base, destination string, force bool) (Result, error) {
	entries := archive.NewReader(r)
	header, err := entries.Next()
	if err != nil {
		return Result{}, err
	}
	if destination, err = singleDestination(header, base, destination); err != nil {
		return Result{}, err
	}
	c, err := newCopier(filepath.Dir(destination), force)
	if err != nil {
		return Result{}, err
	}
	defer c.root.Close()
	c.result.Path, header.Name = destination, filepath.Base(destination)
	if header.Typeflag != tar.TypeSymlink {
		header.Typeflag = tar.TypeReg
	}
	if err := c.copyEntry(header, entries); err != nil {
		return c.result, err
	}
	err = c.finish()
	c.result.refused = c.result.LeftOutCount // for whatever reason, since nothing else was asked for
	return c.result, err
}

func singleDestination(header *tar.Header, base, destination string) (string, error) {
	stat := os.Stat
	if header.Typeflag == tar.TypeSymlink {
		stat = os.Lstat // a link replaces a link to a folder, as on the way in
	}
	info, err := stat(destination)
	switch {
	case err == nil && info.IsDir() || strings.HasSuffix(destination, "/"):
		return filepath.Join(destination, base), checkNotLinkedAway(destination)
	case err == nil && !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeSymlink:
		return "", fmt.Errorf("%s is neither a regular file nor a folder", destination)
	}
	return destination, nil
}

// checkNotLinkedAway refuses a destination that is a link out of the folder which holds it.
// An earlier copy to the same destination may have put it there, with a target that the sandbox chose.
func checkNotLinkedAway(destination string) error {
	if info, err := os.Lstat(destination); err != nil || info.Mode().Type() != fs.ModeSymlink {
		return nil //nolint:nilerr // it is no link
	}
	parent, err := realPath(filepath.Dir(destination))
	if err != nil {
		return err
	}
	if target, err := realPath(destination); err == nil && isWithin(target, parent) {
		return nil
	}
	link, _ := os.Readlink(destination)
	return fmt.Errorf(`%s is a link to %q; to copy there, add a "/" to it`, destination, link)
}

func isWithin(name, folder string) bool {
	relative, err := filepath.Rel(folder, name)
	return err == nil && filepath.IsLocal(relative)
}

// realPath returns the absolute path of something that exists, with no link in it.
func realPath(name string) (string, error) {
	if !filepath.IsAbs(name) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		name = here + "/" + name // not cleaned: after a link, ".." is not the folder that was written before it
	}
	return filepath.EvalSymlinks(name)
}

func newCopier(destination string, force bool) (*copier, error) {
	c := &copier{force: force}
	inCheckout, err := c.git.checkDestination(destination)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(destination, 0o755); err != nil {
		return nil, err
	}
	c.folders = map[string]folder{".": {inCheckout: inCheckout}}
	if c.realRoot, err = realPath(destination); err != nil {
		return nil, err
	}
	c.root, err = os.OpenRoot(destination)
	return c, err
}

func (c *copier) copyAll(entries *archive.Reader) error {
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return c.finish()
		}
		if err == nil {
			err = c.copyEntry(header, entries)
		}
		if err != nil {
			return err
		}
	}
}

func (c *copier) finish() error {
	if err := c.placeHeads(); err != nil {
		return err
	}
	return archive.FinishFolders(c.root, c.made)
}

func (c *copier) copyEntry(header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeLink:
		return fmt.Errorf("%w: it has a hard link, which no sandbox sends", archive.ErrInvalid)
	case tar.TypeDir:
		f, err := c.enter(header.Name)
		if err == nil && !f.closed {
			c.made = append(c.made, header)
			c.result.Entries++
		}
		return err
	}
	parent, err := c.enter(path.Dir(header.Name))
	switch {
	case err != nil || parent.closed:
		return err
	case gitsafe.IsGitName(path.Base(header.Name)):
		c.leaveOut(header.Name, gitPointer)
		return nil
	case parent.gitDir != "":
		return c.copyGitFile(header, content, parent.gitDir)
	}
	return c.copyFile(header, content)
}

// enter makes a folder and its parents, unless one of them has to be left out.
func (c *copier) enter(name string) (folder, error) {
	if f, known := c.folders[name]; known {
		return f, nil
	}
	parent, err := c.enter(path.Dir(name))
	if err != nil || parent.closed {
		return parent, err
	}
	f, reason := c.judgeFolder(name, parent)
	if reason != "" {
		f.closed = true
		c.leaveOut(name, reason)
	} else if err := archive.MakeWritableFolder(c.root, name); err != nil {
		return f, err
	}
	c.folders[name] = f
	return f, nil
}

// judgeFolder returns what a folder will be, or why it is left out.
func (c *copier) judgeFolder(name string, parent folder) (folder, Reason) {
	f := parent
	local, err := c.root.Lstat(name)
	exists := err == nil
	switch {
	case gitsafe.IsGitName(path.Base(name)):
		f.gitDir = name
		return f, judgeGitDir(name, exists, parent)
	case parent.gitDir != "":
		if !isHistory(strings.TrimPrefix(name, parent.gitDir+"/"), true) {
			return f, notHistory
		}
		return f, ""
	case !exists && c.completesRepository(name):
		return f, bareRepository
	case !exists:
		return f, ""
	case !local.IsDir():
		return f, otherKind
	case isRepository(c.local(name)):
		return f, existingRepository
	case c.git.isLinked(local):
		return f, usedByGit
	}
	f.inCheckout = c.git.noteCheckout(c.local(name)) || f.inCheckout
	return f, ""
}

// local returns the path by which the user knows an entry.
func (c *copier) local(name string) string { return c.root.Name() + "/" + name }
