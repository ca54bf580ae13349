package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

func (s *session) runJob(ctx context.Context, request api.RunJobRequest) (api.Job, error) {
	return whilePulling(func() (api.Job, error) { return s.RunJob(ctx, request) })
}

// attachJob is [session.followJob] for a caller that needs only the exit status.
func (s *session) attachJob(ctx context.Context, withStdin bool, start func() (api.Job, error)) error {
	_, err := s.followJob(ctx, withStdin, start)
	return err
}

// followJob is [attach] for a job, which may have a terminal. It also returns how the job ended,
// and says what it can of why one has failed.
func (s *session) followJob(ctx context.Context, withStdin bool, start func() (api.Job, error)) (ending, error) {
	var job api.Job
	end, err := attachWith(ctx, func() (_ remote, err error) {
		job, err = start()
		if job.Status == api.StatusQueued {
			warn("queued, until a job slot is free and the machine has room")
		}
		return s.job(job.JobID), err
	}, func(ctx context.Context, command remote) (ending, error) {
		if job.PTY {
			return s.showJobTerminal(ctx, job)
		}
		return showStreams(ctx, command, withStdin)
	})
	status, exited := errors.AsType[*exit](err)
	succeeded := exited && status.status == 0
	if job.JobID == "" || succeeded && !job.PTY {
		return end, err
	}
	view := api.JobView{Bounded: api.Bounded{MaxBytes: 8 << 10}}
	job, _ = impatient(s.Client).GetJob(ctx, api.GetJobRequest{InJob: s.job(job.JobID).InJob, JobView: view})
	if job.PTY {
		warnBlocked(job.BlockedHosts) // which a terminal's frames do not carry
	}
	if job.Detail != "" {
		return end, errors.New(job.Detail)
	}
	if job.Note == offlineHint && !succeeded {
		warn("it had no network; --network gives it one")
	}
	return end, err
}

var jobColumns = []column[api.JobSummary]{
	{"JOB", func(j api.JobSummary) string { return j.JobID }},
	{"STATUS", func(j api.JobSummary) string { return outcomeCell(j.Outcome, string(j.Status)) }},
	{"CREATED", func(j api.JobSummary) string { return ago(j.CreatedAt) }},
	{"WORKSPACE", func(j api.JobSummary) string { return j.Workspace }},
	{"ISOLATION", func(j api.JobSummary) string { return string(j.Isolation) }},
	{"SSH HOST", func(j api.JobSummary) string { return j.HostRef }},
	{"COMMAND", func(j api.JobSummary) string { return commandCell(j.Command) }},
}

func (a *app) jobCommand() *cobra.Command {
	return group("job", `List, follow and cancel jobs, which "sublet run" and agents start`,
		a.jobList(), a.jobGet(), a.jobLogs(), a.jobWait(), a.jobCancel())
}

func (a *app) jobList() *cobra.Command {
	var request api.ListJobsRequest
	command := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List jobs, newest first", Args: takes(0, 0)}
	command.Flags().StringVar((*string)(&request.Status), "status", "", "only those that are queued, running, done or failed")
	labelFlag(command.Flags(), &request.Metadata, "only those with this label")
	limit := limitFlag(command.Flags())
	command.RunE = a.connected(func(ctx context.Context, s *session, _ []string) error {
		return printList(a, *limit, jobColumns, func(page api.Page) (api.List[api.JobSummary], error) {
			request.InProject, request.Page = s.project, page
			return s.ListJobs(ctx, request)
		})
	})
	return command
}

func (a *app) jobGet() *cobra.Command {
	return &cobra.Command{
		Use: "get JOB", Short: "Show a job", Args: takes(1, 1),
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			job, err := s.GetJob(ctx, api.GetJobRequest{InJob: s.job(args[0]).InJob})
			if err != nil {
				return err
			}
			if job.Detail != "" && !a.json {
				warn("%s", job.Detail)
			}
			return printTable(a, job, []api.JobSummary{job.JobSummary}, jobColumns)
		}),
	}
}

func (a *app) jobLogs() *cobra.Command {
	command := &cobra.Command{Use: "logs JOB", Short: "Print a job's output", Args: takes(1, 1)}
	follow := command.Flags().BoolP("follow", "f", false, "keep printing until the job ends")
	command.RunE = a.connected(func(ctx context.Context, s *session, args []string) error {
		return printLogs(ctx, s.job(args[0]), *follow)
	})
	return command
}

func (a *app) jobWait() *cobra.Command {
	return &cobra.Command{
		Use: "wait JOB", Short: "Wait for a job to end, and exit with its status", Args: takes(1, 1),
		RunE: a.attached(func(ctx context.Context, s *session, args []string) error {
			for {
				job, err := s.GetJob(ctx, api.GetJobRequest{InJob: s.job(args[0]).InJob, JobView: api.JobView{Wait: 120, Bounded: api.Bounded{MaxBytes: 1}}})
				if err != nil {
					return err
				}
				if job.Reason != "" {
					return exitFor(job.Outcome)
				}
			}
		}),
	}
}

func (a *app) jobCancel() *cobra.Command {
	return &cobra.Command{
		Use: "cancel JOB...", Short: "Stop jobs", Args: takes(1, -1),
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(id string) (api.JobSummary, string, error) {
				job, err := s.CancelJob(ctx, s.job(id).InJob)
				return job.JobSummary, job.JobID + " " + outcomeCell(job.Outcome, string(job.Status)), err
			})
		}),
	}
}
