package web

import (
	"slices"
	"strconv"

	"github.com/sublet-sh/sublet/api"
)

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

// LiveSandboxes, RunningJobs and QueuedJobs are counts to show.
func (a activity) LiveSandboxes() string { return tally(a.Sandboxes) }
func (a activity) RunningJobs() string   { return tally(a.Running) }
func (a activity) QueuedJobs() string    { return tally(a.Queued) }

func tally[T any](list api.List[T]) string {
	if list.NextCursor != nil {
		return strconv.Itoa(len(list.Data)) + "+"
	}
	return strconv.Itoa(len(list.Data))
}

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
