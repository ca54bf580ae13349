package web

import "github.com/sublet-sh/sublet/api"

type jobTable struct {
	Project string
	Rows    []api.JobSummary
}

func listJobs(r *request, project api.InProject, status api.Status, p api.Page) api.List[api.JobSummary] {
	return ask[api.List[api.JobSummary]](r, "list_jobs", api.ListJobsRequest{InProject: project, Status: status, Page: p})
}

func jobsView(r *request) page {
	list := listJobs(r, r.project(), api.Status(r.query("status")), r.page())
	return page{"jobs", "Jobs", "jobs", struct {
		Table         jobTable
		Filter, Pager []link
	}{jobTable{r.project().ProjectID, list.Data}, r.choices("status", "all", "running", "queued", "done", "failed"), r.pager(list.NextCursor)}}
}

func jobView(r *request) page {
	job := ask[api.JobSummary](r, "inspect_job", r.job())
	return page{"job", job.JobID, "jobs", struct {
		api.JobSummary
		Blocked blockedTable
	}{job, blockedIn(r, nil, []api.JobSummary{job})}}
}

func stopJob(r *request, _ form) string {
	return "Stopped " + ask[api.Job](r, "kill_job", api.KillJobRequest{InJob: r.job()}).JobID + "."
}
