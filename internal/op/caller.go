package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/trace"
)

// Authenticate returns who holds a token. The use of one that no longer works is audited.
func (s *Services) Authenticate(ctx context.Context, token string) (project.Caller, *api.Error) {
	caller, err := s.Projects.Authenticate(ctx, token)
	return caller, s.TurnAway(ctx, caller, err)
}

// TurnAway returns the refusal, if any, of a token or a session's key, and counts it.
func (s *Services) TurnAway(ctx context.Context, caller project.Caller, err error) *api.Error {
	refusal := Public(ctx, "authenticate", err)
	if refusal == nil {
		return nil
	}
	s.Metrics.Refused("authenticate", refusal.Code)
	if caller.TokenID != "" {
		s.Audit.Refused(api.Event{ProjectID: caller.Project, TokenID: caller.TokenID, RequestID: trace.ID(ctx)}, refusal)
	}
	return refusal
}

// Permit refuses a caller who may not use the operation.
func (o *Operation) Permit(caller project.Caller) error {
	switch {
	case !caller.Admin() && caller.Project == "":
		return project.ErrUnknown
	case caller.Admin() && o.Audience == Projects:
		return api.Errorf(api.PermissionDenied, "the admin token acts in no project; use a project's token, such as default.token in the state folder")
	case !caller.Admin() && o.Audience == Admins:
		return api.Errorf(api.PermissionDenied, "this needs the admin token, which is admin.token in the state folder")
	case caller.Admin() || o.Grants == nil:
		return nil
	}
	_, err := caller.Grants.Find(o.Grants...)
	return err
}

// Permits reports whether a caller may use the named operation, so that a front can leave out what would be refused.
func Permits(call Call, name string) bool { return byName()[name].Permit(call.Caller) == nil }
