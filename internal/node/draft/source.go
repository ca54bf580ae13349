package draft

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A source is a folder of the host, with what its owner's git says of it.
type source struct {
	tree
	options Options
	hiding  hiding
	// refusesTracked makes it an error to hide a tracked file. With needsNoGit, nothing is tracked if there is no git.
	refusesTracked, needsNoGit bool

	mu sync.Mutex
	// repositories is by the path of their top folder. One that the folder lies in is at ".".
	// It has nil for a folder that has been found to be none.
	repositories map[string]*hostRepository
}

func newSource(o Options) *source {
	return &source{options: o, repositories: map[string]*hostRepository{}}
}

// reopen starts another look at the folder. It keeps what it knows of the repositories that have not changed.
func (s *source) reopen(folder tree) (err error) {
	s.tree = folder
	for name, known := range s.repositories {
		if known == nil || !known.isCurrent() {
			delete(s.repositories, name)
		}
	}
	s.hiding, err = readHiding(folder, s.options.Hiding)
	return err
}

// repositoryOf returns the repository that a path belongs to, if any, and its path there.
func (s *source) repositoryOf(ctx context.Context, name string) (*hostRepository, string, error) {
	for top := path.Dir(name); ; top = path.Dir(top) {
		found, err := s.repositoryAt(ctx, top)
		if found != nil || err != nil || top == "." {
			return found, relativeTo(top, name), err
		}
	}
}

func relativeTo(top, name string) string {
	if top == "." {
		return name
	}
	return strings.TrimPrefix(name, top+"/")
}

// repositoryAt returns nil for a folder that is not the top of a repository.
func (s *source) repositoryAt(ctx context.Context, top string) (found *hostRepository, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, known := s.repositories[top]
	if known {
		return found, nil
	}
	workTree := filepath.Join(s.options.Folder, top)
	switch {
	case s.has(join(top, ".git")):
		found, err = s.readRepository(ctx, workTree, workTree)
		// An empty .git makes no repository, and a damaged one further down is not what the user asks for.
		if children, _ := s.children(join(top, ".git")); top != "." || len(children) == 0 {
			err = unlessGitFailed(err)
		}
	case top == ".":
		found, err = s.readOuterRepository(ctx)
	}
	if s.needsNoGit && (errors.Is(err, errNoGit) || unlessGitFailed(err) == nil) {
		err = nil
	}
	if err == nil {
		s.repositories[top] = found
	}
	return found, err
}

// readOuterRepository returns the repository that the folder lies in, if that tracks any of it.
func (s *source) readOuterRepository(ctx context.Context) (*hostRepository, error) {
	folder := s.options.Folder
	for top := filepath.Dir(folder); top != "/"; top = filepath.Dir(top) {
		var stat unix.Stat_t
		if unix.Lstat(top+"/.git", &stat) != nil || int(stat.Uid) != s.owner.uid {
			continue
		}
		found, err := s.readRepository(ctx, top, folder)
		if err != nil || found == nil || len(found.tracked) == 0 {
			return nil, unlessGitFailed(err)
		}
		return found, nil
	}
	return nil, nil
}

func absolute(folder, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(folder, name)
}

// readAs returns the text of a small file of the host, or "" if its reader could not read it, as git has it.
func readAs(reader account, name string) string {
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil {
		return ""
	}
	parent, err := openAs(reader, filepath.Dir(resolved))
	if err != nil {
		return ""
	}
	defer parent.close()
	content, _ := parent.text(filepath.Base(resolved), maxRulesBytes)
	return content
}

// openAs is [openForeign] on behalf of an account that may not be the folder's owner.
func openAs(reader account, name string) (tree, error) {
	opened, err := openForeign(name)
	opened.owner = reader
	return opened, err
}
