package e2e

import (
	"time"

	"github.com/sublet-sh/sublet/api"
)

const jobsPerClient = 3

func idOfJob(job api.Job) string { return job.JobID }

func (c *soakClient) hasJob() bool        { return len(c.jobs) > 0 }
func (c *soakClient) hasRoomForJob() bool { return len(c.jobs) < jobsPerClient }

func (c *soakClient) inJob(cmd *soakCommand) api.InJob {
	return api.InJob{InProject: c.project.project, JobID: cmd.id}
}

func (c *soakClient) submitJob() {
	cmd := c.newCommand(c.workspace, c.briefly()+"; echo end")
	cmd.output += "end\n"
	c.submit(cmd)
	c.jobs = append(c.jobs, cmd)
}

func (c *soakClient) submit(cmd *soakCommand) {
	r := api.RunJobRequest{InProject: c.project.project, Command: cmd.script, Env: cmd.env, Workspace: c.workspace.workspace, Metadata: c.labels(), Repeatable: cmd.key()}
	job := askOnce(c, c.project.RunJob, r, idOfJob, append(cmd.uses, api.GrantRun)...)
	c.accepted(cmd, api.Event{JobID: job.JobID}, job.Reason)
	if job.Status == api.StatusQueued {
		cmd.queued = true
		c.soak.count("jobs that queued")
	}
}

func (c *soakClient) awaitJob() {
	cmd := pick(c, c.jobs)
	c.checkEndedJob(cmd)
	c.jobs, c.endedJobs = without(c.jobs, cmd), append(c.endedJobs, cmd)
}

func (c *soakClient) checkEndedJob(cmd *soakCommand) {
	job := ask(c, c.project.GetJob, api.GetJobRequest{InJob: c.inJob(cmd), JobView: api.JobView{Wait: 120}})
	c.checkEnd(cmd, job.Outcome, job.Output)
}

// cancelJob cancels a job of its own, which may be queued, starting or running by then.
func (c *soakClient) cancelJob() {
	cmd := c.newCommand(c.workspace, "sleep 600")
	c.submit(cmd)
	time.Sleep(upTo(c.random, 200*time.Millisecond))
	job := ask(c, c.project.KillJob, api.KillJobRequest{InJob: c.inJob(cmd)})
	if cmd.outcome = (api.Outcome{Reason: api.ReasonKilled}); job.Output == "" {
		cmd.output = ""
	}
	if job.StartedAt == nil {
		cmd.mostRuns = 0
		c.soak.count("jobs cancelled in the queue")
	}
	c.checkEnd(cmd, job.Outcome, job.Output)
	c.endedJobs = append(c.endedJobs, cmd)
}

func (c *soakClient) rereadJobs() {
	listed := everyPage(func(page api.Page) api.List[api.JobSummary] {
		return ask(c, c.project.ListJobs, api.ListJobsRequest{InProject: c.project.project, Metadata: c.labels(), Page: page})
	})
	sameIDs(c.t, "the list of jobs", listed, func(job api.JobSummary) string { return job.JobID }, c.endedJobs, (*soakCommand).knownID)
	for _, cmd := range c.endedJobs {
		c.checkEndedJob(cmd)
	}
}
