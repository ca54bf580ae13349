package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A runsc is gVisor's own runtime, with its default settings and a folder of its own.
type runsc struct{ program, folder string }

func (b *bench) newRunsc() (*runsc, error) {
	program, err := filepath.Abs(b.runsc)
	if err == nil {
		_, err = os.Stat(program)
	}
	if err != nil {
		return nil, fmt.Errorf("scripts/install-rivals builds runsc: %w", err)
	}
	folder, err := b.folder()
	b.undo = append(b.undo, func() error {
		_ = unix.Unmount(folder+"/state/null-netns", unix.MNT_DETACH) // which it leaves, if it has run
		return nil
	})
	return &runsc{program, folder}, err
}

// do gives it files for its output, since a container that stays would hold a pipe open.
func (r *runsc) do(ctx context.Context, args ...string) error {
	log, err := os.OpenFile(r.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.CommandContext(ctx, r.program, append([]string{"--root", r.folder + "/state"}, args...)...)
	command.Stdout, command.Stderr = log, log
	if err := command.Run(); err != nil {
		return fmt.Errorf("runsc %s: %w: %s", args[0], err, r.log())
	}
	return nil
}

func (r *runsc) logPath() string { return r.folder + "/log" }

func (r *runsc) log() string {
	content, _ := os.ReadFile(r.logPath())
	return string(content)
}

// bundle returns the folder of a container with the name. No name may be the start of another, or runsc mixes them up.
func (r *runsc) bundle(name string, argv ...string) (string, error) {
	folder := filepath.Join(r.folder, name)
	args, err := json.Marshal(argv)
	errs := []error{
		err, os.MkdirAll(folder+"/root", 0o755),
		os.WriteFile(folder+"/config.json", []byte(containerConfig("sublet-bench-"+name, string(args))), 0o644),
	}
	for _, link := range []string{"bin", "lib", "lib64"} {
		errs = append(errs, os.Symlink("usr/"+link, folder+"/root/"+link))
	}
	return folder, errors.Join(errs...)
}

// keep starts a container that ends with the part, and returns once it has printed its name.
func (b *bench) keep(ctx context.Context, r *runsc, name string, argv ...string) error {
	bundle, err := r.bundle(name, argv...)
	if err != nil {
		return err
	}
	b.undo = append(b.undo, func() error { return r.do(context.WithoutCancel(ctx), "delete", "--force", name) })
	if err := r.do(ctx, "run", "--detach", "--bundle", bundle, name); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); !strings.Contains(r.log(), name+"\n"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("the container %s has not started: %s", name, r.log())
		}
	}
	return nil
}

// fork measures a checkpoint of the container and a restore from it. If it is whole, it also waits for the image to be
// on disk and for every page to be back, as Sublet does.
func (r *runsc) fork(name, original, bundle string, isWhole bool) *measure {
	image, id := r.folder+"/image", filepath.Base(bundle)
	return &measure{
		name: name,
		run: func(ctx context.Context) error {
			err := errors.Join(os.Mkdir(image, 0o700), r.do(ctx, "checkpoint", "--leave-running", "--image-path", image, original))
			if err == nil && isWhole {
				err = exec.CommandContext(ctx, "sh", "-c", `sync "$0"/*`, image).Run()
			}
			if err == nil {
				err = r.do(ctx, "restore", "--detach", "--bundle", bundle, "--image-path", image, id)
			}
			if err == nil && isWhole {
				err = r.do(ctx, "wait", "--restore", id)
			}
			return err
		},
		tidy: func(ctx context.Context) error {
			defer settle()
			return errors.Join(r.do(ctx, "exec", id, "grep", "-q", "python", "/proc/1/comm"),
				r.do(ctx, "delete", "--force", id), os.RemoveAll(image))
		},
	}
}
