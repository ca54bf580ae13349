package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

const (
	trackedFiles, ignoredFiles = 5_000, 100_000
	filesPerFolder, fileBytes  = 10, 10_000
	editedFiles                = 10
)

// drafts measures the CLI beside git, on a checkout with 1 GB of packages.
func (b *bench) drafts(ctx context.Context) error {
	s, err := b.server()
	if err != nil {
		return err
	}
	top, err := b.folder()
	if err != nil {
		return err
	}
	checkout := filepath.Join(top, "app")
	run := func(ctx context.Context, script string) error {
		command := exec.CommandContext(ctx, "sh", "-ec", script)
		binary, err := filepath.Abs(b.binary)
		command.Dir = checkout
		command.Env = slices.Concat(s.command().Env, []string{"HOME=" + top, "SUBLET=" + binary})
		if output, runErr := command.CombinedOutput(); runErr != nil || err != nil {
			return errors.Join(err, fmt.Errorf("%s: %w: %s", script, runErr, output))
		}
		return nil
	}
	script := func(name, text, tidy string) *measure {
		m := &measure{name: name, run: func(ctx context.Context) error { return run(ctx, text) }}
		if tidy != "" {
			// What one sample leaves to write or delete must not slow the next.
			m.tidy = func(ctx context.Context) error { return run(ctx, tidy+"; sleep 1; sync") }
		}
		return m
	}
	if err := makeCheckout(checkout); err != nil {
		return err
	}
	const commit = "git -c gc.auto=0 -c user.name=A -c user.email=a@example.test commit -qm first"
	if err := run(ctx, "git init -q; git add .; "+commit+"; git gc -q; sync; sleep 2"); err != nil {
		return err
	}

	const create = `"$SUBLET" run --dir . --draft one -- true`
	before, _ := disk.SpaceAt(top)
	began := time.Now()
	if err := run(ctx, create); err != nil {
		return err
	}
	took := time.Since(began)
	syscall.Sync()
	after, err := disk.SpaceAt(top)
	if err := errors.Join(err, run(ctx, `"$SUBLET" discard one; sleep 1; sync`)); err != nil {
		return err
	}
	copied, _ := disk.Measure(filepath.Join(checkout, "src"))
	fmt.Printf("The folder's first draft took %d ms, and %s of disk. The tracked files take %s.\n",
		took.Milliseconds(), humanize.IBytes(uint64(max(after.Used-before.Used, 0))), humanize.IBytes(uint64(copied)))
	err = b.compareIn(ctx, turns{rounds: max(b.rounds/20, 1), streak: 1}, comparison{
		script("a draft and a first command", create, `"$SUBLET" discard one`),
		script("git worktree add", "git worktree add -q --detach ../worktree", "git worktree remove ../worktree"), 2,
	})
	if err != nil {
		return err
	}

	edit := fmt.Sprintf(`for i in $(seq %d); do echo more >>src/0/$i/0.txt; done`, editedFiles)
	if err := run(ctx, `"$SUBLET" run --dir . --draft one -- sh -c '`+edit+`'; `+edit+"; sleep 2"); err != nil {
		return err
	}
	return b.compareIn(ctx, turns{warmUp: 1, rounds: max(b.rounds/4, 1), streak: 1}, comparison{
		script("sublet diff", `"$SUBLET" diff one`, ""), script("git status and git diff", "git status; git diff", ""),
		3,
	})
}

func makeCheckout(checkout string) error {
	random := rand.New(rand.NewPCG(1, 1))
	write := func(top string, count int) error {
		for i := range count {
			folder := filepath.Join(checkout, top, fmt.Sprint(i/1000), fmt.Sprint(i/filesPerFolder%100))
			var text strings.Builder
			for text.Len() < fileBytes {
				fmt.Fprintf(&text, "const value%d = compute(%d, options)\n", random.IntN(1000), random.IntN(1000))
			}
			err := errors.Join(os.MkdirAll(folder, 0o755),
				os.WriteFile(filepath.Join(folder, fmt.Sprint(i%filesPerFolder, ".txt")), []byte(text.String()), 0o644))
			if err != nil {
				return err
			}
		}
		return nil
	}
	return errors.Join(write("src", trackedFiles), write("node_modules", ignoredFiles),
		os.WriteFile(filepath.Join(checkout, ".gitignore"), []byte("node_modules/\n"), 0o644))
}
