package lease

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/store"
)

// healthWait is how long a call waits for an entrypoint to pass its image's HEALTHCHECK.
const healthWait = 45 * time.Second

// These are the tags of the processes that an image has a sandbox start.
const entrypointTag, healthCheckTag = "entrypoint", "healthcheck"

// configOf returns the configuration of a sandbox's image, which is empty for the host's.
func (s *Service) configOf(origin store.Origin) v1.Config {
	return cmp.Or(s.Provisioner.Catalog.NotesOf(origin).Config, &v1.ConfigFile{}).Config
}

// entrypointOf returns its program and arguments, or nil if the image has none.
func entrypointOf(config v1.Config) []string { return slices.Concat(config.Entrypoint, config.Cmd) }

// defaultsOf returns whom a sandbox's commands run as, and where they start.
func (s *Service) defaultsOf(r store.Sandbox) (user, cwd string) {
	user, cwd = guestapi.UserName, guestapi.WorkDir
	notes := s.Provisioner.Catalog.NotesOf(r.Origin)
	if notes.User != nil {
		user = notes.User.Name
	}
	if r.Workspace == "" {
		cwd = cmp.Or(notes.WorkDir, cwd)
	}
	return user, cwd
}

// startsEntrypoint decides that for a new sandbox. asked may be nil.
func (s *Service) startsEntrypoint(origin store.Origin, asked *bool) (bool, error) {
	config := s.configOf(origin)
	if asked == nil {
		return config.Labels[api.EntrypointLabel] == "true", nil
	} else if *asked && entrypointOf(config) == nil {
		return false, api.Errorf(api.InvalidArgument,
			"the image has neither an ENTRYPOINT nor a CMD; leave entrypoint out")
	}
	return *asked, nil
}

// A boot is one start of a sandbox's entrypoint.
type boot struct {
	done chan struct{}
	// note is set before done is closed, if the start has gone wrong.
	note string
}

// startEntrypoint does so in the background, if the sandbox is to, in a guest that has just got its lease.
func (l *lease) startEntrypoint() {
	record := l.Record()
	config := l.service.configOf(record.Origin)
	if !record.Entrypoint || entrypointOf(config) == nil {
		return
	}
	b := &boot{done: make(chan struct{})}
	l.boot.Store(b)
	go func() {
		defer close(b.done)
		b.note = l.runEntrypoint(config)
	}()
}

// awaitEntrypoint returns when the latest start is over, with its note. The caller does not hold mu.
func (l *lease) awaitEntrypoint() string {
	b := l.boot.Load()
	if b == nil {
		return ""
	}
	<-b.done
	return b.note
}

// runEntrypoint starts it as a process, and returns when that is healthy. Otherwise it returns a note.
func (l *lease) runEntrypoint(config v1.Config) string {
	main, err := l.startAsImage(config, command{tag: entrypointTag, Start: guestapi.Start{Argv: entrypointOf(config)}})
	if err != nil {
		return "The image's entrypoint could not be started: " + explained(err)
	}
	check := healthCheckOf(config)
	if check == nil {
		return ""
	}
	try := command{tag: healthCheckTag, fleeting: true}
	try.Argv, try.Timeout = check, cmp.Or(config.Healthcheck.Timeout, healthWait)
	ctx, cancel := context.WithTimeout(context.Background(), healthWait)
	defer cancel()
	const longestPause = 2 * time.Second
	for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(pause*3/2, longestPause) {
		probe, err := l.startAsImage(config, try)
		if err != nil {
			return "The image's HEALTHCHECK could not be started: " + explained(err)
		} else if probe.Wait(ctx, healthWait) && succeeded(probe) {
			return ""
		}
		if succeeded(main) { // it has left a daemon behind
			time.Sleep(pause)
		} else if main.Wait(ctx, pause) && !succeeded(main) {
			return fmt.Sprintf("The image's entrypoint has failed; the output of the process %s says why.", main.ID)
		}
	}
	note := fmt.Sprintf("The image's entrypoint, the process %s, has not passed its HEALTHCHECK in %.0f seconds.",
		main.ID, healthWait.Seconds())
	try.fleeting = false
	if last, err := l.startAsImage(config, try); err == nil {
		note += fmt.Sprintf(" The process %s is one more try, whose output may say why.", last.ID)
	}
	return note
}

func succeeded(p *process.Process) bool {
	return p.Ending().Reason == api.ReasonExited && p.Ending().ExitCode == 0
}

// healthCheckOf returns its program and arguments, or nil if the image has none.
func healthCheckOf(config v1.Config) []string {
	if config.Healthcheck == nil || len(config.Healthcheck.Test) < 2 {
		return nil
	}
	test := config.Healthcheck.Test
	if test[0] != "CMD-SHELL" {
		return test[1:]
	} else if len(config.Shell) > 0 {
		return slices.Concat(config.Shell, test[1:])
	}
	return slices.Concat([]string{"/bin/sh", "-c"}, test[1:])
}

// startAsImage starts a program as a container would: as the image's USER or else as root, and in its WORKDIR.
func (l *lease) startAsImage(config v1.Config, c command) (*process.Process, error) {
	h := handle{record: l.Record(), lease: l}
	c.Script, c.Cwd = shellescape.QuoteCommand(c.Argv), cmp.Or(config.WorkingDir, "/")
	if config.User == "" {
		c.User = "root"
	}
	ctx := context.Background()
	creator := project.Caller{Project: l.project, TokenID: h.record.CreatedBy, Valid: ctx, Call: subjectOf(h.record)}
	_, p, err := l.service.startCommand(ctx, creator, &h, c, store.Key{})
	return p, err
}
