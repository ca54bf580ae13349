package cli

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// A remote is a command on the server, whether a job or a sandbox's process.
type remote interface {
	follow(context.Context, api.StreamQuery, func(api.Output) error) (api.Outcome, error)
	output(context.Context, api.OutputQuery) (api.Output, error)
	write(context.Context, api.Input) (api.Written, error)
	kill(context.Context, api.Kill) error
}

type remoteJob struct {
	*session
	api.InJob
}

func (s *session) job(id string) remoteJob {
	return remoteJob{s, api.InJob{InProject: s.project, JobID: id}}
}

func (j remoteJob) follow(ctx context.Context, query api.StreamQuery, receive func(api.Output) error) (api.Outcome, error) {
	return j.FollowJob(ctx, api.StreamJobRequest{InJob: j.InJob, StreamQuery: query}, receive)
}

func (j remoteJob) output(ctx context.Context, query api.OutputQuery) (api.Output, error) {
	return j.JobOutput(ctx, api.JobOutputRequest{InJob: j.InJob, OutputQuery: query})
}

func (j remoteJob) write(ctx context.Context, in api.Input) (api.Written, error) {
	return j.WriteJobStdin(ctx, api.JobStdinRequest{InJob: j.InJob, Input: in})
}

func (j remoteJob) kill(ctx context.Context, kill api.Kill) error {
	_, err := impatient(j.Client).KillJob(ctx, api.KillJobRequest{InJob: j.InJob, Kill: kill})
	return err
}

type remoteProcess struct {
	*session
	api.InProcess
}

func (s *session) process(sandbox, id string) remoteProcess {
	return remoteProcess{s, api.InProcess{InSandbox: api.InSandbox{SandboxID: sandbox}, ProcessID: id}}
}

func (p remoteProcess) follow(ctx context.Context, query api.StreamQuery, receive func(api.Output) error) (api.Outcome, error) {
	return p.FollowProcess(ctx, api.StreamProcessRequest{InProcess: p.InProcess, StreamQuery: query}, receive)
}

func (p remoteProcess) output(ctx context.Context, query api.OutputQuery) (api.Output, error) {
	return p.ProcessOutput(ctx, api.ProcessOutputRequest{InProcess: p.InProcess, OutputQuery: query})
}

func (p remoteProcess) write(ctx context.Context, in api.Input) (api.Written, error) {
	return p.WriteStdin(ctx, api.WriteStdinRequest{InProcess: p.InProcess, Input: in})
}

func (p remoteProcess) kill(ctx context.Context, kill api.Kill) error {
	_, err := impatient(p.Client).KillProcess(ctx, api.KillProcessRequest{InProcess: p.InProcess, Kill: kill})
	return err
}
