package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

var tokenColumns = []column[api.Token]{
	{"TOKEN", func(t api.Token) string { return t.TokenID }},
	{"NAME", func(t api.Token) string { return t.Name }},
	{"STATE", func(t api.Token) string {
		switch {
		case t.RevokedAt != nil:
			return "revoked"
		case t.ExpiresAt != nil && time.Now().After(*t.ExpiresAt):
			return "expired"
		}
		return "valid"
	}},
	{"CREATED", func(t api.Token) string { return ago(t.CreatedAt) }},
	{"EXPIRES", func(t api.Token) string { return when(t.ExpiresAt) }},
	{"OAUTH CLIENT", func(t api.Token) string { return t.OAuthClient }},
}

func (a *app) tokenCommand() *cobra.Command {
	return group("token", "Issue and revoke the tokens that agents act with", a.tokenCreate(), a.tokenList(), a.tokenRevoke())
}

func (a *app) tokenCreate() *cobra.Command {
	var request api.CreateTokenRequest
	command := &cobra.Command{
		Use: "create [NAME]", Short: "Issue a token and print it, this once", Args: takes(0, 1),
		Example: "  SUBLET_TOKEN=$(sublet token create my-agent --project ci --expires 30d)",
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			request.InProject, request.Name = s.project, strings.Join(args, "")
			issued, err := s.CreateToken(ctx, request)
			if err != nil {
				return err
			}
			if !a.json {
				warn("this is %s of the project %s, and cannot be shown again", issued.TokenID, issued.ProjectID)
			}
			return a.print(issued, issued.Bearer)
		}),
	}
	expiresFlag(command.Flags(), &request.ExpiresAt)
	return command
}

func (a *app) tokenList() *cobra.Command {
	command := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List a project's tokens, newest first", Args: takes(0, 0)}
	limit := limitFlag(command.Flags())
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
		return printList(a, *limit, tokenColumns, func(page api.Page) (api.List[api.Token], error) {
			return s.ListTokens(ctx, api.ListInProjectRequest{InProject: s.project, Page: page})
		})
	})
	return command
}

func (a *app) tokenRevoke() *cobra.Command {
	command := &cobra.Command{Use: "revoke TOKEN_ID...", Aliases: []string{"rm"}, Short: "Make tokens stop working at once", Args: takes(1, -1)}
	terminate := command.Flags().Bool("terminate", false, "also end the sandboxes, processes and jobs that they started")
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		for _, id := range args {
			if !strings.HasPrefix(id, "tok_") { // and do not repeat it, since it may be the token itself
				return errors.New(`name a token by its id, which starts with tok_; "sublet token ls --project PROJECT" shows them`)
			}
		}
		return printEach(a, args, func(id string) (api.RevokedToken, string, error) {
			revoked, err := a.revoke(ctx, s, api.RevokeTokenRequest{InToken: api.InToken{InProject: s.project, TokenID: id}, Terminate: *terminate})
			line := id + " revoked; what it started runs on, unless you repeat this with --terminate"
			if *terminate {
				line = fmt.Sprintf("%s revoked; ended %s, %s and %s", id, count(revoked.Sandboxes, "sandbox"), count(revoked.Jobs, "job"), count(revoked.Processes, "other process"))
			}
			return revoked, line, err
		})
	})
	return command
}

// revoke looks through every project unless one was named, since whoever revokes may be in a hurry.
func (a *app) revoke(ctx context.Context, s *session, request api.RevokeTokenRequest) (api.RevokedToken, error) {
	if a.project != "" {
		return s.RevokeToken(ctx, request)
	}
	for project, err := range client.All(ctx, s.ListProjects, api.Page{}) {
		if err != nil {
			return api.RevokedToken{}, err
		}
		// A project whose tokens cannot be listed is passed over.
		for token := range client.All(ctx, s.ListTokens, api.ListInProjectRequest{InProject: api.InProject{ProjectID: project.ProjectID}}) {
			if token.TokenID == request.TokenID {
				request.ProjectID = project.ProjectID
				return s.RevokeToken(ctx, request)
			}
		}
	}
	return s.RevokeToken(ctx, request) // which refuses it
}
