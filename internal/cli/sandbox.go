package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

var sandboxColumns = []column[api.Sandbox]{
	{"SANDBOX", func(s api.Sandbox) string { return s.SandboxID }},
	{"STATE", func(s api.Sandbox) string {
		if s.Keep == api.KeepFiles {
			return "paused (on disk)"
		}
		if s.EndReason == "" || s.EndReason == api.EndTerminated {
			return string(s.State)
		}
		return fmt.Sprintf("%s (%s)", s.State, s.EndReason)
	}},
	{"NAME", func(s api.Sandbox) string { return s.Name }},
	{"CREATED", func(s api.Sandbox) string { return ago(s.CreatedAt) }},
	{"ENDS", func(s api.Sandbox) string {
		if s.Name != "" && s.EndedAt == nil {
			return "never"
		}
		return ago(*cmp.Or(s.EndedAt, &s.TimeoutAt))
	}},
	{"IMAGE", func(s api.Sandbox) string { return s.Image }},
	{"ISOLATION", func(s api.Sandbox) string { return string(s.Isolation) }},
	{"WORKSPACE", func(s api.Sandbox) string { return s.Workspace }},
	{"NETWORK", networkCell},
	{"LABELS", func(s api.Sandbox) string { return labelsCell(s.Metadata) }},
}

func (a *app) sandboxCommand() *cobra.Command {
	return group("sandbox", "Rent sandboxes and work in them",
		a.sandboxCreate(), a.sandboxList(), a.sandboxGet(), a.sandboxExtend(), a.sandboxRemove(), a.sandboxCopy(),
		a.sandboxPause(), a.sandboxResume(), a.sandboxSnapshot(), a.sandboxRollback(), a.sandboxDiff(), a.sandboxFork(),
		a.sandboxExec(), a.sandboxShell(), a.sandboxStart(), a.sandboxProcesses(), a.sandboxLogs(), a.sandboxKill(),
		a.sandboxWait(), a.sandboxCode(),
		a.sandboxNetwork(), a.sandboxURL(), a.sandboxForward(),
		a.sandboxSSHConfig(), a.sandboxSSHProxy())
}

func (a *app) sandboxCreate() *cobra.Command {
	var request api.CreateSandboxRequest
	var folder folderFlags
	command := &cobra.Command{
		Use: "create", Short: "Rent a sandbox and print its id", Args: takes(0, 0),
		Example: "  box=$(sublet sandbox create --timeout 1h)\n  sublet sandbox exec $box -- ls /",
		RunE: a.connected(func(ctx context.Context, s *session, _ []string) error {
			given, err := folder.plan(a, s, request.Workspace)
			if err == nil {
				err = given.create(ctx)
			}
			if err != nil {
				return err
			}
			request.Workspace, request.Mounts = cmp.Or(given.work.Name, request.Workspace), given.mounts
			sandbox, err := whilePulling(func() (api.Sandbox, error) { return s.CreateSandbox(ctx, request) })
			if err != nil {
				given.drop(ctx)
				return err
			}
			if sandbox.Workspace != request.Workspace || !slices.Equal(sandbox.Mounts, request.Mounts) {
				given.drop(ctx) // it had the name already
			}
			warnNote(sandbox.Note)
			return a.print(sandbox, sandbox.SandboxID)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&request.Name, "name", "", "use the live sandbox of this `name`, or make it; it sleeps when idle, and stays until it is removed")
	flags.VarP((*seconds)(&request.TimeoutS), "timeout", "t", "the length of the lease, such as 90 or 10m (default the project's, or 5m)")
	flags.StringVarP(&request.Workspace, "workspace", "w", "", "the `name` of a workspace for /work, which is otherwise scratch")
	renew := flags.Bool("renew", false, "start the lease again at each use, and while commands work (default with --name)")
	entrypoint := flags.Bool("entrypoint", false, "start the image's ENTRYPOINT and CMD, and wait for its HEALTHCHECK")
	command.PreRun = func(*cobra.Command, []string) {
		setIf(flags.Changed("renew"), &request.Renew, renew)
		setIf(flags.Changed("entrypoint"), &request.Entrypoint, entrypoint)
	}
	flags.Var((*seconds)(&request.WaitS), "wait", "wait this long for room if the project is full")
	flags.BoolVar(&request.AutoPause, "auto-pause", false, "pause it, and do not end it, when the lease runs out")
	flags.BoolVar(&request.AutoResume, "auto-resume", false, "when it is paused, let a command, a copy or a visitor of its ports resume it")
	folder.register(command)
	originFlags(flags, &request.Image, &request.SnapshotID)
	envFlag(flags, &request.Env)
	labelFlag(flags, &request.Metadata, "label the sandbox")
	reachFlags(command, &request.Reach)
	isolationFlag(flags, &request.Isolation)
	resourceFlags(flags, &request.Resources)
	return command
}

func (a *app) sandboxList() *cobra.Command {
	var request api.ListSandboxesRequest
	command := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List the live sandboxes, newest first", Args: takes(0, 0)}
	all := command.Flags().BoolP("all", "a", false, "the ended ones too")
	labelFlag(command.Flags(), &request.Metadata, "only those with this label")
	limit := limitFlag(command.Flags())
	command.RunE = a.connected(func(ctx context.Context, s *session, _ []string) error {
		if *all {
			request.State = "all"
		}
		return printList(a, *limit, sandboxColumns, func(page api.Page) (api.List[api.Sandbox], error) {
			request.Page = page
			return s.ListSandboxes(ctx, request)
		})
	})
	return command
}

func (a *app) printSandbox(sandbox api.Sandbox, err error) error {
	if err != nil {
		return err
	}
	if !a.json {
		warnNote(sandbox.Note)
	}
	if err := printTable(a, sandbox, []api.Sandbox{sandbox}, sandboxColumns); err != nil || a.json || sandbox.Usage == (api.Usage{}) {
		return err
	}
	fmt.Println()
	return printTable(a, nil, []api.Sandbox{sandbox}, usageColumns)
}

var usageColumns = []column[api.Sandbox]{
	{"CPU TIME", func(s api.Sandbox) string {
		return usageCell(s.Usage.CPUSeconds, func(used float64) string { return fmt.Sprintf("%.1fs, on up to %d", used, s.CPUCount) })
	}},
	{"MEMORY", func(s api.Sandbox) string { return usageCell(s.Usage.MemoryBytes, bytesOf(s.MemoryMB)) }},
	{"DISK", func(s api.Sandbox) string { return usageCell(s.Usage.DiskBytes, bytesOf(s.DiskMB)) }},
	{"PROCESSES", func(s api.Sandbox) string {
		return usageCell(s.Usage.Processes, func(used int64) string { return fmt.Sprint(used, " of ", s.MaxProcesses) })
	}},
}

func usageCell[T any](used *T, show func(T) string) string {
	if used == nil {
		return ""
	}
	return show(*used)
}

func bytesOf(limitMB int) func(int64) string {
	return func(used int64) string {
		return humanize.IBytes(uint64(used)) + " of " + humanize.IBytes(uint64(limitMB)<<20)
	}
}

func (a *app) sandboxGet() *cobra.Command {
	return &cobra.Command{
		Use: "get SANDBOX", Short: "Show a sandbox", Args: takes(1, 1),
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			sandbox, err := s.GetSandbox(ctx, api.InSandbox{SandboxID: args[0]})
			if !a.json {
				defer warnBlocked(sandbox.BlockedHosts)
			}
			return a.printSandbox(sandbox, err)
		}),
	}
}

func (a *app) sandboxExtend() *cobra.Command {
	return &cobra.Command{
		Use: "extend SANDBOX DURATION", Short: "Make the lease run out this long from now", Args: takes(2, 2),
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			request := api.ExtendSandboxRequest{InSandbox: api.InSandbox{SandboxID: args[0]}}
			if err := (*seconds)(&request.TimeoutS).Set(args[1]); err != nil {
				return err
			}
			return a.printSandbox(s.ExtendSandbox(ctx, request))
		}),
	}
}

func (a *app) sandboxPause() *cobra.Command {
	var request api.PauseSandboxRequest
	command := &cobra.Command{
		Use: "pause SANDBOX", Short: "Stop a sandbox's lease, and freeze, save or end its processes", Args: takes(1, 1),
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			request.SandboxID = args[0]
			return a.printSandbox(s.PauseSandboxWith(ctx, request))
		}),
	}
	command.Flags().StringVar((*string)(&request.Keep), "keep", "", "`what` to keep: memory, or only files, which frees its slot (default memory)")
	return command
}

func (a *app) sandboxResume() *cobra.Command {
	var request api.ResumeSandboxRequest
	command := &cobra.Command{
		Use: "resume SANDBOX", Short: "Let a paused sandbox run again", Args: takes(1, 1),
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			request.SandboxID = args[0]
			return a.printSandbox(s.ResumeSandbox(ctx, request))
		}),
	}
	command.Flags().VarP((*seconds)(&request.TimeoutS), "timeout", "t", "the length of the new lease (default the project's, or 5m)")
	return command
}

func (a *app) sandboxFork() *cobra.Command {
	var request api.ForkRequest
	command := &cobra.Command{
		Use: "fork SANDBOX", Short: "Start copies of a sandbox and print their ids", Args: takes(1, 1),
		Long: "Start copies of a sandbox, with its files and settings, and print their ids. Each has its own\n" +
			"copy of /work, and with --memory of the processes. If some do not start, the others stay.",
		Example: "  for copy in $(sublet sandbox fork $box --count 3); do sublet sandbox start $copy -- make test; done",
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			request.SandboxID = args[0]
			forks, err := s.ForkSandbox(ctx, request)
			if err != nil {
				return err
			}
			var ids []string
			for _, fork := range forks.Sandboxes {
				ids = append(ids, fork.SandboxID)
			}
			if len(ids) > 0 || a.json {
				err = a.print(forks, strings.Join(ids, "\n"))
			}
			if failed := len(forks.Errors); failed > 0 {
				return fmt.Errorf("%d of %d did not start: %w", failed, failed+len(ids), &forks.Errors[0])
			}
			return err
		}),
	}
	command.Flags().BoolVar(&request.Memory, "memory", false, "copy its processes too; it needs isolation gvisor")
	command.Flags().IntVarP(&request.Count, "count", "n", 1, "how many, up to 20")
	command.Flags().VarP((*seconds)(&request.TimeoutS), "timeout", "t", "the length of their leases (default the project's, or 5m)")
	return command
}

func (a *app) sandboxRemove() *cobra.Command {
	var matching api.TerminateSandboxesRequest
	command := &cobra.Command{
		Use: "rm {SANDBOX... | --label NAME=VALUE}", Aliases: []string{"terminate"}, Short: "End sandboxes",
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			if (len(args) == 0) == (matching.Metadata == nil) {
				return errors.New("name the sandboxes either by id or by --label")
			}
			if len(args) == 0 {
				ended, err := s.TerminateSandboxes(ctx, matching)
				if err != nil {
					return err
				}
				return printTable(a, ended, ended.Data, sandboxColumns)
			}
			return printEach(a, args, func(id string) (api.Sandbox, string, error) {
				sandbox, err := s.TerminateSandbox(ctx, api.InSandbox{SandboxID: id})
				return sandbox, sandbox.SandboxID, err
			})
		}),
	}
	labelFlag(command.Flags(), &matching.Metadata, "end all that have this label")
	return command
}

func (a *app) sandboxCopy() *cobra.Command {
	command, force := copyCommand("SANDBOX", "sandbox", "$box")
	user := command.Flags().StringP("user", "u", "", "copy with the permissions of this `account` (default the image's, or user)")
	command.RunE = a.connected(untilInterrupted(func(ctx context.Context, s *session, args []string) error {
		at := func(id, path string) api.AtPath {
			return api.AtPath{InSandbox: api.InSandbox{SandboxID: id}, Path: path, User: *user}
		}
		return a.copy(args, *force, place{
			download: func(id, path string) (io.ReadCloser, error) {
				return s.DownloadArchiveWith(ctx, api.DownloadArchiveRequest{AtPath: at(id, path), LinkChoice: linksAsLinks})
			},
			upload: func(id, path string, archive io.Reader) (api.Unpacked, error) {
				return s.UploadArchive(ctx, at(id, path), archive)
			},
		})
	}))
	return command
}
