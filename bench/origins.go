package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/image"
)

// origins compares starts from a large snapshot and from a small one, and from an image and from host.
func (b *bench) origins(ctx context.Context) error {
	s, err := b.server()
	if err != nil {
		return err
	}
	small, smallErr := s.snapshot(ctx, 10)
	large, largeErr := s.snapshot(ctx, 1000)
	if err := errors.Join(smallErr, largeErr); err != nil {
		return err
	}
	rows := []comparison{
		{s.createAndExec("start from a snapshot of 1 GB", large), s.createAndExec("one of 10 MB", small), 1.2},
		{s.cold("the same with no spare", *large), s.cold("one of 10 MB", *small), 1.2},
	}
	if image, err := s.importBash(ctx); err == nil {
		rows = append(rows, comparison{s.createAndExec("start from an image", image), s.createAndExec("from host", &api.CreateSandboxRequest{}), 1.2})
	} else if api.CodeOf(err) != api.Unsupported {
		return err
	}
	return b.compare(ctx, 4, rows...)
}

// cold asks for new limits each time, for which the pool has no spare.
func (s *server) cold(name string, r api.CreateSandboxRequest) *measure {
	m := s.createAndExec(name, &r)
	run := m.run
	r.MaxProcesses = 100
	m.run = func(ctx context.Context) error {
		r.MaxProcesses++
		return run(ctx)
	}
	return m
}

// snapshot returns how to start from so many megabytes, in files of 100 kB.
func (s *server) snapshot(ctx context.Context, megabytes int) (*api.CreateSandboxRequest, error) {
	sandbox, err := s.CreateSandbox(ctx, api.CreateSandboxRequest{})
	if err != nil {
		return nil, err
	}
	at := api.InSandbox{SandboxID: sandbox.SandboxID}
	if err := s.sh(ctx, sandbox, fmt.Sprintf("head -c %dMB /dev/zero | split -a 4 -b 100kB", megabytes)); err != nil {
		return nil, err
	}
	began := time.Now()
	taken, err := s.SnapshotSandbox(ctx, api.SnapshotRequest{InSandbox: at})
	if err == nil {
		fmt.Printf("Taking a snapshot of %d MB took %d ms.\n", megabytes, time.Since(began).Milliseconds())
		_, err = s.TerminateSandbox(ctx, at)
	}
	return &api.CreateSandboxRequest{SnapshotID: taken.SnapshotID}, err
}

// importBash returns how to start from an image of the machine's own bash, so that both run the same program.
func (s *server) importBash(ctx context.Context) (*api.CreateSandboxRequest, error) {
	files, err := exec.CommandContext(ctx, "sh", "-c", `tar -chP --transform 's,^/,,' /bin/bash $(ldd /bin/bash | grep -o '/[^ ]*') $(ls -d /etc/ld.so.cache /usr/lib/locale/C.*)`).Output()
	if err != nil {
		return nil, fmt.Errorf("packing bash: %w", err)
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil })
	if err != nil {
		return nil, err
	}
	built, err := mutate.AppendLayers(empty.Image, layer)
	var archive bytes.Buffer
	if err == nil {
		err = tarball.Write(name.MustParseReference("bash:bench"), built, &archive)
	}
	if err == nil {
		_, err = s.admin.ImportImages(ctx, api.ImportImageRequest{}, &archive)
	}
	return &api.CreateSandboxRequest{Image: "bash:bench", Env: map[string]string{"LANG": image.Locale()}}, err
}
