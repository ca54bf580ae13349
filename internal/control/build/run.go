package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// memoryFolder is where a command's secrets and its script are, since it is on no disk.
const memoryFolder = "/dev/shm/.sublet-"

const scriptPath = memoryFolder + "script"

// stepLogBytes is how far a command can be ahead of the build's own log.
const stepLogBytes = 8 << 20

// A running is all that the layer of a RUN depends on. It has no secret's value.
type running struct {
	Argv []string
	// Script is a heredoc that names its own interpreter.
	Script        string
	Env           map[string]string
	User, WorkDir string
	Offline       bool
	Mounts        []mount
}

func (s *stage) run(ctx context.Context, c *instructions.RunCommand) (err error) {
	step := running{
		Env: s.variables(), User: s.config.Config.User, WorkDir: s.absolute("."),
		Offline: instructions.GetNetwork(c) == instructions.NetworkNone,
	}
	line := c.ShellDependantCmdLine
	if len(line.Files) > 0 {
		line.CmdLine, step.Script = withHeredocs(line)
	}
	if step.Argv = s.argvOf(line); len(step.Argv) == 0 {
		return mistakef("RUN names no program")
	}
	for _, parsed := range instructions.GetMounts(c) {
		m, err := s.mountOf(ctx, parsed)
		if err != nil {
			return err
		}
		step.Mounts = append(step.Mounts, m)
	}
	return s.step(ctx, step, func(key string) (catalog.System, error) {
		e := &execution{stage: s, running: step}
		return e.layer(ctx, key)
	})
}

// withHeredocs returns what the shell is to run. A heredoc by itself is the script.
func withHeredocs(line instructions.ShellDependantCmdLine) (words []string, ownScript string) {
	command := strings.Join(line.CmdLine, " ")
	if heredoc, _ := parser.ParseHeredoc(command); heredoc == nil {
		for _, file := range line.Files {
			command += "\n" + file.Data + file.Name
		}
		return []string{command}, ""
	}
	script := line.Files[0].Data
	if line.Files[0].Chomp {
		script = parser.ChompHeredocContent(script)
	}
	if strings.HasPrefix(script, "#!") {
		return []string{scriptPath}, script
	}
	return []string{script}, ""
}

// An execution is one RUN that is not cached.
type execution struct {
	*stage
	running
	attachments
	// folder is for its temporary files.
	folder string
	image  *image.Image
	// scaffolded are the files that it has only for the while.
	scaffolded []string
}

func (e *execution) layer(ctx context.Context, key string) (_ catalog.System, err error) {
	if err := e.Provisioner.Gate.StillHolds(ctx, e.Work.Subject.ProjectID, api.GrantRun); err != nil {
		return e.System, err
	}
	folder, discard, err := e.workshop.TempFolder()
	if err != nil {
		return e.System, err
	}
	defer discard()
	e.folder = folder
	defer func() { err = errors.Join(err, e.giveCachesBack(ctx)) }()
	if err := e.attach(ctx); err != nil {
		return e.System, err
	}
	if err := e.erect(); err != nil {
		return e.System, err
	}
	stopped, err := e.execute(ctx)
	if stopped != nil {
		defer stopped.Close()
	}
	if err != nil {
		return e.System, err
	}
	return e.workshop.Commit(ctx, e.System, key, stopped, func(scratch string) error {
		if err := e.image.DropScaffold(scratch, e.scaffolded); err != nil {
			return err
		}
		// A command that is quick can end before its files have been measured.
		if bytes, err := disk.Measure(scratch); err == nil && bytes > int64(e.Work.Resources.DiskMB)<<20 {
			return errStepTooLarge(e.Work.Resources.DiskMB)
		}
		return e.refuseSecrets(ctx, scratch)
	})
}

// erect makes the image that the command runs on.
func (e *execution) erect() (err error) {
	var account guestapi.Account
	e.image, err = e.workshop.Scaffolded(e.System, e.folder, func(files *rootfs.Files) error {
		if account, err = accountIn(files, e.User); err != nil {
			return err
		}
		scaffold, err := image.OpenScaffold(files.Path(), e.workshop.Owner)
		if err != nil {
			return fileMistake(err, files.Path())
		}
		defer scaffold.Close()
		err = e.place(files, scaffold)
		e.scaffolded = scaffold.Files
		return fileMistake(err, files.Path())
	})
	if err != nil {
		return err
	}
	binds, err := e.binds()
	e.image = e.image.WithBinds(binds, e.workshop.Owner)
	e.image.User = &account
	return err
}

// execute runs the command, and returns its sandbox once that has stopped.
func (e *execution) execute(ctx context.Context) (*sandbox.Sandbox, error) {
	work := e.Work
	work.Reach.Network = work.Reach.Network && !e.Offline
	env, err := e.Provisioner.Gate.Resolve(ctx, work.Subject.ProjectID, e.references())
	if err != nil {
		return nil, err
	}
	if work.Isolation, err = e.Provisioner.IsolationNow(ctx, work.Subject.ProjectID, work.Isolation); err != nil {
		return nil, err
	}
	s, resolved, err := e.Provisioner.CreateForStep(ctx, work, e.image, e.cacheFolders(), env)
	if err != nil {
		return nil, err
	}
	e.began = time.Now()
	start := guestapi.Start{Argv: e.Argv, Cwd: e.WorkDir, Sole: true, BareEnv: true}
	if start.Env, err = e.giveSecrets(ctx, s, resolved); err == nil {
		start.Env.Plain = overlaid(e.Env, start.Env.Plain)
		err = e.await(ctx, s, start)
	}
	e.noteBlocked(s.Link)
	stopped, stopErr := s.Stop()
	e.hasStopped = stopErr == nil
	return stopped, errors.Join(err, stopErr)
}

func (e *execution) await(ctx context.Context, s *sandbox.Sandbox, start guestapi.Start) error {
	if err := s.CheckRoomToRun(); err != nil {
		return err
	}
	if e.Script != "" {
		file := api.UploadFileRequest{AtPath: api.AtPath{Path: scriptPath}, Mode: "0755"}
		if _, err := s.Guest.Upload(ctx, file, strings.NewReader(e.Script)); err != nil {
			return err
		}
	}
	if deadline, isSet := ctx.Deadline(); isSet {
		start.Timeout = time.Until(deadline) + time.Second // for when no server is left to end it
	}
	command := process.Logs{Folder: e.folder, Cap: stepLogBytes}.New("log", func(outlog.Ending) {})
	prepared, err := command.Prepare(s.Guest, start)
	if err == nil {
		err = prepared.Run()
	}
	if err != nil {
		return err
	}
	log := &lineEnder{Writer: e.log}
	defer log.endLine()
	everything := api.RawQuery{Stream: api.BothStreams, Paced: api.Paced{Hold: true}}
	if _, err := command.Copy(ctx, everything, log); err != nil {
		return err
	}
	outcome := process.Outcome(command.Ending())
	e.limit = outcome.LimitReached
	if outcome.ExitCode == nil || *outcome.ExitCode != 0 {
		return mistake{&commandError{outcome}}
	}
	return nil
}

// A commandError is a command that has failed.
type commandError struct{ api.Outcome }

func (e *commandError) Error() string {
	message := "the command has ended: " + string(e.Reason)
	if e.ExitCode != nil {
		message = fmt.Sprint("the command exited with ", *e.ExitCode)
	} else if e.Signal != "" {
		message = "the command was ended by SIG" + e.Signal
	}
	if e.LimitReached != "" {
		message += ", after it had reached the limit " + string(e.LimitReached)
	}
	return message
}

// A lineEnder keeps what follows a command's output off its last line.
type lineEnder struct {
	io.Writer
	isOpen bool
}

func (w *lineEnder) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	w.isOpen = p[len(p)-1] != '\n'
	return w.Writer.Write(p)
}

func (w *lineEnder) endLine() {
	if w.isOpen {
		fmt.Fprintln(w.Writer)
	}
}
