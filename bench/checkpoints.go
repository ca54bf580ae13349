package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
)

// fillGigabyte writes 10,000 files of 100 kB, in 100 folders.
const fillGigabyte = `for d in $(seq 100); do
	mkdir $d; head -c 10000000 /dev/urandom | split -b 100000 -d - $d/
done`

// An agent works in a sandbox that holds 1 GB, and takes a snapshot after each step.
type agent struct {
	*server
	api.InSandbox
	steps    int
	snapshot string
}

func (a *agent) run(ctx context.Context, cmd string) error {
	result, err := a.Exec(ctx, api.ExecRequest{InSandbox: a.InSandbox, Command: api.Command{Cmd: cmd}, TimeoutS: 600})
	if err == nil && (result.ExitCode == nil || *result.ExitCode != 0) {
		err = fmt.Errorf("%s: %+v", cmd, result)
	}
	return err
}

// step changes one file, and each time another.
func (a *agent) step(ctx context.Context) error {
	a.steps++
	return a.run(ctx, fmt.Sprintf("echo more >>%d/%02d", a.steps%100+1, a.steps/100%100))
}

func (a *agent) checkpoint(ctx context.Context) error {
	taken, err := a.SnapshotSandbox(ctx, api.SnapshotRequest{InSandbox: a.InSandbox})
	a.snapshot = taken.SnapshotID
	return err
}

func (a *agent) rollBack(ctx context.Context) error {
	_, err := a.RollBackSandbox(ctx, api.RollbackRequest{InSandbox: a.InSandbox, SnapshotID: a.snapshot})
	return errors.Join(err, a.run(ctx, "true"))
}

func newAgent(ctx context.Context, s *server, workspace string) (*agent, error) {
	created, err := s.CreateSandbox(ctx, api.CreateSandboxRequest{Workspace: workspace, TimeoutS: 3600})
	a := &agent{server: s, InSandbox: api.InSandbox{SandboxID: created.SandboxID}}
	if err == nil {
		err = errors.Join(a.run(ctx, fillGigabyte), a.checkpoint(ctx), a.step(ctx))
	}
	syscall.Sync()
	return a, err
}

// checkpoints measures snapshots and rollbacks beside a copy and a cold start. The server has no pool, for the latter.
func (b *bench) checkpoints(ctx context.Context) error {
	s, err := b.server("--spares", "0")
	if err != nil {
		return err
	}
	scratch, scratchErr := newAgent(ctx, s, "")
	kept, err := newAgent(ctx, s, "default")
	if err := errors.Join(scratchErr, err); err != nil {
		return err
	}
	for name, a := range map[string]*agent{"scratch": scratch, "a workspace": kept} {
		before, _ := disk.Measure(string(s.state))
		if err := errors.Join(a.checkpoint(ctx), a.step(ctx)); err != nil {
			return err
		}
		after, err := disk.Measure(string(s.state))
		fmt.Printf("The second snapshot of %s takes %s: %s.\n",
			name, humanize.IBytes(uint64(after-before)), verdict(float64(after-before)/1e7, 1)+", in percent")
		if err != nil {
			return err
		}
	}
	copied, err := b.copyAndSync(s.state.Path("workspaces/default/default"))
	if err != nil {
		return err
	}
	err = b.compare(ctx, 40,
		comparison{&measure{name: "a snapshot", run: scratch.checkpoint, tidy: scratch.step}, copied, 0.1},
		comparison{&measure{name: "a snapshot with a workspace", run: kept.checkpoint, tidy: kept.step}, copied, 0.1},
		comparison{&measure{name: "a rollback with a workspace", run: kept.rollBack, tidy: kept.step}, copied, 0.1})
	if err != nil {
		return err
	}
	return errors.Join(b.rollbacks(ctx, scratch), b.thousand(ctx, scratch))
}

func (b *bench) copyAndSync(folder string) (*measure, error) {
	target, err := b.folder()
	return &measure{
		name: "cp -a and sync",
		run: func(ctx context.Context) error {
			defer syscall.Sync()
			return exec.CommandContext(ctx, "cp", "-a", folder, target+"/copy").Run()
		},
		tidy: func(context.Context) error {
			defer syscall.Sync()
			return os.RemoveAll(target + "/copy")
		},
	}, err
}

// rollbacks times them with a first command, as it does the cold start.
func (b *bench) rollbacks(ctx context.Context, a *agent) error {
	cold := &agent{server: a.server}
	start := &measure{name: "a cold start", run: func(ctx context.Context) error {
		created, err := a.CreateSandbox(ctx, api.CreateSandboxRequest{})
		cold.SandboxID = created.SandboxID
		return errors.Join(err, cold.run(ctx, "true"))
	}, tidy: func(ctx context.Context) error {
		_, err := a.TerminateSandbox(ctx, cold.InSandbox)
		return err
	}}
	if err := b.compare(ctx, 4, comparison{&measure{name: "a rollback", run: a.rollBack, tidy: a.step}, start, 3}); err != nil {
		return err
	}
	rewrite := func(ctx context.Context) error {
		defer syscall.Sync()
		return a.run(ctx, "rm -r *; "+fillGigabyte)
	}
	if err := rewrite(ctx); err != nil {
		return err
	}
	start.samples = nil
	large := &measure{name: "a rollback of 1 GB of changes", run: a.rollBack, tidy: func(ctx context.Context) error {
		time.Sleep(500 * time.Millisecond)
		return rewrite(ctx)
	}}
	return errors.Join(b.compareIn(ctx, turns{rounds: 3, streak: 1}, comparison{large, start, 3}), a.rollBack(ctx))
}

// thousand sets the last hundred of a thousand steps beside the first. Every other step begins with a rollback.
func (b *bench) thousand(ctx context.Context, a *agent) error {
	const steps, part = 1000, 100
	runs := []func(context.Context) error{a.rollBack, a.step, a.checkpoint}
	var rows []comparison
	for _, name := range []string{"a rollback", "a command", "a snapshot"} {
		rows = append(rows, comparison{&measure{name: name + ", in the last 100"}, &measure{name: "in the first"}, 1.2})
	}
	before, _ := disk.Measure(string(a.state))
	for step := range steps {
		for i, row := range rows[step%2:] {
			m := row.floor
			if step >= part {
				m = row.ours
			}
			m.run = runs[i+step%2]
			if err := m.sample(ctx, 0, step < part || step >= steps-part); err != nil {
				return err
			}
		}
	}
	after, err := disk.Measure(string(a.state))
	fmt.Printf("A thousand steps have taken %s.\n", humanize.IBytes(uint64(after-before)))
	return errors.Join(err, report(rows...))
}
