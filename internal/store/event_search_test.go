package store

import (
	"database/sql"
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestEventSearchesFindWhatAScanWould(t *testing.T) {
	onBoth(t, func(t *testing.T, src Source) {
		s, ctx := open(t, src), t.Context()
		kinds := []api.Kind{api.KindCommandStart, api.KindCommandEnd, api.KindRefusal, api.KindSecretUse, api.KindCommandKill}
		for i := range 60 {
			must(t, s.Record(api.Event{Kind: kinds[i%5], ProjectID: []string{"mine", "theirs"}[i%2], TokenID: []string{"tok_1", "tok_2", "tok_3"}[i%3]}))
		}
		newest := got(s.Settled(ctx))(t)
		trail := got(s.EventsBetween(ctx, EventQuery{}, "", newest, 100))(t)
		for _, project := range []string{"", "mine"} {
			for _, f := range []api.EventFilter{
				{Kind: "command"}, {Kind: api.KindCommandEnd}, {Kind: api.KindRefusal}, {Kind: "secret"}, {TokenID: "tok_2"}, {TokenID: "tok_2", Kind: "command"},
			} {
				q := EventQuery{project, f}
				want := slices.DeleteFunc(slices.Clone(trail), func(e api.Event) bool {
					ofKind := f.Kind == "" || strings.HasPrefix(string(e.Kind)+".", string(f.Kind)+".")
					return !ofKind || project != "" && e.ProjectID != project || f.TokenID != "" && e.TokenID != f.TokenID
				})
				same(t, "oldest first", got(s.EventsBetween(ctx, q, want[0].EventID, newest, 4))(t), want[1:5])
				same(t, "the third newest", got(s.EventID(ctx, q, 2))(t), want[len(want)-3].EventID)
				var paged []api.Event
				for cursor := new(""); cursor != nil; {
					list := got(s.Events(ctx, q, api.Page{Limit: 4, Cursor: *cursor}))(t)
					paged, cursor = append(paged, list.Data...), list.NextCursor
				}
				slices.Reverse(paged)
				same(t, "page by page", paged, want)
			}
		}
	})
}

func TestEventSearchesUseTheirIndexes(t *testing.T) {
	s := open(t, newFile(t))
	for index, f := range map[string]api.EventFilter{
		"events_by_kind":    {Kind: api.KindCommandKill},
		"events_by_token":   {TokenID: "tok_1", Kind: "command"},
		"events_by_subject": {JobID: "job_1", TokenID: "tok_1", Kind: api.KindCommandEnd},
		"events_by_project": {},
	} {
		query, args := EventQuery{"mine", f}.sql("body", span{before: afterEveryID, newestFirst: true, limit: 1})
		var plan []string
		must(t, s.query(t.Context(), "EXPLAIN QUERY PLAN "+query, args, func(rows *sql.Rows) (err error) {
			for err == nil && rows.Next() {
				var step string
				err = rows.Scan(new(int), new(int), new(int), &step)
				plan = append(plan, step)
			}
			return err
		}))
		// A second step would be a sort.
		if len(plan) != 1 || !strings.Contains(plan[0], "SEARCH events USING INDEX "+index) {
			t.Errorf("the plan for %+v is %q", f, plan)
		}
	}
}

func TestWorkGoesOnWhileEverySearchIsBusy(t *testing.T) {
	s := open(t, newFile(t))
	for s.searches.TryAcquire(1) {
	}
	job := newJob("mine")
	must(t, s.CreateJob(job, Receipt{Events: []api.Event{{ProjectID: "mine", JobID: job.ID}}}))
	same(t, "its events", len(got(s.Events(t.Context(), EventQuery{EventFilter: api.EventFilter{JobID: job.ID}}, api.Page{Limit: 9}))(t).Data), 1)
}
