package main

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/host/image"
)

var project = api.InProject{ProjectID: "default"}

// A comparison sets a measure against its floor. The goal bounds the ratio of their medians.
type comparison struct {
	ours, floor *measure
	goal        float64
}

func comparisons(ctx context.Context, s *server) ([]comparison, error) {
	rented, err := s.CreateSandbox(ctx, api.CreateSandboxRequest{TimeoutS: 3600})
	if err != nil {
		return nil, err
	}
	bash := program("bash -c true", "bash", "-c", "true")
	bwrap := program("bare bwrap", "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "bash", "-c", "true")
	return []comparison{
		{&measure{name: "rent_exec of true", run: func(ctx context.Context) error { return s.execTrue(ctx, rented) }}, bash, 2},
		{s.createAndExec("create and first exec", &api.CreateSandboxRequest{}), bwrap, 1},
		{&measure{name: "a whole job", run: s.job}, bwrap, 1},
	}, nil
}

// floorEnv has the variables of a sandbox that change how much work bash does as it starts.
var floorEnv = []string{"PATH=/usr/bin:/bin", "HOME=/", "SHELL=/bin/bash", "LANG=" + image.Locale()}

// program is a floor. Its output is not collected, which would only slow it.
func program(name string, argv ...string) *measure {
	path, err := exec.LookPath(argv[0])
	return &measure{name: name, run: func(context.Context) error {
		if err != nil {
			return err
		}
		return (&exec.Cmd{Path: path, Args: argv, Env: floorEnv}).Run()
	}}
}

func (s *server) execTrue(ctx context.Context, sandbox api.Sandbox) error {
	result, err := s.Exec(ctx, api.ExecRequest{InSandbox: api.InSandbox{SandboxID: sandbox.SandboxID}, Command: api.Command{Cmd: "true"}})
	return succeeded(result.Outcome, err)
}

func (s *server) createAndExec(name string, r *api.CreateSandboxRequest) *measure {
	var sandbox api.Sandbox
	return &measure{
		name: name,
		run: func(ctx context.Context) (err error) {
			if sandbox, err = s.CreateSandbox(ctx, *r); err != nil {
				return err
			}
			return s.execTrue(ctx, sandbox)
		},
		tidy: func(ctx context.Context) error {
			_, err := s.TerminateSandbox(ctx, api.InSandbox{SandboxID: sandbox.SandboxID})
			return err
		},
	}
}

// job runs in the default workspace, as an agent's does.
func (s *server) job(ctx context.Context) error {
	job, err := s.RunJob(ctx, api.RunJobRequest{InProject: project, Command: "true", JobView: api.JobView{Wait: 30}})
	return succeeded(job.Outcome, err)
}

func succeeded(outcome api.Outcome, err error) error {
	if err == nil && (outcome.ExitCode == nil || *outcome.ExitCode != 0) {
		err = fmt.Errorf("the command did not exit with 0 (%s)", outcome.Reason)
	}
	return err
}
