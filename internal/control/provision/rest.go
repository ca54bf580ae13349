package provision

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

// Stop is [sandbox.Sandbox.Stop]. The result keeps the work's workspaces from being deleted, and has no masks.
// To start it again, make it the From of the work.
func (p *Provisioner) Stop(s *Sandbox, w Work) (*Sandbox, error) { return p.stop(s.Sandbox, w) }

func (p *Provisioner) stop(s *sandbox.Sandbox, w Work) (*Sandbox, error) {
	var releases []func()
	for _, name := range WorkspacesOf(w.Workspace, w.Mounts) {
		releases = append(releases, p.Workspaces.Rest(w.Subject.ProjectID, name))
	}
	stopped, err := s.Stop()
	for _, release := range releases {
		stopped.OnClose(release)
	}
	return &Sandbox{Sandbox: stopped, id: w.id()}, err
}

// AdoptStopped is [Provisioner.Adopt] and then [Provisioner.Stop], without attaching to any workspace.
// If its processes live on in an image, a guest that is still there gets no chance to write that they have ended.
func (p *Provisioner) AdoptStopped(ctx context.Context, folder string, w Work, hasImage bool) (*Sandbox, error) {
	adopted := p.Sandboxes.Adopt(ctx, folder, w.Resources.DiskMB, p.claim(w, nil, &controller{p, w.Subject}))
	if !hasImage {
		adopted.Shutdown()
	}
	return p.stop(adopted, w)
}

// Sync returns when all that a frozen or stopped sandbox has written would survive a power cut.
func (p *Provisioner) Sync(s *Sandbox, w Work) error {
	err := s.Sync()
	for _, m := range withWork(w.Workspace, w.Mounts) {
		if !m.ReadOnly {
			err = errors.Join(err, p.Workspaces.Flush(w.Subject.ProjectID, m.Workspace))
		}
	}
	return err
}
