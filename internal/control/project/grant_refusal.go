package project

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// MissingGrantError refuses a call for which the project has none of the named grants.
func MissingGrantError(project string, names ...api.GrantName) *api.Error {
	wanted := string(names[0])
	for _, name := range names[1:] {
		wanted += " or " + string(name)
	}
	return api.Errorf(api.PermissionDenied,
		"this needs the grant %s, which the project does not have. An operator can give it with: %s",
		wanted, grantCommand(store.Grant{Project: project, Name: names[0]}))
}

func expiredGrantError(g store.Grant) error {
	ended := g.ExpiresAt.Format(time.RFC3339)
	g.ExpiresAt = time.Time{}
	return api.Errorf(api.PermissionDenied,
		"the grant %s expired at %s, and does not renew. An operator can give it again with: %s --expires 7d",
		g.Name, ended, grantCommand(g))
}

// NoSecretsError refuses a secret to a project with no secrets.use grant, and asks for that secret alone.
func NoSecretsError(project, secret string) error {
	refusal := MissingGrantError(project, api.GrantSecrets)
	refusal.Message += " --secrets " + secret
	return refusal
}

// UncoveredSecretError refuses a secret that a secrets.use grant does not cover.
func UncoveredSecretError(g store.Grant, secret string) error {
	g.Secrets = append(slices.Clip(g.Secrets), secret)
	return api.Errorf(api.PermissionDenied,
		"the grant %s does not cover the secret %s. An operator can add it with: %s", g.Name, secret, grantCommand(g))
}

// SpentGrantError refuses count uses of a grant that has fewer left. Its record must be fresh from the store.
func SpentGrantError(g store.Grant, count int) error {
	shown := ShowGrant(g)
	refusal := &api.Error{Code: api.QuotaExceeded}
	renewal := "It does not renew"
	if shown.RenewsAt != nil {
		renewal = "It renews at " + shown.RenewsAt.Format(time.RFC3339)
		refusal.RetryAfter = int(math.Ceil(time.Until(*shown.RenewsAt).Seconds()))
	}
	g.Limit = new(max(2**shown.Limit, g.Used+count))
	refusal.Message = fmt.Sprintf("the grant %s has %d of its %d uses left, and this call needs %d. %s. "+
		"An operator can raise it with: %s",
		g.Name, *shown.Remaining, *shown.Limit, count, renewal, grantCommand(g))
	return refusal
}

// grantCommand returns the command line that sets a grant.
// It repeats every term, so that the operator sees all that it allows.
func grantCommand(g store.Grant) string {
	line := fmt.Sprintf("sublet grant set %s --project %s", g.Name, g.Project)
	if g.Limit != nil {
		line += fmt.Sprintf(" --limit %d --period %s", *g.Limit, g.Period)
	}
	if g.Secrets != nil {
		line += " --secrets " + shellescape.Quote(strings.Join(g.Secrets, ","))
	}
	if !g.ExpiresAt.IsZero() {
		line += " --expires " + g.ExpiresAt.Format(time.RFC3339)
	}
	return line
}
