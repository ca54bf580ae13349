package copyout

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/gitsafe"
)

// A gitGuard knows the repositories that a copy has met.
type gitGuard struct {
	// linked has the files and folders that are hooks or settings of an existing .git. Links can put them among the sources.
	linked []fs.FileInfo
	// named has the paths, folded, of those that the settings of a checkout name.
	named []string
	// heads has the files named HEAD, which wait for the end of the copy.
	heads []heldFile
}

type heldFile struct {
	header  *tar.Header
	content []byte
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func isRepository(folder string) bool {
	return gitsafe.LooksLikeRepository(func(name string) bool { return exists(folder + "/" + name) })
}

// completesRepository reports whether a new entry would make git take its folder for a repository.
func (c *copier) completesRepository(name string) bool {
	base := gitsafe.Fold(path.Base(name))
	if !slices.Contains([]string{"head", "commondir", "objects", "refs"}, base) {
		return false
	}
	folder := c.local(path.Dir(name))
	return gitsafe.LooksLikeRepository(func(part string) bool { return gitsafe.Fold(part) == base || exists(folder+"/"+part) })
}

// holdHead puts off a small file named HEAD. So of a bare repository only that is left out, and none of its history.
func (c *copier) holdHead(header *tar.Header, content io.Reader) (held bool, err error) {
	const maxHeads, maxHeadBytes = 1000, 4096
	if path.Base(header.Name) != "HEAD" || header.Size > maxHeadBytes || len(c.git.heads) == maxHeads {
		return false, nil
	}
	whole, err := io.ReadAll(content)
	c.git.heads = append(c.git.heads, heldFile{header, whole})
	return true, err
}

func (c *copier) placeHeads() error {
	for _, head := range c.git.heads {
		if err := c.copyFileNow(head.header, bytes.NewReader(head.content)); err != nil {
			return err
		}
	}
	return nil
}

// checkDestination refuses a folder that is or lies in a repository, and reports whether it lies in a checkout.
func (g *gitGuard) checkDestination(destination string) (inCheckout bool, err error) {
	refusal := fmt.Errorf("%s is in a git repository's own folder, where nothing is copied to; name another destination", destination)
	existing := destination
	resolved, err := realPath(existing)
	for errors.Is(err, fs.ErrNotExist) && existing != "" {
		var missing string
		existing, missing = path.Split(strings.TrimRight(existing, "/"))
		if gitsafe.IsGitName(missing) {
			return false, refusal
		}
		resolved, err = realPath(existing)
	}
	if err != nil {
		return false, err
	}
	folders := []string{resolved}
	for folder := resolved; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		folders = append(folders, filepath.Dir(folder))
	}
	// From the top, since a .git can have links to the folders below it.
	for _, folder := range slices.Backward(folders) {
		info, err := os.Stat(folder)
		if err != nil {
			return false, err
		}
		if gitsafe.IsGitName(filepath.Base(folder)) || isRepository(folder) || g.isLinked(info) {
			return false, refusal
		}
		inCheckout = g.noteCheckout(folder) || inCheckout
	}
	return inCheckout, nil
}

// noteCheckout reports whether a folder has a .git, and remembers where that keeps its hooks and settings.
func (g *gitGuard) noteCheckout(folder string) bool {
	gitDir := folder + "/.git"
	if !exists(gitDir) {
		return false
	}
	g.noteNamedFiles(folder)
	names := []string{"", "/config", "/config.worktree", "/hooks"}
	hooks, _ := os.ReadDir(gitDir + "/hooks") // a .git that is a file has none
	for _, hook := range hooks {
		names = append(names, "/hooks/"+hook.Name())
	}
	for _, name := range names {
		if _, err := os.Readlink(gitDir + name); err != nil {
			continue
		}
		if target, err := os.Stat(gitDir + name); err == nil {
			g.linked = append(g.linked, target)
		}
	}
	return true
}

func (g *gitGuard) isLinked(info fs.FileInfo) bool {
	return slices.ContainsFunc(g.linked, func(linked fs.FileInfo) bool { return os.SameFile(linked, info) })
}

// judgeGitDir returns the reason, if there is one, to leave out a folder that has the name .git.
func judgeGitDir(name string, exists bool, parent folder) Reason {
	switch {
	case exists:
		return existingRepository
	case parent.inCheckout || parent.gitDir != "":
		return nestedRepository
	case path.Base(name) != ".git":
		return gitPointer
	}
	return ""
}
