package guest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	// maxWatches bounds the threads that watches hold, and maxWatchedFolders the kernel's memory for one.
	maxWatches        = 32
	maxWatchedFolders = 8192

	watchedEvents = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_DELETE |
		unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_ATTRIB | unix.IN_MOVE_SELF
)

// A watch tells a server of the changes in one folder.
type watch struct {
	*guestapi.Notify
	guest   *guest
	conn    *guestapi.Conn
	top     string
	inotify int
	folders map[int32]string // by watch descriptor, relative to top
	// replacing is the cookie of a finished write's rename.
	replacing uint32
}

// notify returns when the server hangs up, or the watch cannot go on.
func (g *guest) notify(conn *guestapi.Conn, name string, r *guestapi.Notify) error {
	defer g.watches.Add(-1)
	if g.watches.Add(1) > maxWatches {
		return api.Errorf(api.QuotaExceeded,
			"the sandbox has the %d watches that it may have at once; stop one", maxWatches)
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return api.Errorf(api.QuotaExceeded,
			"the machine allows no more watches (fs.inotify.max_user_instances); stop one")
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	w := &watch{Notify: r, guest: g, conn: conn, top: name, inotify: fd, folders: map[int32]string{}}
	if err := w.add(".", false); err != nil {
		return err
	}
	if err := conn.Send(guestapi.Reply{}); err != nil {
		return err
	}
	return w.follow(events)
}

// follow sends changes as they come, and answers each byte from the server once it has sent all that came before.
func (w *watch) follow(events *os.File) error {
	heard, done := make(chan error), make(chan struct{})
	defer close(done)
	go func() {
		for err := error(nil); err == nil; {
			_, err = w.conn.Read(make([]byte, 1))
			_ = events.SetReadDeadline(time.Now()) // if it is closed, the watch has ended already
			select {
			case heard <- err:
			case <-done:
				return
			}
		}
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := events.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			if err = cmp.Or(events.SetReadDeadline(time.Time{}), <-heard); err == nil {
				err = w.catchUp(buffer)
			}
		} else if err == nil {
			err = w.handleAll(buffer[:n])
		}
		if err != nil {
			return err
		}
	}
}

// catchUp sends the changes that are queued now, however fast more come, and then a reply with none.
func (w *watch) catchUp(buffer []byte) error {
	queued, err := unix.IoctlGetUint32(w.inotify, unix.TIOCINQ) // which is FIONREAD
	for left := int(queued); err == nil && left > 0; {
		var n int
		if n, err = unix.Read(w.inotify, buffer); err == nil {
			left -= n
			err = w.handleAll(buffer[:n])
		}
	}
	if err != nil {
		return err
	}
	return w.conn.Send(guestapi.Reply{})
}

// add watches a folder. With announce, it also reports the entries that were made before the watch began.
func (w *watch) add(name string, announce bool) error {
	folder, err := openToList(w.top + "/" + name)
	if err != nil && name != "." {
		return nil //nolint:nilerr // it has gone, or is closed to the user
	} else if err != nil {
		return err
	}
	defer folder.Close()
	descriptor, err := unix.InotifyAddWatch(w.inotify, descriptorPath(folder), watchedEvents)
	w.folders[int32(descriptor)] = name
	if err != nil || len(w.folders) > maxWatchedFolders {
		return api.Errorf(api.QuotaExceeded,
			"a watch covers at most %d folders, or fewer on this machine; watch less", maxWatchedFolders)
	}
	if !w.Recursive {
		return nil
	}
	entries, _ := folder.ReadDir(guestapi.MaxListed)
	for _, entry := range entries {
		inner := path.Join(name, entry.Name())
		if announce {
			err = w.send(api.ChangeCreate, inner)
		}
		if err == nil && entry.Type() == fs.ModeDir {
			err = w.add(inner, announce)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forget stops watching a folder that has moved, since its names would be wrong.
func (w *watch) forget(name string) {
	for descriptor, folder := range w.folders {
		if folder == name || strings.HasPrefix(folder, name+"/") {
			_, _ = unix.InotifyRmWatch(w.inotify, uint32(descriptor))
			delete(w.folders, descriptor)
		}
	}
}

func (w *watch) handleAll(events []byte) error {
	for len(events) > 0 {
		var event unix.InotifyEvent
		n, err := binary.Decode(events, binary.NativeEndian, &event)
		if err != nil {
			return err
		}
		base := string(bytes.TrimRight(events[n:n+int(event.Len)], "\x00"))
		if err := w.handle(event, base); err != nil {
			return err
		}
		events = events[n+int(event.Len):]
	}
	return nil
}

func (w *watch) handle(event unix.InotifyEvent, base string) error {
	is := func(flags uint32) bool { return event.Mask&flags != 0 }
	folder, known := w.folders[event.Wd]
	name := path.Join(folder, base)
	switch {
	case is(unix.IN_Q_OVERFLOW):
		return api.Errorf(api.Unavailable,
			"changes came faster than they were read, and some are lost; list the folder and watch again")
	case is(unix.IN_IGNORED|unix.IN_MOVE_SELF) && folder == ".":
		return api.Errorf(api.NotFound, "the folder that was watched has been moved or removed")
	case is(unix.IN_IGNORED):
		delete(w.folders, event.Wd)
	case !known || base == "":
		// The guest's own writes use a staged file and a temporary name, which are not reported.
	case is(unix.IN_MODIFY|unix.IN_ATTRIB) && w.isStaged(name):
	case archive.IsTemporary(base):
		if is(unix.IN_MOVED_FROM) && !is(unix.IN_ISDIR) {
			w.replacing = event.Cookie
		}
	case is(unix.IN_MODIFY) || is(unix.IN_MOVED_TO) && event.Cookie == w.replacing:
		return w.send(api.ChangeWrite, name)
	case is(unix.IN_ATTRIB):
		return w.send(api.ChangeChmod, name)
	case is(unix.IN_DELETE):
		return w.send(api.ChangeRemove, name)
	case is(unix.IN_MOVED_FROM):
		if is(unix.IN_ISDIR) {
			w.forget(name)
		}
		return w.send(api.ChangeRename, name)
	default:
		if err := w.send(api.ChangeCreate, name); err != nil || !is(unix.IN_ISDIR) || !w.Recursive {
			return err
		}
		return w.add(name, true)
	}
	return nil
}

// isStaged recognises the name under which the kernel reports an unnamed file: "#" and its inode.
func (w *watch) isStaged(name string) bool {
	inode, found := strings.CutPrefix(path.Base(name), "#")
	if _, err := strconv.ParseUint(inode, 10, 64); !found || err != nil {
		return false
	}
	_, err := os.Lstat(w.top + "/" + name)
	return err != nil
}

func (w *watch) send(kind, name string) error {
	d := w.guest.newDescriber()
	change := &api.Change{Kind: kind, Name: d.secrets.Mask(name)}
	if w.WithInfo && kind != api.ChangeRemove && kind != api.ChangeRename {
		if info, err := d.stat(w.top + "/" + name); err == nil {
			change.Info = &info
		}
	}
	return w.conn.Send(guestapi.Reply{Change: change})
}
