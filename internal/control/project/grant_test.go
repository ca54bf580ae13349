package project

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// The clock of synctest starts at midnight UTC on 1 January 2000.
func TestUsesRenewWithTheCalendar(t *testing.T) {
	const day = 24 * time.Hour
	for period, length := range map[api.Period]time.Duration{api.PeriodHour: time.Hour, api.PeriodDay: day, api.PeriodMonth: 31 * day, api.PeriodTotal: 0} {
		t.Run(string(period), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				terms := store.Grant{Project: "p", Name: api.GrantRun, Limit: new(3), Period: period}
				s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
				if err != nil || s.CreateProject(store.Project{ID: "p", CreatedAt: store.Now()}, api.Event{}, terms) != nil {
					t.Fatal("no store:", err)
				}
				defer s.Close()
				take := func(count int, want bool, left int) {
					t.Helper()
					err := s.CreateJob(store.Job{ID: store.NewID(store.JobPrefix), Project: "p", CreatedAt: store.Now()}, store.Receipt{Uses: []store.Use{UseOf(terms, count)}})
					current, _ := s.Grant(t.Context(), "p", api.GrantRun)
					if _, spent := errors.AsType[*store.SpentError](err); spent == want || *ShowGrant(current).Remaining != left {
						t.Fatalf("taking %d at %v gave %v and left %d, want %d", count, time.Now(), err, *ShowGrant(current).Remaining, left)
					}
				}
				time.Sleep(time.Minute)
				take(2, true, 1)
				take(2, false, 1)
				if length == 0 {
					time.Sleep(400 * day)
					take(2, false, 1)
					return
				}
				time.Sleep(length - time.Minute - time.Second)
				take(2, false, 1)
				time.Sleep(time.Second)
				take(3, true, 0)
				take(1, false, 0)
			})
		})
	}
}

func TestRefusalsCommandKeepsTheOtherTerms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := store.Grant{
			Project: "p", Name: api.GrantSecrets, Limit: new(5), Period: api.PeriodDay, Secrets: []string{"a/*"},
			ExpiresAt: time.Now().UTC().Add(48 * time.Hour), Used: 4, UsedSince: time.Now().UnixMicro(),
		}
		spent, _ := errors.AsType[*api.Error](SpentGrantError(g, 2))
		want := "the grant secrets.use has 1 of its 5 uses left, and this call needs 2. It renews at 2000-01-02T00:00:00Z. An operator can raise it with: " +
			"sublet grant set secrets.use --project p --limit 10 --period day --secrets 'a/*' --expires 2000-01-03T00:00:00Z"
		if spent.Message != want || spent.RetryAfter != 86400 {
			t.Errorf("got %q, after %d s", spent.Message, spent.RetryAfter)
		}
		if got := UncoveredSecretError(g, "b/c").Error(); !strings.Contains(got, "--limit 5 --period day --secrets 'a/*,b/c' --expires") {
			t.Errorf("got %q", got)
		}
	})
}

func TestPatterns(t *testing.T) {
	for pattern, want := range map[string]bool{
		"*": true, "*/*": true, "github/*": true, "*/token": true, "git*/t*n": true, "github/token": true,
		"git/*": false, "github/tok": false, "GitHub/token": false, "github.token/*": false,
	} {
		g := store.Grant{Name: api.GrantSecrets, Secrets: []string{pattern}}
		if err := CheckGrant(g); err != nil || GrantCovers(g, "github/token") != want {
			t.Errorf("%s: %v, want it to cover: %v", pattern, err, want)
		}
	}
	for _, pattern := range []string{"", "github", "a/b/c", "vault://a/b", "a/[b]"} {
		if CheckGrant(store.Grant{Name: api.GrantSecrets, Secrets: []string{pattern}}) == nil {
			t.Errorf("%q was taken", pattern)
		}
	}
}
