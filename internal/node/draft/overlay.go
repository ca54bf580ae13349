package draft

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// Names in the home of a draft that has an overlay.
const (
	workFolder   = "work"
	mergedFolder = "merged"
	hostFolder   = "host"
	lowerFolder  = "lower"
	socketFile   = "holder.sock"
	holderLock   = "holder.lock"
)

const (
	// overlayLinger is how long the server keeps an overlay, and so the kernel its caches, after a call.
	overlayLinger = time.Minute
	// holderExitTimeout is how long a holder has to exit once its last user has left.
	holderExitTimeout = 2 * time.Second
	firstUseWindow    = 3 * time.Second
)

var errNoOverlay = errors.New("its overlay cannot be mounted")

// An overlay is one user's share of a draft's mount.
type overlay struct {
	// conn keeps the holder alive, and mount is a detached copy of what that holds.
	conn, mount *os.File
	expiry      *time.Timer
}

func (o *overlay) close() {
	o.conn.Close()
	o.mount.Close()
}

// openOverlay makes files the draft's overlay, if it has one.
func (s *session) openOverlay() error {
	if s.Layer == "" {
		return nil
	}
	if s.overlay == nil {
		joined, err := s.joinOverlay()
		if err != nil || joined == nil {
			return err
		}
		d := s.Draft
		joined.expiry = time.AfterFunc(overlayLinger, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.dropOverlay()
		})
		s.overlay = joined
	}
	s.overlay.expiry.Reset(overlayLinger)
	top, err := os.Open(descriptorPath(s.overlay.mount))
	if err != nil {
		return err
	}
	s.files = tree{top: top, owner: s.user()}
	s.closers = append(s.closers, s.files.close)
	return nil
}

// dropOverlay needs mu.
func (d *Draft) dropOverlay() {
	if d.overlay != nil {
		d.overlay.expiry.Stop()
		d.overlay.close()
		d.overlay = nil
	}
}

// A Mount is what a sandbox needs of a draft. Both files are nil if it can mount [Draft.Files] itself.
type Mount struct {
	// Detached is to be attached. Keep must stay open for as long as the sandbox lives.
	Detached, Keep *os.File
}

// Close closes the caller's copies.
func (m Mount) Close() {
	if m.Detached != nil {
		m.Detached.Close()
		m.Keep.Close()
	}
}

// Mount readies the draft for a sandbox. If no other has it, it first looks at the borrowed folders again.
func (d *Draft) Mount(ctx context.Context, alone, follows bool) (m Mount, err error) {
	err = d.use(ctx, func(s *session) error {
		if err := s.claim(); err != nil {
			return err
		}
		// The sandbox for which a draft was just made needs no second look.
		isFirst := !s.wasMounted && time.Since(s.Since) < firstUseWindow
		s.wasMounted = true
		if alone && !isFirst {
			if err := s.borrowAgain(follows); err != nil {
				return err
			}
		}
		if s.Layer == "" {
			return nil
		}
		joined, err := s.joinOverlay()
		if joined != nil {
			m = Mount{Detached: joined.mount, Keep: joined.conn}
		}
		return err
	})
	return m, err
}

// claim lets the sandbox's user in, whatever a command has done to the top folder.
// After a restore, or a change of the server's ids, it gives that user all the files.
func (s *session) claim() error {
	stat, err := s.upper.lstat(".")
	if err != nil {
		return err
	}
	if int(stat.Uid) != s.User {
		err := s.upper.each(".", func(name string, _ child) error { return s.upper.at(name, place.chown) })
		if err = errors.Join(err, s.files.top.Chown(s.User, s.User)); err != nil {
			return err
		}
	}
	if stat.Mode&ownerMayAll != ownerMayAll {
		return s.files.chmod(".", stat.Mode&0o777|ownerMayAll)
	}
	return nil
}

// joinOverlay asks the holder for a mount, and starts one if there is none. It returns nil if nothing is borrowed any more.
func (s *session) joinOverlay() (*overlay, error) {
	if joined, err := s.dialHolder(); err == nil {
		return joined, nil
	}
	lock, err := s.lockOutHolder()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	// A backup has no layer.
	if _, err := os.Stat(s.drafts.layerPath(s.Layer)); errors.Is(err, fs.ErrNotExist) {
		if err := s.openHost(); errors.Is(err, ErrNoFolder) {
			s.Layer = ""
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		if _, err := s.borrow(s.Borrowed); err != nil {
			return nil, err
		}
		if err := s.save(); err != nil {
			return nil, err
		}
	}
	return s.startHolder(lock)
}

// withSocket calls f with the holder's address, which is short however long the home's path is.
func (d *Draft) withSocket(f func(*net.UnixAddr) error) error {
	home, err := os.Open(d.home)
	if err != nil {
		return err
	}
	defer home.Close()
	return f(&net.UnixAddr{Net: "unix", Name: descriptorPath(home) + "/" + socketFile})
}

func (d *Draft) connectToHolder() (conn *net.UnixConn, err error) {
	err = d.withSocket(func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}

func (d *Draft) dialHolder() (*overlay, error) {
	conn, err := d.connectToHolder()
	if err != nil {
		return nil, err
	}
	return receiveMount(conn)
}

func receiveMount(conn *net.UnixConn) (*overlay, error) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute)) // a socket takes one
	framed := guestapi.ServerSideTakingFiles(conn)
	err := framed.Receive(&struct{}{})
	mounts := framed.TakeFiles()
	var kept *os.File
	if err == nil && len(mounts) == 1 {
		kept, err = conn.File()
	}
	if kept == nil {
		guestapi.CloseAll(mounts)
		return nil, errors.Join(errors.New("the holder of the draft's overlay gave no mount"), err)
	}
	return &overlay{conn: kept, mount: mounts[0]}, nil
}

var errStillMounted = refusal("a sandbox that is ending still has the draft; try again")

// lockOutHolder returns, once no holder runs, the lock that a holder has.
func (d *Draft) lockOutHolder() (*os.File, error) {
	lock, err := os.OpenFile(d.path(holderLock), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); time.Since(began) < holderExitTimeout; time.Sleep(time.Millisecond) {
		if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			return lock, nil
		}
	}
	lock.Close()
	return nil, errStillMounted
}

func (s *session) startHolder(lock *os.File) (*overlay, error) {
	listener, err := s.listenForHolder()
	if err != nil {
		return nil, err
	}
	// It exits when it has no user, so it starts with one.
	conn, err := s.connectToHolder()
	if err != nil {
		listener.Close()
		return nil, err
	}
	holder := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{holderName, s.Name}, Env: []string{"GOMAXPROCS=1"},
		Dir: s.path(mergedFolder + "/" + treeName), ExtraFiles: []*os.File{listener, lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = thread.Throwaway(func() error {
		defer listener.Close()
		if err := s.mountOverlay(); err != nil {
			return fmt.Errorf("%w: %w", errNoOverlay, err)
		}
		return holder.Start()
	})
	if err != nil {
		conn.Close()
		return nil, err
	}
	go holder.Wait() //nolint:errcheck // its users notice if it fails
	return receiveMount(conn)
}

func (d *Draft) listenForHolder() (socket *os.File, err error) {
	if err := os.RemoveAll(d.path(socketFile)); err != nil {
		return nil, err
	}
	err = d.withSocket(func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		defer listener.Close()
		socket, err = listener.File()
		return err
	})
	return socket, err
}

// mountOverlay moves the calling thread, which must end afterwards, to a new mount namespace that has the overlay.
func (s *session) mountOverlay() error {
	namespace, err := rootfs.NewNamespace()
	if err != nil {
		return err
	}
	defer namespace.Close()
	for _, name := range []string{workFolder, mergedFolder, hostFolder, lowerFolder} {
		if err := os.MkdirAll(s.path(name), 0o700); err != nil {
			return err
		}
	}
	// Relative paths need no escaping in the options.
	if err := os.Chdir(s.home); err != nil {
		return err
	}
	options := []string{"upperdir=" + upperLayer, "workdir=" + workFolder, "index=off", "metacopy=off"}
	if s.drafts.Rootless {
		options = append(options, "userxattr", "lowerdir="+lowerFolder)
		err = unix.Mount(s.drafts.layerPath(s.Layer), lowerFolder, "", unix.MS_BIND, "")
	} else {
		options = append(options, "redirect_dir=on", "lowerdir="+lowerFolder+":"+hostFolder)
		err = s.mountAsUsers()
	}
	if err != nil {
		return err
	}
	return unix.Mount("overlay", mergedFolder, "overlay", unix.MS_NOSUID|unix.MS_NODEV, strings.Join(options, ","))
}

// mountAsUsers mounts the layer and the host's folder so that the files of the folder's owner are the sandbox's user's.
func (s *session) mountAsUsers() error {
	layer, err := openOwn(s.drafts.layerPath(s.Layer), account{})
	if err != nil {
		return err
	}
	defer layer.close()
	stat, err := layer.lstat(treeName)
	if err != nil {
		return err
	}
	idMap, err := ids.NewUserNamespace(
		[]syscall.SysProcIDMap{{ContainerID: int(stat.Uid), HostID: s.User, Size: 1}},
		[]syscall.SysProcIDMap{{ContainerID: int(stat.Gid), HostID: s.User, Size: 1}})
	if err != nil {
		return err
	}
	defer idMap.Close()
	if err := mountMapped(layer, lowerFolder, idMap); err != nil {
		return err
	}
	host, err := openForeign(s.Folder)
	if isAbsent(err) {
		return nil // and the draft lives on without what it borrowed
	} else if err != nil {
		return err
	}
	defer host.close()
	return mountMapped(host, hostFolder, idMap)
}

func mountMapped(source tree, at string, idMap *os.File) error {
	mount, err := unix.OpenTree(int(source.top.Fd()), "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(mount)
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_RDONLY, Userns_fd: uint64(idMap.Fd())}
	if err := unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &attributes); err != nil {
		return err
	}
	return unix.MoveMount(mount, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
