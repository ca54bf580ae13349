package project

import (
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// GrantNames lists every grant.
var GrantNames = []api.GrantName{api.GrantRent, api.GrantRun, api.GrantSecrets, api.GrantEgress}

// Grants is the terms of a project's grants. Do not go by their counts of uses, which only the store keeps fresh.
type Grants struct {
	Project string
	All     []store.Grant
}

// Find returns the first of the named grants that is in force, or else a refusal.
func (h Grants) Find(names ...api.GrantName) (store.Grant, error) {
	var lapsed *store.Grant
	for i, g := range h.All {
		if slices.Contains(names, g.Name) {
			lapsed = &h.All[i]
			if !grantExpired(g) {
				return g, nil
			}
		}
	}
	if lapsed != nil {
		return store.Grant{}, expiredGrantError(*lapsed)
	}
	return store.Grant{}, MissingGrantError(h.Project, names...)
}

// Has reports whether one of the named grants is in force.
func (h Grants) Has(names ...api.GrantName) bool {
	return slices.ContainsFunc(h.All, func(g store.Grant) bool {
		return slices.Contains(names, g.Name) && !grantExpired(g)
	})
}

func grantExpired(g store.Grant) bool { return !g.ExpiresAt.IsZero() && time.Now().After(g.ExpiresAt) }

// GrantCovers reports whether a secrets.use grant covers the named secret. The zero Grant covers none.
func GrantCovers(g store.Grant, secret string) bool {
	if g.Name != api.GrantSecrets {
		return false
	}
	return g.Secrets == nil || slices.ContainsFunc(g.Secrets, func(pattern string) bool {
		matched, _ := path.Match(pattern, secret)
		return matched || pattern == "*"
	})
}

var validPattern = regexp.MustCompile(`^(?:\*|[\w.*-]+/[\w.*-]+)$`)

// CheckGrant refuses terms that make no sense.
func CheckGrant(g store.Grant) error {
	switch {
	case g.Secrets != nil && g.Name != api.GrantSecrets:
		return api.Errorf(api.InvalidArgument, "secrets is only for the grant %s; leave it out", api.GrantSecrets)
	case slices.ContainsFunc(g.Secrets, func(pattern string) bool { return !validPattern.MatchString(pattern) }):
		return api.Errorf(api.InvalidArgument,
			"secrets has an entry that is not a pattern; write service/key with * for any text, such as github/*")
	}
	return nil
}

// UseOf returns count uses of a grant, to be taken now.
func UseOf(g store.Grant, count int) store.Use {
	since, _ := period(g.Period, time.Now())
	return store.Use{Project: g.Project, Grant: g.Name, Count: count, Since: since}
}

// period returns the bounds of the period around t. One that never ends has a zero end.
func period(p api.Period, t time.Time) (start, end time.Time) {
	year, month, day := t.UTC().Date()
	switch p {
	case api.PeriodHour:
		start = t.UTC().Truncate(time.Hour)
		return start, start.Add(time.Hour)
	case api.PeriodDay:
		start = time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
		return start, start.AddDate(0, 0, 1)
	case api.PeriodMonth:
		start = time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
		return start, start.AddDate(0, 1, 0)
	default:
		return time.Unix(0, 0), time.Time{}
	}
}

// ShowGrant returns a grant as it stands now. Its record must be fresh from the store.
func ShowGrant(g store.Grant) api.Grant {
	shown := api.Grant{
		Grant: g.Name, Limit: g.Limit, Period: g.Period, Secrets: g.Secrets,
		ExpiresAt: store.Optional(g.ExpiresAt), Expired: grantExpired(g),
	}
	if g.Limit != nil {
		start, end := period(g.Period, time.Now())
		if g.UsedSince < start.UnixMicro() {
			g.Used = 0
		}
		shown.Remaining = new(max(*g.Limit-g.Used, 0))
		shown.RenewsAt = store.Optional(end)
	}
	if shown.Expired {
		shown.Remaining = new(0)
		shown.RenewsAt = nil
	}
	return shown
}
