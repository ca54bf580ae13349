package draft

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

// A source is a folder of the host, with what its owner's git says of it.
type source struct {
	tree
	options  Options
	rootless bool
	hiding   hiding
	// refusesTracked makes it an error to hide a tracked file. With needsNoGit, nothing is tracked if there is no git.
	refusesTracked, needsNoGit bool
	// watcher, if set, gets the folders that a survey reads.
	watcher *watcher

	mu sync.Mutex
	// repositories is by the path of their top folder. One that the folder lies in is at ".".
	// It has nil for a folder that has been found to be none.
	repositories map[string]*hostRepository
}

func (s *Store) newSource(o Options) *source {
	return &source{options: o, rootless: s.Rootless, repositories: map[string]*hostRepository{}}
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

// readAnywhere returns the text of a small file of the host, or "" if the owner could not read it, as git has it.
// It follows no link among the folder's files, which an apply may have put there.
func (s *source) readAnywhere(name string) string {
	for range maxLinks {
		at, next := firstLink(name)
		if at == "" {
			break
		}
		if disk.Within(at, s.options.Folder) && !strings.Contains(at+"/", "/.git/") {
			return ""
		}
		name = next
	}
	parent, err := openAs(s.owner, filepath.Dir(name))
	if err != nil {
		return ""
	}
	defer parent.close()
	content, _ := parent.text(filepath.Base(name), maxRulesBytes)
	return content
}

// maxLinks is how many Linux follows in one path.
const maxLinks = 40

// firstLink returns the first link in an absolute path, or "", and the path with that one followed.
func firstLink(name string) (at, followed string) {
	parts := strings.Split(name, "/")
	for i := 2; i <= len(parts); i++ {
		at := strings.Join(parts[:i], "/")
		if target, err := os.Readlink(at); err == nil {
			return at, filepath.Join(absolute(filepath.Dir(at), target), filepath.Join(parts[i:]...))
		}
	}
	return "", name
}

// openAs opens a folder of the host, whose path has no link in it, if a user could reach it.
func openAs(reader account, name string) (tree, error) {
	opened, err := openAt(unix.AT_FDCWD, "/", unix.O_PATH, 0)
	for part := range strings.SplitSeq(strings.Trim(filepath.Clean(name), "/")+"/.", "/") {
		if err != nil {
			break
		}
		parent := opened
		flags := unix.O_PATH | unix.O_DIRECTORY
		if part == "." {
			flags = unix.O_DIRECTORY
		}
		if err = reader.check(parent, unix.X_OK); err == nil {
			opened, err = openAt(int(parent.Fd()), cmp.Or(part, "."), flags, 0)
		}
		parent.Close()
	}
	return tree{top: opened, owner: reader, foreign: true}, err
}
