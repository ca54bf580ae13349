package port

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

var errNoWorkspaceAccess = api.Errorf(api.Unauthenticated,
	"the request has no token that is good for a volume that exists; connect to the volume to get one")

// WorkspaceKey returns a caller's key to the files of one of its project's workspaces.
// It ends with that workspace, or with the caller's token.
func (s *Service) WorkspaceKey(caller project.Caller, workspaceID string) string {
	return s.key(workspaceID, workspaceFiles, caller.TokenID)
}

// WorkspaceHolder returns in whose name a workspace's key acts, and that workspace's name.
func (s *Service) WorkspaceHolder(ctx context.Context, workspaceID, key string) (project.Caller, string, error) {
	caller, err := s.holder(ctx, workspaceID, workspaceFiles, key)
	if errors.Is(err, errNoAccess) {
		return caller, "", errNoWorkspaceAccess
	} else if err != nil {
		return caller, "", err
	}
	record, err := s.Store.WorkspaceWithID(ctx, caller.Project, workspaceID)
	if errors.Is(err, store.ErrNotFound) || record.Credentials {
		err = errNoWorkspaceAccess
	}
	return caller, record.Name, err
}
