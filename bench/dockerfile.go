package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const baseImage = "localhost/debian:bench"

// twentySteps is a Dockerfile of 14 commands, 4 copies and 2 other steps, all small.
func twentySteps() string {
	lines := []string{"FROM " + baseImage, "ENV STAGE=bench", "WORKDIR /app"}
	for i := range 18 {
		if i%5 == 0 {
			lines = append(lines, fmt.Sprintf("COPY file copy-%d", i))
		} else {
			lines = append(lines, fmt.Sprintf("RUN echo %d > run-%[1]d", i))
		}
	}
	return strings.Join(lines, "\n")
}

// dockerfile compares "sublet build" with "buildah bud --layers". Both have the base image already.
func (b *bench) dockerfile(ctx context.Context) error {
	s, err := b.server()
	if err != nil {
		return err
	}
	folder, err := b.folder()
	if err != nil {
		return err
	}
	source, archive := filepath.Join(folder, "source"), filepath.Join(folder, "base.tar")
	err = errors.Join(os.Mkdir(source, 0o755), writeDebian(archive),
		os.WriteFile(source+"/Dockerfile", []byte(twentySteps()), 0o644),
		os.WriteFile(source+"/file", []byte("x"), 0o644))
	if err != nil {
		return err
	}
	sublet := func(args ...string) func(context.Context) error {
		return func(context.Context) error { return runQuietly(s.command(args...)) }
	}
	buildah := func(args ...string) func(context.Context) error {
		own := []string{"--root", folder + "/root", "--runroot", folder + "/run", "--storage-driver", "overlay"}
		return func(ctx context.Context) error {
			command := exec.CommandContext(ctx, "buildah", append(own, args...)...)
			command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
			return runQuietly(command)
		}
	}
	err = errors.Join(sublet("image", "import", archive)(ctx), buildah("pull", "docker-archive:"+archive)(ctx))
	if err != nil {
		return err
	}
	ours := []string{"build", "-t", "app", source}
	// Its chroot is quicker than its default, a container.
	theirs := []string{"bud", "--layers", "--isolation=chroot", "--pull-never", "-t", "app"}
	oursAnew, theirsAnew := sublet(append(ours, "--no-cache")...), buildah(append(theirs, "--no-cache", source)...)
	first := comparison{
		&measure{name: "a first build of 20 steps", run: oursAnew, tidy: sublet("image", "prune")},
		&measure{name: "buildah bud --layers", run: theirsAnew, tidy: buildah("rmi", "--prune")},
		0.15,
	}
	again := comparison{
		&measure{name: "a rebuild with no change", run: sublet(ours...)},
		&measure{name: "buildah bud --layers", run: buildah(append(theirs, source)...)},
		0.1,
	}
	return errors.Join(b.compare(ctx, 40, first), b.compare(ctx, 10, again))
}

// writeDebian saves the tests' Debian system as an image.
func writeDebian(archive string) error {
	layer, err := tarball.LayerFromFile(".tools/debian.tar")
	if err != nil {
		return fmt.Errorf("scripts/make-test-image makes the base image, as root: %w", err)
	}
	config, _ := empty.Image.ConfigFile()
	config.OS, config.Architecture = "linux", runtime.GOARCH
	built, err := mutate.ConfigFile(empty.Image, config)
	if err == nil {
		built, err = mutate.AppendLayers(built, layer)
	}
	if err != nil {
		return err
	}
	return tarball.WriteToFile(archive, name.MustParseReference(baseImage), built)
}

func runQuietly(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command.Args[0], err, output)
	}
	return nil
}
