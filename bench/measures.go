package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/image"
)

var project = api.InProject{ProjectID: "default"}

// start measures what an agent waits for, beside its floors and two rivals.
func (b *bench) start(ctx context.Context) error {
	s, err := b.server()
	if err != nil {
		return err
	}
	cold, err := b.server("--spares", "0")
	if err != nil {
		return err
	}
	rented, err := s.rent(ctx)
	if err != nil {
		return err
	}
	renewing, err := s.CreateSandbox(ctx, api.CreateSandboxRequest{TimeoutS: 300, Renew: new(true)})
	if err != nil {
		return err
	}
	bash, bwrap := bash(), bareBubblewrap()
	rows := []comparison{
		{s.exec("rent_exec of true", rented), bash, 1.5},
		{s.createAndExec("create and first exec", &api.CreateSandboxRequest{}), bwrap, 0.6},
		{&measure{name: "a whole job", run: s.job}, bwrap, 0.6},
		{cold.createAndExec("create and first exec, pool off", &api.CreateSandboxRequest{}), bwrap, 1.8},
		{&measure{name: "a whole job, pool off", run: cold.job}, bwrap, 1.8},
		{s.exec("rent_exec of true, renew on", renewing), bash, 1.5},
	}
	fmt.Printf("Limits enforced: %v. The limit on disk is a hard one: %v.\n", rented.Enforced, rented.Features.HardDiskLimit)
	// In streaks, or a pool would have the other measures' turns to refill in.
	const streak = 20
	if err := b.compareIn(ctx, turns{warmUp: 1, rounds: max(b.rounds/streak, 1), streak: streak}, rows...); err != nil {
		return err
	}
	// Apart, since what they leave in the caches would slow all the others.
	rivals, err := b.rivals(ctx)
	if err != nil || b.chart == "" {
		return err
	}
	return drawChart(b.chart, slices.Concat([]*measure{rows[1].ours, rows[2].ours, rows[3].ours}, []*measure{bwrap}, rivals), 3)
}

func bash() *measure { return program("bash -c true", "bash", "-c", "true") }

func bareBubblewrap() *measure {
	return program("bare bwrap", "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "bash", "-c", "true")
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

func (s *server) rent(ctx context.Context) (api.Sandbox, error) {
	return s.CreateSandbox(ctx, api.CreateSandboxRequest{TimeoutS: 3600})
}

func (s *server) exec(name string, sandbox api.Sandbox) *measure {
	return &measure{name: name, run: func(ctx context.Context) error { return s.execTrue(ctx, sandbox) }}
}

// sh runs a command that may take long, and must succeed.
func (s *server) sh(ctx context.Context, sandbox api.Sandbox, cmd string) error {
	result, err := s.Exec(ctx, api.ExecRequest{InSandbox: api.InSandbox{SandboxID: sandbox.SandboxID}, TimeoutS: 1800, Command: api.Command{Cmd: cmd}})
	if err = succeeded(result.Outcome, err); err != nil {
		return fmt.Errorf("%w: %s", err, result.Stderr)
	}
	return nil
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
