package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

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
	var given api.SetGrantRequest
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
	given.Limit = flags.Int("limit", 0, "allow this many `uses` in each period (at first unlimited)")
	flags.StringVar((*string)(&given.Period), "period", "", "when the count starts again: each hour, day or month in UTC, or never with total (as at first)")
	flags.StringSliceVar(&given.Secrets, "secrets", nil, "for secrets.use, cover only these `patterns`, with commas between (at first all)")
	flags.BoolVar(&given.Reset, "reset", false, "start the count again now")
	afresh := flags.Bool("clear", false, "lift the terms that you do not name")
	expiresFlag(flags, &given.ExpiresAt)
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		request := api.SetGrantRequest{InGrant: api.InGrant{InProject: s.project, Grant: api.GrantName(args[0])}, Reset: given.Reset}
		held, err := s.ListGrants(ctx, api.ListInProjectRequest{InProject: s.project})
		if err != nil {
			return err
		}
		for _, g := range held.Data {
			if g.Grant == request.Grant && !*afresh {
				request.Limit, request.Period, request.Secrets, request.ExpiresAt = g.Limit, g.Period, g.Secrets, *cmp.Or(g.ExpiresAt, &time.Time{})
			}
		}
		for i, pattern := range given.Secrets {
			given.Secrets[i] = strings.TrimPrefix(strings.TrimSpace(pattern), api.VaultScheme)
		}
		setIf(flags.Changed("limit"), &request.Limit, given.Limit)
		setIf(flags.Changed("period"), &request.Period, given.Period)
		setIf(flags.Changed("secrets"), &request.Secrets, given.Secrets)
		setIf(flags.Changed("expires"), &request.ExpiresAt, given.ExpiresAt)
		if flags.Changed("period") && request.Limit == nil {
			return errors.New("--period needs a --limit")
		}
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
