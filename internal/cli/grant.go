package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

var grantColumns = []column[api.Grant]{
	{"GRANT", func(g api.Grant) string { return string(g.Grant) }},
	{"LEFT", func(g api.Grant) string {
		switch {
		case g.Expired:
			return "expired"
		case g.Limit == nil:
			return "unlimited"
		}
		return fmt.Sprintf("%d of %d", *g.Remaining, *g.Limit)
	}},
	{"RENEWS", func(g api.Grant) string { return when(g.RenewsAt) }},
	{"EXPIRES", func(g api.Grant) string { return when(g.ExpiresAt) }},
	{"SECRETS", func(g api.Grant) string {
		switch {
		case g.Grant != api.GrantSecrets:
			return ""
		case g.Secrets == nil:
			return "all"
		}
		return cmp.Or(strings.Join(g.Secrets, ","), "none")
	}},
}

func (a *app) grantCommand() *cobra.Command {
	return group("grant", "Say what a project may do, and how often", a.grantSet(), a.grantList(), a.grantRemove())
}

func (a *app) grantSet() *cobra.Command {
	var request api.SetGrantRequest
	command := &cobra.Command{
		Use: "set GRANT", Short: "Give a grant, or change its terms", Args: takes(1, 1),
		Long: `Give a grant, or change its terms. Those that you do not name stay as they are.

  sandbox.rent    rent sandboxes and work in them; a use is one sandbox
  executor.run    run jobs; a use is one job
  secrets.use     pass secrets in env; a use is one secret in one call
  network.egress  reach the project's hosts; a use is one sandbox or job with a network`,
		Example: "  sublet grant set executor.run --project ci --limit 500 --period day\n  sublet grant set secrets.use --project ci --secrets 'github/*,npm/token' --expires 30d",
	}
	flags := command.Flags()
	limit := flags.Int("limit", 0, "allow this many `uses` in each period (at first unlimited)")
	flags.StringVar((*string)(&request.Period), "period", "", "when the count starts again: each hour, day or month in UTC, or never with total (as at first)")
	flags.StringSliceVar(&request.Secrets, "secrets", nil, "for secrets.use, cover only these `patterns`, with commas between (at first all)")
	flags.BoolVar(&request.Reset, "reset", false, "start the count again now")
	flags.BoolVar(&request.Clear, "clear", false, "lift the terms that you do not name")
	expiresFlag(flags, &request.ExpiresAt)
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		request.InGrant = api.InGrant{InProject: s.project, Grant: api.GrantName(args[0])}
		for i, pattern := range request.Secrets {
			request.Secrets[i] = strings.TrimPrefix(strings.TrimSpace(pattern), api.VaultScheme)
		}
		setIf(flags.Changed("limit"), &request.Limit, limit)
		grant, err := s.SetGrant(ctx, request)
		if err != nil {
			return err
		}
		return printTable(a, grant, []api.Grant{grant}, grantColumns)
	})
	return command
}

func (a *app) grantList() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List a project's grants, with what is left of each", Args: takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
			return printList(a, 0, grantColumns, func(page api.Page) (api.List[api.Grant], error) {
				return s.ListGrants(ctx, api.ListInProjectRequest{InProject: s.project, Page: page})
			})
		}),
	}
}

func (a *app) grantRemove() *cobra.Command {
	return &cobra.Command{
		Use: "rm GRANT...", Short: "Take grants away", Args: takes(1, -1),
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(name string) (api.Grant, string, error) {
				grant, err := s.DeleteGrant(ctx, api.InGrant{InProject: s.project, Grant: api.GrantName(name)})
				return grant, name, err
			})
		}),
	}
}
