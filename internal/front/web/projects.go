package web

import (
	"slices"
	"strconv"

	"github.com/sublet-sh/sublet/api"
)

// recentJobs is how many jobs that have ended an overview shows.
const recentJobs = 8

// An activity is the first page of each kind of work that a project has in progress.
type activity struct {
	Project         string
	Sandboxes       api.List[api.Inspection]
	Running, Queued api.List[api.JobSummary]
}

func activityOf(r *request, project api.InProject) activity {
	a, first := activity{Project: project.ProjectID}, api.Page{Limit: pageSize}
	if r.may("inspect_sandboxes") {
		a.Sandboxes = listSandboxes(r, project, "", first)
	}
	if r.may("list_jobs") {
		a.Running, a.Queued = listJobs(r, project, api.StatusRunning, first), listJobs(r, project, api.StatusQueued, first)
	}
	return a
}

// LiveSandboxes, RunningJobs and QueuedJobs are counts to show.
func (a activity) LiveSandboxes() string { return tally(a.Sandboxes) }
func (a activity) RunningJobs() string   { return tally(a.Running) }
func (a activity) QueuedJobs() string    { return tally(a.Queued) }

// Memory returns what the sandboxes use together, or nil if there is no figure for it.
func (a activity) Memory() *int64 {
	var total int64
	for _, sandbox := range a.Sandboxes.Data {
		if sandbox.Usage.MemoryBytes == nil || a.Sandboxes.NextCursor != nil {
			return nil
		}
		total += *sandbox.Usage.MemoryBytes
	}
	return &total
}

func tally[T any](list api.List[T]) string {
	if list.NextCursor != nil {
		return strconv.Itoa(len(list.Data)) + "+"
	}
	return strconv.Itoa(len(list.Data))
}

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

// jobs returns those that run, and then the project's newest others.
func (a activity) jobs(r *request, newest int) []api.JobSummary {
	if !r.may("list_jobs") {
		return nil
	}
	jobs := slices.Clone(a.Running.Data)
	for _, job := range listJobs(r, r.project(), "", api.Page{Limit: newest}).Data {
		if !slices.ContainsFunc(a.Running.Data, func(running api.JobSummary) bool { return running.JobID == job.JobID }) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}
