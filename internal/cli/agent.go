package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/cli/agent"
)

// An agentRun is one "sublet agent". The agent's sandbox has the name of its draft.
type agentRun struct {
	*session
	app     *app
	folder  folderFlags
	isNew   bool
	env     map[string]string
	request api.CreateSandboxRequest
	// startFlags are those given that cannot act on an agent that runs.
	startFlags []string

	program string
	args    []string
	profile agent.Profile
	given   folders
	sandbox api.Sandbox
}

func (a *app) agentCommand() *cobra.Command {
	r := &agentRun{app: a}
	command := &cobra.Command{
		Use: "agent [flags] PROGRAM [ARG...]", Short: "Run a coding agent on a draft of this folder",
		Args: takes(1, -1),
		Long: `Run a terminal program, such as claude or codex, in a named sandbox with the network, on a
draft of this folder. Flags after the program are its own.

It resumes the folder's latest idle draft, and makes one if there is none. Closing the
terminal, or Ctrl-], leaves the agent running, and --draft goes back to it. The folder
changes only by "sublet apply".

A model's key, such as ANTHROPIC_API_KEY here or the secret agent/ANTHROPIC_API_KEY, stays
outside: the program gets a placeholder. A login made inside lasts, and code there can read it.

` + exitStatusHelp,
		Example: `  sublet agent claude
  sublet agent --new codex
  sublet agent --draft fix claude --continue
  echo 'Fix the tests' | sublet agent claude -p`,
		RunE: a.attached(func(ctx context.Context, s *session, args []string) error {
			r.session, r.program, r.args, r.profile = s, args[0], args[1:], agent.ProfileOf(args[0])
			return r.run(ctx)
		}),
	}
	flags := command.Flags()
	command.PreRun = func(*cobra.Command, []string) {
		command.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.Changed && !slices.Contains([]string{"dir", "draft", "allow-hosts", "deny-hosts"}, f.Name) {
				r.startFlags = append(r.startFlags, "--"+f.Name)
			}
		})
	}
	flags.SetInterspersed(false)
	flags.BoolVar(&r.isNew, "new", false, "make a new draft, even if the folder has an idle one")
	flags.Var(onlyFolder{&r.folder.Path}, "dir", "work on a draft of this `folder` (default the current one)")
	flags.StringVar(&r.folder.draft, "draft", "", "make or reuse the draft of this `name`, or go back to its agent")
	r.folder.mountFlag(flags)
	r.folder.hidingFlags(flags)
	flags.StringVar(&r.request.Image, "image", hostImage, "the `name` of a container image that has the program")
	envFlag(flags, &r.env)
	narrowingFlags(flags, &r.request.Narrowing, "")
	isolationFlag(flags, &r.request.Isolation)
	resourceFlags(flags, &r.request.Resources)
	return command
}

func (r *agentRun) run(ctx context.Context) error {
	if isRemote() {
		return errors.New("an agent works on a folder of this machine, and so needs a server here; unset SUBLET_URL")
	}
	lock, err := r.app.lockAgents()
	if err != nil {
		return err
	}
	process, isRunning, err := r.findOrStart(ctx)
	lock.Close()
	if err != nil {
		return err
	}
	return r.follow(ctx, process, isRunning)
}

// findOrStart returns the agent's process, and whether that ran already. The caller holds the agents' lock.
func (r *agentRun) findOrStart(ctx context.Context) (process api.Process, isRunning bool, err error) {
	draft, err := r.chooseDraft(ctx)
	if err != nil {
		return process, false, err
	}
	if !draft.agent.Running {
		process, err = r.start(ctx, draft)
		return process, false, err
	}
	r.sandbox = draft.sandbox
	if draft.program() != r.profile.Name || len(r.args) > 0 && draft.agent.Tag != r.tag() {
		return process, false, fmt.Errorf(
			"an agent runs in %s already, as another command; %s, or choose another draft", draft.Name, r.howToReturn())
	}
	warn("back at the agent that runs in the draft %s", draft.Name)
	if r.startFlags != nil {
		warn("it runs as it was started, so this leaves out: %s", strings.Join(r.startFlags, " "))
	}
	return draft.agent, true, r.narrow(ctx)
}

// tag marks the agent's process, and tells its arguments from others.
func (r *agentRun) tag() string {
	return fmt.Sprintf("%s%.8x", agentTagPrefix, sha256.Sum256(fmt.Appendf(nil, "%q", r.args)))
}

func (r *agentRun) howToReturn() string {
	return fmt.Sprintf(`"sublet agent --draft %s %s" goes back to it`, r.sandbox.Name, r.sandbox.Metadata[agentLabel])
}

func realFolder(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}
