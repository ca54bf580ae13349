package web

import (
	"slices"

	"github.com/sublet-sh/sublet/api"
)

// recentJobs is how many jobs that have ended an overview shows.
const recentJobs = 8

func listProjects(r *request, p api.Page) api.List[api.Project] {
	return ask[api.List[api.Project]](r, "list_projects", p)
}

// work is the newest of what runs in one project.
type work struct {
	Sandboxes sandboxTable
	Jobs      jobTable
}

// firstOf returns as much of a list as a summary shows.
func firstOf[T any](rows []T) []T { return rows[:min(len(rows), 5)] }

func projectsView(r *request) page {
	var body struct {
		Rows  []activity
		Busy  []work
		Pager []link
	}
	projects := listProjects(r, r.page())
	for _, p := range projects.Data {
		a := activityOf(r, api.InProject{ProjectID: p.ProjectID})
		body.Rows = append(body.Rows, a)
		if sandboxes, jobs := a.Sandboxes.Data, a.Running.Data; len(sandboxes)+len(jobs) > 0 {
			body.Busy = append(body.Busy, work{sandboxTable{a.Project, firstOf(sandboxes)}, jobTable{a.Project, firstOf(jobs)}})
		}
	}
	body.Pager = r.pager(projects.NextCursor)
	return page{"projects", "All projects", "", body}
}

func overviewView(r *request) page {
	a := activityOf(r, r.project())
	jobs := a.jobs(r, recentJobs)
	blocked := blockedIn(r, a.Sandboxes.Data, jobs)
	blocked.Rows = firstOf(slices.DeleteFunc(blocked.Rows, func(b blockedHost) bool { return b.Allowed }))
	return page{"overview", "Overview", "", struct {
		Activity  activity
		Sandboxes sandboxTable
		Jobs      jobTable
		Blocked   blockedTable
	}{a, sandboxTable{a.Project, a.Sandboxes.Data}, jobTable{a.Project, jobs}, blocked}}
}
