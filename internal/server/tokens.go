package server

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// ensureTokens makes the default project at first start, and at every start the token files that are missing.
func (s *server) ensureTokens(ctx context.Context) error {
	_, err := s.store.AnyAdminToken(ctx)
	if errors.Is(err, store.ErrNotFound) {
		err = admin.CreateDefault(ctx, s.services.Projects)
	}
	if err != nil {
		return err
	}
	return writeTokens(ctx, s.config.State, s.services.Projects, true)
}

// writeTokens issues the admin's and the default project's token, unless their
// files hold known ones. So a revoked token stays revoked. With replace, a new
// token revokes the one that its file held before. A file that cannot be read is left alone.
func writeTokens(ctx context.Context, folder state.Folder, projects *project.Directory, replace bool) error {
	owners := map[string]string{state.AdminToken: "", project.Default: project.Default}
	if _, err := projects.Policy(ctx, project.Default); errors.Is(err, project.ErrNoProject) {
		delete(owners, project.Default)
	}
	for name, owner := range owners {
		label := name + state.TokenSuffix
		if node, _ := folder.ReadLine(state.NodeName); node != "" {
			label += " of " + node // or each node would revoke the others'
		}
		token, err := folder.Token(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			// The token in it may be in use, and the server does not need the file.
			slog.Error("a token's file is left as it is", "error", err)
			continue
		}
		caller, err := projects.Authenticate(ctx, token)
		if err != nil && api.CodeOf(err) != api.Unauthenticated {
			return err
		}
		if caller.TokenID != "" && caller.Project == owner && (err == nil || owner != "") {
			continue
		}
		event := api.Event{
			Kind: api.KindAdminToken, Outcome: api.OutcomeOK, ProjectID: owner, Operation: "create_token",
		}
		_, token, err = projects.Issue(store.Token{Project: owner, Name: label}, replace, event)
		if err == nil {
			err = folder.WriteToken(name, token)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
