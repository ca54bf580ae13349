package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
)

var withGVisor = api.CreateSandboxRequest{Isolation: api.IsolationGVisor, TimeoutS: 3600}

// settle lets a pool refill and a sandbox be cleared away, which under gVisor would outlast the usual pause.
func settle() {
	syscall.Sync()
	time.Sleep(500 * time.Millisecond)
}

// settling has a measure rest after each sample.
func settling(m *measure) *measure {
	tidy := m.tidy
	m.tidy = func(ctx context.Context) error {
		defer settle()
		return tidy(ctx)
	}
	return m
}

// gvisor sets sandboxes under gVisor beside its own runtime.
func (b *bench) gvisor(ctx context.Context) error {
	bare, err := b.newRunsc()
	if err != nil {
		return err
	}
	s, err := b.server()
	if err != nil {
		return err
	}
	rented, rentErr := s.CreateSandbox(ctx, withGVisor)
	once, err := bare.bundle("once", "bash", "-c", "true")
	if err := errors.Join(rentErr, err, b.keep(ctx, bare, "idle", "bash", "-c", "echo idle; exec sleep inf")); err != nil {
		return err
	}
	command := func(name string, args ...string) *measure {
		return &measure{name: name, run: func(ctx context.Context) error { return bare.do(ctx, args...) }}
	}
	settle()
	err = b.compare(ctx, 5,
		comparison{settling(s.createAndExec("create and first exec", &withGVisor)), command("runsc run", "run", "--bundle", once, "once"), 0.5},
		comparison{s.exec("rent_exec of true", rented), command("runsc exec", "exec", "idle", "bash", "-c", "true"), 0.8})
	if err != nil {
		return err
	}
	return b.forks(ctx, s, bare)
}

const holdRandomBytes = "import os, time; held = os.urandom(200_000_000)"

func (b *bench) forks(ctx context.Context, s *server, bare *runsc) error {
	python := []string{"python3", "-c", holdRandomBytes + "; print('original', flush=True); time.sleep(1e6)"}
	request := withGVisor
	request.Env = map[string]string{"PATH": "/usr/bin:/bin"}
	created, createErr := s.CreateSandbox(ctx, request)
	original := api.InSandbox{SandboxID: created.SandboxID}
	bundle, err := bare.bundle("copy", python...)
	err = errors.Join(createErr, err, s.cell(ctx, original, holdRandomBytes+"; 1", "1"), b.keep(ctx, bare, "original", python...))
	if err != nil {
		return err
	}
	b.undo = append(b.undo, func() error { return bare.do(context.WithoutCancel(ctx), "delete", "--force", "copy") })
	var copied api.InSandbox
	fork := settling(&measure{
		name: "a fork of Python with 200 MB",
		run: func(ctx context.Context) error {
			forks, err := s.ForkSandbox(ctx, api.ForkRequest{InSandbox: original, Memory: true})
			if err != nil || len(forks.Sandboxes) != 1 {
				return errors.Join(err, fmt.Errorf("no fork has started: %v", forks.Errors))
			}
			copied.SandboxID = forks.Sandboxes[0].SandboxID
			if note := forks.Sandboxes[0].Note; note != "" {
				return errors.New(note)
			}
			return nil
		},
		tidy: func(ctx context.Context) error {
			lost := s.cell(ctx, copied, "len(held)", "200000000")
			_, err := s.TerminateSandbox(ctx, copied)
			return errors.Join(lost, err)
		},
	})
	return b.compare(ctx, 20,
		comparison{fork, bare.fork("runsc checkpoint and restore", "original", bundle, false), 1.5},
		comparison{fork, bare.fork("the same, synced and with every page", "original", bundle, true), 0})
}
