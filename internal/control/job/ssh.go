package job

import (
	"context"
	"io"
	"syscall"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/sshrun"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// RunSSH is like Run, for a command on one of the project's SSH hosts.
func (s *Service) RunSSH(ctx context.Context, caller project.Caller, r api.SSHRunRequest) (api.Job, error) {
	if admission.CheckCommand("command", r.Command) != nil {
		return api.Job{}, api.Errorf(api.InvalidArgument,
			"command holds a reference to a secret, and nothing replaces one on an SSH host; leave it out")
	}
	return s.once(ctx, caller, r.IdempotencyKey, r.JobView, func(key store.Key) (*job, error) {
		pass, err := s.Gate.AdmitLogin(ctx, caller, key, r.HostRef)
		if err != nil {
			return nil, err
		}
		request := api.RunJobRequest{
			InProject: r.InProject, Command: r.Command, Timeout: r.Timeout, Metadata: r.Metadata,
		}
		return s.accept(ctx, caller, pass, order{RunJobRequest: request, HostRef: r.HostRef}, store.Reach{})
	})
}

// prepareRemote makes the command ready for its host.
func (j *job) prepareRemote(o order) (*process.Prepared, error) {
	login, key, err := j.service.Gate.Login(context.Background(), o.ProjectID, o.HostRef)
	if err != nil {
		return nil, err
	}
	command := sshrun.Command{Login: login, Script: o.Command, Timeout: seconds(o.Timeout)}
	return j.process.PrepareHosted(func(stdout, stderr io.Writer, signals <-chan syscall.Signal) outlog.Ending {
		ending, err := command.Run(stdout, stderr, signals)
		if err != nil {
			return j.failure(err)
		}
		return ending
	}, mask.NewSet([]mask.Secret{key}))
}
