package draft

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"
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
	s.files = tree{top: top, owner: s.user(), upper: &s.upper}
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
		if _, err := s.hideAgain(); err != nil {
			return err
		}
		if alone && (!isFirst || s.hasOutdatedLayer()) {
			if err := s.borrowAgain(follows); err != nil {
				return err
			}
		}
		if err := s.checkLayer(); err != nil || s.Layer == "" {
			return err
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

// joinOverlay asks the holder for a mount, and starts one if there is none.
// It returns nil if nothing is borrowed any more.
func (s *session) joinOverlay() (*overlay, error) {
	if joined, err := s.dialHolder(); err == nil {
		return joined, nil
	}
	lock, err := s.lockOutHolder()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	// A backup has neither the layer nor the pin, and another draft may have made the layer again.
	_, layerErr := os.Stat(s.drafts.layerPath(s.Layer))
	if _, err := os.Stat(s.path(pinFile)); errors.Is(errors.Join(layerErr, err), fs.ErrNotExist) {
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
