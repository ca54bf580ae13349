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
	refusal := s.Provisioner.CheckIsolation(wanted)
	if refusal == nil || s.Cluster == nil {
		return refusal
	}
	if others, err := s.Cluster.WithGVisor(ctx); err != nil || len(others) > 0 {
		return err
	}
	return refusal
}
