package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// Try launches a sandbox past the pool, calls use with it, and returns when it has been destroyed.
func (m *Manager) Try(spec runtime.Spec, use func(*Sandbox) error) error {
	s, err := m.launch(spec)
	if err != nil {
		return err
	}
	err = use(s)
	return errors.Join(err, s.destroy())
}

// launch starts a sandbox, and returns when its guest answers.
func (m *Manager) launch(spec runtime.Spec) (*Sandbox, error) {
	return m.launchFor(Request{Spec: spec})
}

func (m *Manager) launchFor(r Request) (*Sandbox, error) {
	s := m.newSandbox(strings.ToLower(rand.Text()[:16]), r.Spec)
	if err := os.Mkdir(s.folder, 0o700); err != nil {
		return nil, err
	}
	if err := s.startFor(r); err != nil {
		return nil, errors.Join(err, s.destroy())
	}
	return s, nil
}

func (m *Manager) newSandbox(name string, spec runtime.Spec) *Sandbox {
	folder := filepath.Join(m.folder, name)
	return &Sandbox{
		Name:     name,
		Guest:    guestclient.New(folder, guestapi.Version),
		manager:  m,
		folder:   folder,
		instance: m.Runtime.New(folder, spec),
		ids:      spec.IDs,
		work:     spec.Places.Work,
	}
}

func (s *Sandbox) startFor(r Request) (err error) {
	if r.Memory == nil {
		err = s.start(r.Spec, runtime.Launch{})
	} else {
		err = s.restore(r)
	}
	if failure, ok := errors.AsType[*runtime.StartError](err); ok {
		failure.Output = strings.TrimSpace(s.Output())
	}
	return err
}

// start completes a launch, and carries it out.
func (s *Sandbox) start(spec runtime.Spec, launch runtime.Launch) (err error) {
	saved := savedState{
		Protocol: s.Guest.Version(),
		Image:    filepath.Base(spec.Image.Folder),
		Layers:   spec.Image.Needs,
		IDs:      spec.IDs.String(),
		Work:     s.work,
		Runtime:  s.instance.State(),
	}
	if s.Features().Memory {
		if saved.Programs, err = filepath.Rel(string(s.manager.State), spec.Image.Programs()); err != nil {
			return err
		}
	}
	if err := saved.write(s.folder, s.adopted); err != nil {
		return err
	}
	log, err := os.OpenFile(s.Path(logFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	// This reserves a block, so that the guest can say that it has run nothing even on a full disk.
	if _, err := log.WriteString("\n"); err != nil {
		return err
	}
	launch.Log = log
	if launch.Listener, err = guestclient.Listen(s.folder); err != nil {
		return err
	}
	launch.Greet = func(limits guestapi.Limits, files []*os.File) error {
		greeting := guestapi.Attach{Limits: &limits}
		if launch.From == nil { // or the guest has these already
			greeting.Env, greeting.User, greeting.Sudo = spec.Image.Env, spec.Image.User, spec.Image.Sudo
		}
		if err := s.Guest.Greet(context.Background(), greeting, files); err != nil {
			return &runtime.StartError{Cause: err}
		}
		return nil
	}
	return s.instance.Start(launch)
}
