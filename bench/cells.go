package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sublet-sh/sublet/api"
)

//go:embed jupyter.py
var jupyterScript string

// cells compares code cells with a Jupyter kernel's, on the same interpreter.
func (b *bench) cells(ctx context.Context) error {
	prefix, err := filepath.Abs(b.jupyter)
	if err != nil {
		return err
	}
	kernel, err := b.startJupyter(ctx, prefix)
	if err != nil {
		return fmt.Errorf("no Python with ipykernel is in %s, where scripts/install-rivals puts one: %w", prefix, err)
	}
	s, err := b.server("--expose", prefix)
	if err != nil {
		return err
	}
	request := api.CreateSandboxRequest{Env: map[string]string{"PATH": prefix + "/bin:/usr/bin:/bin"}, TimeoutS: 3600}
	var warm, fresh api.InSandbox
	create := func(ctx context.Context, in *api.InSandbox, code, want string) error {
		created, err := s.CreateSandbox(ctx, request)
		in.SandboxID = created.SandboxID
		return errors.Join(err, s.cell(ctx, *in, code, want))
	}
	if err := create(ctx, &warm, "import sys; sys.prefix", prefix); err != nil {
		return err
	}
	cell := &measure{name: "a warm cell", run: func(ctx context.Context) error { return s.cell(ctx, warm, "1 + 1", "2") }}
	first := &measure{
		name: "create and a first cell",
		run:  func(ctx context.Context) error { return create(ctx, &fresh, "1 + 1", "2") },
		tidy: func(ctx context.Context) error {
			_, err := s.TerminateSandbox(ctx, fresh)
			time.Sleep(afterStreak)
			return err
		},
	}
	return errors.Join(
		b.compare(ctx, 1, comparison{cell, kernel.measure("a kernel's round trip", "cell"), 0.5}),
		b.compare(ctx, 5, comparison{first, kernel.measure("a kernel's start and first cell", "start"), 0.1}))
}

func (s *server) cell(ctx context.Context, in api.InSandbox, code, want string) error {
	ran, err := s.RunCode(ctx, api.RunCodeRequest{InSandbox: in, Cell: api.Cell{Code: code}})
	if err == nil && (len(ran.Results) != 1 || ran.Results[0].Text != want) {
		err = fmt.Errorf("%s: %+v, %+v", code, ran, ran.Error)
	}
	return err
}

// A jupyter is a running jupyter.py.
type jupyter struct {
	orders io.Writer
	times  *bufio.Reader
}

func (b *bench) startJupyter(ctx context.Context, prefix string) (jupyter, error) {
	home, err := b.folder()
	if err != nil {
		return jupyter{}, err
	}
	command := exec.CommandContext(ctx, prefix+"/bin/python3", "-c", jupyterScript)
	command.Env, command.Stderr = []string{"HOME=" + home, "PATH=" + prefix + "/bin:/usr/bin:/bin"}, os.Stderr
	orders, inErr := command.StdinPipe()
	times, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr, command.Start()); err != nil {
		return jupyter{}, err
	}
	b.undo = append(b.undo, command.Wait, orders.Close)
	return jupyter{orders, bufio.NewReader(times)}, nil
}

func (j jupyter) measure(name, order string) *measure {
	return &measure{name: name, timed: func() (time.Duration, error) {
		var seconds float64
		_, err := fmt.Fprintln(j.orders, order)
		if err == nil {
			_, err = fmt.Fscanln(j.times, &seconds)
		}
		return time.Duration(seconds * float64(time.Second)), err
	}}
}
