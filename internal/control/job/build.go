package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/build"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// Build is like Run, for a job that builds an image. That exits with 0 once the image is there, and otherwise with 1.
func (s *Service) Build(ctx context.Context, caller project.Caller, r api.BuildImageRequest) (api.Job, error) {
	if err := cmp.Or(s.Provisioner.Catalog.CheckCanBuild(), build.Check(&r)); err != nil {
		return api.Job{}, err
	}
	return s.once(ctx, caller, r.IdempotencyKey, r.JobView, func(key store.Key) (*job, error) {
		isolation, err := s.Provisioner.Isolation(ctx, caller, r.Isolation)
		if err != nil {
			return nil, err
		}
		network := cmp.Or(r.Network, new(caller.Grants.Has(api.GrantEgress)))
		reach, takes := provision.ReachOf(api.Reach{Network: network, Narrowing: r.Narrowing}, api.GrantRun)
		pass, err := s.Gate.Admit(ctx, caller, key, r.Secrets, takes...)
		if err == nil {
			r.Resources, err = s.Provisioner.Resources(ctx, caller.Project, r.Resources)
		}
		if err != nil {
			return nil, err
		}
		request := api.RunJobRequest{
			InProject: r.InProject, Command: "build " + strings.Join(r.Names, " "),
			Timeout: r.Timeout, Metadata: r.Metadata, Resources: r.Resources,
		}
		return s.accept(ctx, caller, pass, order{RunJobRequest: request, Build: &r, isolation: isolation}, reach)
	})
}

func (o order) buildRecord() *api.Build {
	if o.Build == nil {
		return nil
	}
	return &api.Build{Names: o.Build.Names}
}

var errCancelled = errors.New("the build was cancelled")

// prepareBuild makes the build ready. Like a command on an SSH host, it is lost if the server stops.
func (j *job) prepareBuild(o order) (*process.Prepared, error) {
	b := &build.Build{Provisioner: j.service.Provisioner, Work: workOf(j.Record()), Request: *o.Build}
	j.build.Store(b)
	return j.process.PrepareHosted(func(_, stderr io.Writer, signals <-chan syscall.Signal) outlog.Ending {
		errTimeout := fmt.Errorf("the build has taken its timeout of %d seconds", o.Timeout)
		ctx, stop := context.WithTimeoutCause(context.Background(), seconds(o.Timeout), errTimeout)
		defer stop()
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() {
			select {
			case <-signals:
				cancel(errCancelled)
			case <-ctx.Done():
			}
		}()
		id, failure := b.Run(ctx, stderr)
		return j.noteBuilt(api.Build{Names: o.Build.Names, ImageID: id}, failure, ctx.Err())
	}, nil)
}

// noteBuilt notes a build's result, and returns its ending. interruption is the error of its context.
func (j *job) noteBuilt(result api.Build, failure *build.Failure, interruption error) outlog.Ending {
	if failure == nil {
		j.change(func(record *store.Job) { record.Build = &result })
		return outlog.Ending{Reason: api.ReasonExited}
	}
	result.FailedLine = failure.Line
	j.change(func(record *store.Job) { record.Build, record.Detail = &result, failure.Message })
	switch {
	case errors.Is(interruption, context.DeadlineExceeded):
		return outlog.Ending{Reason: api.ReasonTimeout}
	case interruption != nil:
		return outlog.Ending{Reason: api.ReasonKilled}
	}
	return outlog.Ending{Reason: api.ReasonExited, ExitCode: 1, Limit: failure.Limit}
}
