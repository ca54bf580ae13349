package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

func (a *app) runCommand() *cobra.Command {
	request := api.RunJobRequest{Timeout: 24 * 60 * 60}
	var detach, noStdin bool
	var folder folderFlags
	command := &cobra.Command{
		Use: "run [flags] -- PROGRAM [ARG...]", Short: "Run a command in a new sandbox", Args: takes(1, -1),
		Long: `Run a command in a new sandbox, as a job. It gets your stdin and Ctrl-C, and you get
its output. It starts in /work, a workspace whose files stay for the next job.
If stdin, stdout and stderr are all your terminal, it gets a terminal too.
There is no shell: for pipes and the like, run bash -c. Flags go before the program.

With --dir it runs on a draft of that folder, which is applied when the command exits by
itself; "sublet undo" takes that back. What cannot be applied stays in the draft.

` + exitStatusHelp,
		Example: `  sublet run -- python3 -c 'print(6 * 7)'
  sublet run --dir . --image node:22 -- npm test
  sublet run --dir . --draft fix -- ./agent.sh && sublet diff fix
  sublet workspace cp ./project demo: && sublet run -w demo -- make test
  sort names.txt | sublet run --ephemeral -- bash -c 'uniq -c | head'`,
		RunE: a.attached(func(ctx context.Context, s *session, args []string) error {
			request.InProject, request.Argv, request.MaxBytes = s.project, args, 1
			request.Stdin = !detach && !noStdin && hasStdin()
			if request.Stdin && ownsTerminal() {
				request.PTY = true
				request.TerminalSize = ownSize()
			}
			given, err := folder.plan(a, s, request.Workspace)
			if err != nil {
				return err
			}
			if given.isUnnamedDraft() {
				given.work.NoFollow = true
			}
			request.Workspace, request.Mounts = cmp.Or(given.work.Name, request.Workspace), given.mounts
			if err := given.create(ctx); err != nil {
				return err
			}
			return a.run(ctx, s, request, given, detach)
		}),
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&request.Workspace, "workspace", "w", "",
		"the `name` of the workspace at /work (default \"default\")")
	flags.BoolVar(&request.Ephemeral, "ephemeral", false, "use an empty /work that ends with the command")
	flags.VarP((*seconds)(&request.Timeout), "timeout", "t", "kill the command after this long, such as 90 or 10m")
	flags.BoolVarP(&detach, "detach", "d", false, "print the job's id and leave it running")
	flags.BoolVarP(&noStdin, "no-stdin", "n", false, "do not read stdin, and give the command no terminal")
	folder.register(command)
	originFlags(flags, &request.Image, &request.SnapshotID)
	envFlag(flags, &request.Env)
	labelFlag(flags, &request.Metadata, "label the job")
	reachFlags(command, &request.Reach)
	isolationFlag(flags, &request.Isolation)
	resourceFlags(flags, &request.Resources)
	return command
}

func (a *app) run(ctx context.Context, s *session, request api.RunJobRequest, given folders, detach bool) error {
	var started bool
	start := func() (api.Job, error) {
		job, err := s.runJob(ctx, request)
		if started = err == nil; !started {
			given.drop(ctx)
		}
		return job, err
	}
	if detach {
		job, err := start()
		if err != nil {
			return err
		}
		if given.isUnnamedDraft() {
			warn("its changes stay in the draft %s; %s", given.work.Name, howToReview(given.work.Name))
		}
		return a.print(job.JobSummary, job.JobID)
	}
	end, status := s.followJob(ctx, request.Stdin, start)
	switch {
	case !started || !given.isUnnamedDraft():
	case end.exitedByItself():
		if err := given.applyAfterRun(ctx); err != nil {
			return err
		}
	default:
		given.warnIfKept(ctx)
	}
	return status
}

func (e ending) exitedByItself() bool {
	return e.ExitCode != nil && !e.signaled && !e.typedInterrupt
}

func howToReview(name string) string {
	return fmt.Sprintf(`"sublet diff %s" shows them, and "sublet apply %[1]s" takes them`, name)
}

// applyAfterRun says nothing if the folder has got all of it, as if the command had run there.
func (f folders) applyAfterRun(ctx context.Context) error {
	name := f.work.Name
	request := api.ApplyRequest{InDraft: api.InDraft{InWorkspace: f.work.InWorkspace}, Ignored: true,
		GitUser: f.work.GitUser}
	applied, err := f.admin.ApplyDraft(ctx, request)
	switch {
	case api.CodeOf(err) == api.NotFound:
		return nil // it had no changes, and went with its job
	case err != nil:
		return fmt.Errorf("%w; the command's changes are kept in the draft %s", explainApply(err), name)
	case applied.Conflicts != nil:
		return fmt.Errorf("%s\nthe command's changes are kept in the draft %s; %s, apart from ignored files",
			describeConflicts(applied.Conflicts), name, howToReview(name))
	}
	for _, line := range describeLeftovers(applied, name) {
		warn("%s", line)
	}
	if !applied.Removed {
		warn(`the draft %s is kept; "sublet discard %[1]s" drops it`, name)
	}
	return nil
}

func (f folders) warnIfKept(ctx context.Context) {
	request := api.ListDraftsRequest{InProject: f.work.InProject, NoCounts: true}
	drafts, err := impatient(f.admin).ListDrafts(ctx, request)
	if err != nil || slices.ContainsFunc(drafts.Data, func(d api.Draft) bool { return d.Name == f.work.Name }) {
		warn("the command did not exit by itself, so any changes stay in the draft %s; %s", f.work.Name,
			howToReview(f.work.Name))
	}
}
