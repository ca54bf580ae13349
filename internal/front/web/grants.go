package web

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A grantCard is one of the grants that exist, with the project's terms if it has it.
type grantCard struct {
	Name    api.GrantName
	Purpose string
	Terms   *api.Grant
}

// Spent reports whether the project has the grant, and no use of it left.
func (c grantCard) Spent() bool {
	return c.Terms != nil && c.Terms.Remaining != nil && *c.Terms.Remaining == 0
}

// Patterns returns the secrets that the grant covers, as its form has them. One that is yet to be given covers none.
func (c grantCard) Patterns() string {
	switch {
	case c.Name != api.GrantSecrets || c.Terms == nil:
		return ""
	case c.Terms.Secrets == nil:
		return "*"
	}
	return strings.Join(c.Terms.Secrets, ", ")
}

func grantsView(r *request) page {
	var held []api.Grant
	if r.call.Admin() {
		held = ask[api.List[api.Grant]](r, "list_grants", api.ListInProjectRequest{InProject: r.project()}).Data
	} else {
		held = r.describeProject().Grants
	}
	cards := []grantCard{
		{Name: api.GrantRent, Purpose: "Each sandbox takes one use."},
		{Name: api.GrantRun, Purpose: "Each job takes one use."},
		{Name: api.GrantSecrets, Purpose: "Each secret in a call takes one use."},
		{Name: api.GrantEgress, Purpose: "Each sandbox or job with a network takes one use."},
	}
	if !r.call.Admin() && !r.may("executor_sandbox") {
		cards = cards[:2] // which it lacks; of the others it learns nothing
	}
	for i, card := range cards {
		if at := slices.IndexFunc(held, func(g api.Grant) bool { return g.Grant == card.Name }); at >= 0 {
			cards[i].Terms = &held[at]
		}
	}
	return page{"grants", "Grants", "grants", cards}
}

func (r *request) grant() api.InGrant {
	return api.InGrant{InProject: r.project(), Grant: api.GrantName(r.PathValue("grant"))}
}

func setGrant(r *request, f form) string {
	terms := api.SetGrantRequest{InGrant: r.grant(), Period: api.Period(f["period"]), Reset: f["recount"] != ""}
	// An empty field lifts its term. One that is missing must not.
	terms.Clear = f.has("limit") && f.has("period") && f.has("expires_at")
	if text := strings.TrimSpace(f["limit"]); text != "" {
		limit, err := strconv.Atoi(text)
		if err != nil {
			r.refuse("the limit must be a whole number, or empty for no limit")
		}
		terms.Limit = &limit
	} else {
		terms.Period = "" // the menu always has a choice
	}
	if text := strings.TrimSpace(f["expires_at"]); text != "" {
		var err error
		if terms.ExpiresAt, err = time.Parse(time.RFC3339, text); err != nil {
			r.refuse("the end must be a time such as 2030-01-31T09:00:00Z, or empty for never")
		}
	}
	if terms.Grant == api.GrantSecrets {
		terms.Secrets = f.list("secrets")
	}
	if terms.Clear && slices.Equal(terms.Secrets, []string{"*"}) {
		terms.Secrets = nil
	}
	return "Set the grant " + string(ask[api.Grant](r, "set_grant", terms).Grant) + "."
}

func deleteGrant(r *request, _ form) string {
	return "Took away the grant " + string(ask[api.Grant](r, "delete_grant", r.grant()).Grant) + "."
}
