package provision

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

// CreateForStep is [Provisioner.Create] for one step of a build, which brings its own image and folders.
// It gets nothing of its project's that would end up in a layer. No record names it, so a later server destroys it.
func (p *Provisioner) CreateForStep(
	ctx context.Context, w Work, from *image.Image, folders []sandbox.Workspace, env network.Env,
) (*sandbox.Sandbox, guestapi.Env, error) {
	spec, err := p.Spec(ctx, w.Subject.ProjectID)
	if err != nil {
		return nil, guestapi.Env{}, err
	}
	spec.Isolation, spec.Image, spec.Resources = w.Isolation, from, w.Resources
	claim := p.claim(w, nil, &controller{p, w.Subject})
	claim.Mounts = folders
	s, err := p.Sandboxes.Create(ctx, sandbox.Request{Claim: claim, Spec: spec})
	if _, ok := errors.AsType[*sandbox.LaunchError](err); ok {
		err = explainLaunch(ctx, w, spec.DiskMB, err)
	}
	if err != nil {
		return nil, guestapi.Env{}, err
	}
	resolved, err := s.Link.Resolve(ctx, env, network.AgentOwner{})
	if err != nil {
		s.Close()
		return nil, guestapi.Env{}, err
	}
	return s, resolved, nil
}
