package store

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sublet-sh/sublet/api"
)

func TestPages(t *testing.T) {
	for _, c := range []struct {
		name     string
		limit    int
		status   api.Status
		metadata Labels
		want     []string // the commands on each page
	}{
		{name: "a short last page", limit: 4, want: []string{"5432", "10"}},
		{name: "a full last page", limit: 3, want: []string{"543", "210"}},
		{name: "one page", limit: 6, want: []string{"543210"}},
		{name: "by status", limit: 1, status: api.StatusRunning, want: []string{"5", "4"}},
		{name: "by label", limit: 2, metadata: Labels{"odd": "1"}, want: []string{"53", "1"}},
		{name: "no empty page after the last match", limit: 3, metadata: Labels{"odd": "1"}, want: []string{"531"}},
		{name: "by both", limit: 9, status: api.StatusDone, metadata: Labels{"odd": "0", "all": ""}, want: []string{"20"}},
		{name: "an absent label is not an empty one", limit: 9, metadata: Labels{"none": ""}, want: []string{""}},
	} {
		t.Run(c.name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, src Source) {
				s := open(t, src)
				add := func(project string, n int) {
					job := Job{ID: NewID(JobPrefix), Project: project, Status: api.StatusRunning, Command: fmt.Sprint(n), CreatedAt: Now()}
					if job.Metadata = (Labels{"odd": fmt.Sprint(n % 2), "all": ""}); n < 4 {
						job.Status, job.At = api.StatusDone, Now()
					}
					must(t, s.CreateJob(job, Receipt{}))
				}
				for n := range 6 {
					add("mine", n)
					add("theirs", n)
				}
				request := api.ListJobsRequest{Status: c.status, Metadata: c.metadata, Page: api.Page{Limit: c.limit}}
				var got []string
				for len(got) <= len(c.want) {
					list, err := s.Jobs(t.Context(), "mine", request)
					must(t, err)
					commands := ""
					for _, job := range list.Data {
						commands += job.Command
					}
					if got = append(got, commands); list.NextCursor == nil {
						break
					}
					request.Cursor = *list.NextCursor
					add("mine", 9) // which must not shift the later pages
				}
				if diff := cmp.Diff(c.want, got); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestSearchFollowsTheRarestLabel(t *testing.T) {
	onBoth(t, func(t *testing.T, src Source) {
		s := open(t, src)
		for run := range 3 {
			labels := Labels{"app": "ci", "run": fmt.Sprint(run)}
			must(t, s.CreateJob(Job{ID: NewID(JobPrefix), Project: "mine", Status: api.StatusRunning, CreatedAt: Now(), Metadata: labels}, Receipt{}))
		}
		common, rare := Labels{"app": "ci"}.digests("mine")[0], Labels{"run": "1"}.digests("mine")[0]
		for _, digests := range [][]int64{{common, rare}, {rare, common}} {
			same(t, "the digest", got(jobLabels.rarest(t.Context(), s, digests))(t), rare)
		}
	})
}

func TestMalformedCursorIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, src Source) {
		s := open(t, src)
		for _, cursor := range []string{"2", "null", "job_", "job_12\n", "job_12'"} {
			if _, err := s.Workspaces(t.Context(), "mine", api.Page{Limit: 1, Cursor: cursor}); api.CodeOf(err) != api.InvalidArgument {
				t.Errorf("%q: got %v, want invalid_argument", cursor, err)
			}
		}
	})
}

func TestIDsSortByAge(t *testing.T) {
	previous := ""
	for range 1000 {
		id := NewID(JobPrefix)
		if id <= previous || !idPattern.MatchString(id) {
			t.Fatalf("%q came after %q", id, previous)
		}
		previous = id
	}
}
