package admission

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// Grants reports whether a project could be given a secret by a reference now: as its value, or else as a stand-in.
func (g *Gate) Grants(ctx context.Context, project, reference string, asValue bool) (bool, error) {
	scheme, name := Reference(reference)
	secret, err := g.Secret(ctx, project, scheme, name)
	switch api.CodeOf(err) {
	case api.NotFound, api.PermissionDenied, api.InvalidArgument:
		return false, nil
	default:
		return err == nil && (!asValue || secret.Hosts == nil), err
	}
}

// UseHeld counts secrets, by their references, that the call passes on without naming them.
func (p *Pass) UseHeld(ctx context.Context, references []string) error {
	names := make([]string, len(references))
	for i, reference := range references {
		_, names[i] = Reference(reference)
	}
	return p.use(ctx, names...)
}
