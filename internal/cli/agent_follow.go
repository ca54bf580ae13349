package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/sublet-sh/sublet/api"
)

// follow shows an agent until it ends or the user leaves it, and returns its exit status.
func (r *agentRun) follow(ctx context.Context, process api.Process, wasRunning bool) (status error) {
	command := r.process(r.sandbox.SandboxID, process.ProcessID)
	switch {
	case !process.PTY:
		status = r.followStreams(ctx, command, !wasRunning && hasStdin())
	case ownsTerminal():
		at := api.TerminalRequest{InProcess: command.InProcess}
		status = r.showTerminal(ctx, at, r.sandbox, visit{isReturn: wasRunning, again: r.howToReturn()})
	default:
		return fmt.Errorf("that agent has a terminal, and this is none; on one, %s", r.howToReturn())
	}
	if status == nil {
		return nil
	}
	if now, err := impatient(r.Client).GetProcess(ctx, command.InProcess); err != nil || !now.Running {
		r.finish(ctx)
	}
	return status
}

// followStreams is like [attach], but a hangup leaves the command running.
func (r *agentRun) followStreams(ctx context.Context, command remoteProcess, withStdin bool) error {
	following, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	defer signal.Stop(signals)
	go func() { warn("%v", forwardSignals(ctx, command, signals, new(atomic.Bool))) }()
	end, err := showStreams(following, command, withStdin)
	switch {
	case end.Reason == "" && following.Err() != nil:
		warn("it runs on; %s", r.howToReturn())
		return &exit{status: statusSignal + int(syscall.SIGHUP)}
	case err != nil:
		return err
	}
	return exitFor(end.Outcome)
}

// finish tidies up after an agent, and says what it has changed. The exit status stays the agent's.
func (r *agentRun) finish(ctx context.Context) {
	if err := r.restSandbox(ctx); err != nil {
		warn("cannot put the sandbox %s to rest: %v", r.sandbox.Name, err)
	}
	if err := r.showChanges(ctx); err != nil {
		warn("cannot show the changes in the draft %s: %v; %s", r.sandbox.Name, err, howToReview(r.sandbox.Name))
	}
}

// restSandbox frees the sandbox's slot and memory, and the vault of its keys, unless another agent has come since.
func (r *agentRun) restSandbox(ctx context.Context) error {
	lock, err := r.app.lockAgents()
	if err != nil {
		return err
	}
	defer lock.Close()
	if r.given.admin, err = r.app.dialAsAdmin(); err != nil {
		return err
	}
	d, err := r.inspectDraft(ctx, api.Workspace{Name: r.sandbox.Name, InUse: true})
	if err != nil || d.agent.Running {
		return err
	}
	if d.sandbox.SandboxID == r.sandbox.SandboxID && !d.hasCommands {
		err = r.putOnDisk(ctx, d.sandbox)
	}
	return errors.Join(err, r.admin().dropBorrowedKeys(ctx, r.sandbox.Name))
}

func (r *agentRun) putOnDisk(ctx context.Context, sandbox api.Sandbox) error {
	busy, err := r.hasPrograms(ctx, sandbox)
	if busy {
		warn(`programs run on in the background, until the sandbox sleeps; `+
			`"sublet sandbox pause %s --keep files" ends them`, sandbox.Name)
	} else if err == nil {
		_, err = r.PauseSandboxWith(ctx, api.PauseSandboxRequest{InSandbox: r.inSandbox(), Keep: api.KeepFiles})
	}
	return err
}

// showChanges writes to stderr, since stdout is the agent's.
func (r *agentRun) showChanges(ctx context.Context) error {
	const maxLines, maxBytes = 40, 1 << 20
	name := r.sandbox.Name
	at := api.InDraft{InWorkspace: r.workspace(name)}
	patch, err := r.DiffDraft(ctx, api.DiffDraftRequest{InDraft: at, Stat: true})
	if err != nil {
		return err
	}
	defer patch.Close()
	stat, err := io.ReadAll(io.LimitReader(patch, maxBytes))
	if err != nil {
		return err
	}
	if len(stat) == 0 {
		warn(`the draft %s has no changes to apply; "sublet discard %[1]s" drops it, with its sandbox`, name)
		r.mentionIgnored(ctx, at, fmt.Sprintf(`"sublet apply %s --ignored" takes them`, name))
		return nil
	}
	lines := strings.Split(strings.TrimRight(strings.ReplaceAll(string(stat), "\t", " "), "\n"), "\n")
	if len(lines) > maxLines {
		lines = append(lines[:maxLines], fmt.Sprintf(" and %d more lines", len(lines)-maxLines))
	}
	warn("the draft %s has these changes:\n%s", name, strings.Join(lines, "\n"))
	warn(`%s; "sublet discard %s" drops them, with the sandbox`, howToReview(name), name)
	return nil
}
