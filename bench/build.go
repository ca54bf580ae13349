package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// build compiles Sublet from nothing, in a sandbox and outside, from the same read-only sources.
func (b *bench) build(ctx context.Context) error {
	found, err := exec.CommandContext(ctx, "sh", "-c", "go env GOROOT GOMODCACHE && go list -m -f '{{.Dir}}'").Output()
	if err != nil {
		return err
	}
	paths := strings.Split(strings.TrimSpace(string(found)), "\n")
	s, err := b.server("--expose", strings.Join(paths, ","))
	if err != nil {
		return err
	}
	folder, err := b.folder()
	if err != nil {
		return err
	}
	sandbox, err := s.rent(ctx)
	if err != nil {
		return err
	}
	script := fmt.Sprintf(`mkdir out && GOMODCACHE='%[2]s' GOCACHE=$PWD/out/cache GOTMPDIR=$PWD/out GOPROXY=off GOFLAGS= CGO_ENABLED=0 '%[1]s/bin/go' build -C '%[3]s' -buildvcs=false -o "$PWD/out/sublet" ./cmd/sublet`,
		paths[0], paths[1], paths[2])
	in := func(name string, sh func(context.Context, string) error) *measure {
		return &measure{name: name, run: func(ctx context.Context) error { return sh(ctx, script) }, tidy: func(ctx context.Context) error { return sh(ctx, "rm -r out") }}
	}
	inside := in("go build of Sublet, inside", func(ctx context.Context, script string) error { return s.sh(ctx, sandbox, script) })
	outside := in("the same outside", func(ctx context.Context, script string) error {
		return exec.CommandContext(ctx, "bash", "-c", `cd "$0" && `+script, folder).Run()
	})
	return b.compareIn(ctx, turns{rounds: max(b.rounds/64, 1), streak: 1}, comparison{inside, outside, 1.05})
}
