package draft

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"
)

// Root's overlay renames a folder with borrowed files by a redirect to its old path. Those files are now the draft's
// work, and must not change with the host's or go with them. So they are copied before anything looks at them.

// settleRenamed gives the draft its own copy of a folder that redirects, if it does.
func (s *session) settleRenamed(name string) error {
	if s.Layer == "" || s.drafts.Rootless || s.upper.attribute(name, redirectAttribute) == "" {
		return nil
	}
	redirected := []string{name}
	err := s.files.each(name, func(inner string, c child) error {
		if c.isFolder && s.upper.attribute(inner, redirectAttribute) != "" {
			redirected = append(redirected, inner)
		}
		return errors.Join(s.copyUp(inner), s.ctx.Err())
	})
	if err != nil {
		return err
	}
	for _, inner := range redirected {
		opened, err := s.upper.open(inner, unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		err = unix.Fsetxattr(int(opened.Fd()), opaqueAttribute, []byte("y"), 0)
		if err = errors.Join(err, unix.Fremovexattr(int(opened.Fd()), redirectAttribute), opened.Close()); err != nil {
			return err
		}
	}
	s.hasSettled.Store(true)
	return nil
}

// copyUp has the overlay copy a borrowed path to the upper layer, by a change that changes nothing.
func (s *session) copyUp(name string) error {
	if s.upper.has(name) {
		return nil
	}
	now, err := s.files.status(name)
	if err != nil || now.Kind == absent {
		return err
	}
	if err := s.spend(now.Size); err != nil {
		return err
	}
	return s.files.at(name, func(p place) error { return p.setTime(now.Modified) })
}

// forgetLookups has the kernel drop what it remembers of the overlay's layers, apart from the files that are open.
// That is a side effect of any change of a mount's options.
func (s *session) forgetLookups() error {
	if s.overlay == nil || s.drafts.Rootless {
		return nil
	}
	configuration, err := unix.Fspick(int(s.overlay.mount.Fd()), "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(configuration)
	return unix.FsconfigReconfigure(configuration)
}

// Settle is for when the last sandbox has left the draft.
func (d *Draft) Settle(ctx context.Context) error {
	d.mu.Lock()
	needsNone := d.Layer == "" || d.drafts.Rootless
	d.mu.Unlock()
	if needsNone {
		return nil
	}
	return d.use(ctx, (*session).settleAll)
}

func (s *session) settleAll() error {
	if s.Layer == "" || s.drafts.Rootless {
		return nil
	}
	_, err := s.listDraft(selection{withIgnored: true})
	return err
}
