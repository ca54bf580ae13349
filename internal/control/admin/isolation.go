package admin

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// checkIsolation refuses a new default or minimum that no server can give, since every call of the project would then
// fail. One that is stored already may stay, so that it keeps nobody from changing the other settings.
func (s *Service) checkIsolation(ctx context.Context, stored, wanted api.Isolation) error {
	if wanted == stored {
		return nil
	}
	if err := s.checkVersions(ctx, wanted); err != nil {
		return err
	}
	refusal := s.Provisioner.CheckIsolation(wanted)
	if refusal == nil || s.Cluster == nil {
		return refusal
	}
	if others, err := s.Cluster.WithGVisor(ctx); err != nil || len(others) > 0 {
		return err
	}
	return refusal
}

// checkVersions refuses gVisor in the middle of an upgrade, when an older node would run the project's code without it.
func (s *Service) checkVersions(ctx context.Context, wanted api.Isolation) error {
	if s.Cluster == nil || wanted != api.IsolationGVisor {
		return nil
	}
	others, err := s.Cluster.OnOtherVersions(ctx)
	if err != nil || len(others) == 0 {
		return err
	}
	return api.Errorf(api.Conflict, "node %s runs another version of Sublet, which may not keep to that; "+
		"finish the upgrade first", others[0].Name)
}
