package guest

import (
	"errors"
	"net"
	"strconv"
	"sync"
	"syscall"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// sockets are those on which servers answer the sandbox. The guest only keeps
// them open, so that they outlast one server and can be passed to the next.
type sockets struct {
	mu   sync.Mutex
	kept map[string][]serverFile
}

func (s *sockets) keep(name string, files ...serverFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept == nil {
		s.kept = map[string][]serverFile{}
	}
	guestapi.CloseAll(s.kept[name])
	s.kept[name] = files
}

func (s *sockets) fetch(conn *guestapi.Conn, name string) (guestapi.Reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept[name] == nil {
		return guestapi.Reply{}, api.Errorf(api.NotFound, "the sandbox has no such socket")
	}
	return passBack(conn, s.kept[name])
}

// listen makes a Unix socket that belongs to a user, and keeps it under its path.
func (s *sockets) listen(conn *guestapi.Conn, user string) (guestapi.Reply, error) {
	if own := imageUser.Load(); own != nil && own.UID != 0 && user == guestapi.UserName {
		user = "" // which the request cannot say
	}
	account, err := findAccount(user)
	if err != nil {
		return guestapi.Reply{}, err
	}
	path := "/tmp/.sublet-agent-" + archive.RandomText(26)
	var listener *net.UnixListener
	err = account.do(func() (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	})
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return guestapi.Reply{}, explainErrno("/tmp, where the SSH agent's socket goes,", errno)
	} else if err != nil {
		return guestapi.Reply{}, err
	}
	listener.SetUnlinkOnClose(false)
	file, err := forServer(conn, listener)
	if err != nil {
		return guestapi.Reply{}, err
	}
	s.keep(path, file)
	reply, err := s.fetch(conn, path)
	reply.Names = []string{path}
	return reply, err
}

// unlisten undoes listen.
func (s *sockets) unlisten(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if files := s.kept[path]; files != nil {
		_ = syscall.Unlink(path) // a command may have done so
		guestapi.CloseAll(files)
		delete(s.kept, path)
	}
}

// inodes returns those of the kept sockets, as /proc writes them.
func (s *sockets) inodes() map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	inodes := map[string]bool{}
	for _, files := range s.kept {
		for _, file := range files {
			passed, _ := file.(passedFile) // across a bridge, none is a socket of the sandbox's
			if info, err := passed.Stat(); err == nil {
				stat, _ := info.Sys().(*syscall.Stat_t)
				inodes[strconv.FormatUint(stat.Ino, 10)] = true
			}
		}
	}
	return inodes
}
