package cli

import (
	"context"
	"errors"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/api"
)

// asProgram makes a program the process even where the shell has a builtin or keyword of its name.
const asProgram = "exec -- "

var processColumns = []column[api.Process]{
	{"PROCESS", func(p api.Process) string { return p.ProcessID }},
	{"STATUS", func(p api.Process) string { return outcomeCell(p.Outcome, "running") }},
	{"STARTED", func(p api.Process) string { return ago(p.StartedAt) }},
	{"OUTPUT", func(p api.Process) string { return humanize.IBytes(uint64(p.OutputBytes)) }},
	{"COMMAND", func(p api.Process) string { return commandCell(strings.TrimPrefix(p.Cmd, asProgram)) }},
}

// startCommand returns a command that takes a sandbox, a program, and the flags for starting it.
func startCommand(name, short string, request *api.StartProcessRequest) *cobra.Command {
	command := &cobra.Command{
		Use: name + " SANDBOX [flags] -- PROGRAM [ARG...]", Short: short, Args: takes(2, -1),
		PreRun: func(_ *cobra.Command, args []string) {
			request.SandboxID, request.Cmd = args[0], asProgram+shellescape.QuoteCommand(args[1:])
		},
	}
	settingFlags(command.Flags(), request)
	return command
}

func settingFlags(flags *pflag.FlagSet, request *api.StartProcessRequest) {
	flags.StringVarP(&request.Cwd, "cwd", "C", "", "start in this `folder` (default the image's, or /work)")
	flags.StringVarP(&request.User, "user", "u", "", "run as this `account` (default the image's, or user)")
	flags.VarP((*seconds)(&request.TimeoutS), "timeout", "t", "kill the command after this long, such as 90 or 10m")
	envFlag(flags, &request.Env)
}

// startProcess also tells the user of the processes that the sandbox has lost since its last command.
func (s *session) startProcess(ctx context.Context, r api.StartProcessRequest) (api.Process, error) {
	p, err := s.StartProcess(ctx, r)
	warnNote(p.Note)
	return p, err
}

func warnNote(note string) {
	if note != "" {
		warn("%s", inOurWords.Replace(note))
	}
}

func (a *app) sandboxExec() *cobra.Command {
	var request api.StartProcessRequest
	command := startCommand("exec", "Run a command in a sandbox", &request)
	command.Long = "Run a command in a sandbox. It gets your stdin and Ctrl-C, and you get its output.\n\n" + exitStatusHelp
	command.Example = "  sublet sandbox exec $box -- go test ./...\n  sublet sandbox exec $box -- bash -c 'ls | wc -l'"
	noStdin := command.Flags().BoolP("no-stdin", "n", false, "do not read stdin")
	command.RunE = a.attached(func(ctx context.Context, s *session, _ []string) error {
		request.Stdin = !*noStdin && hasStdin()
		err := attach(ctx, request.Stdin, func() (remote, error) {
			p, err := s.startProcess(ctx, request)
			return s.process(request.SandboxID, p.ProcessID), err
		})
		return s.explainEnd(ctx, request.InSandbox, err)
	})
	return command
}

func (a *app) sandboxStart() *cobra.Command {
	var request api.StartProcessRequest
	command := startCommand("start", "Start a command in the background and print its process id", &request)
	command.RunE = a.connected(func(ctx context.Context, s *session, _ []string) error {
		p, err := s.startProcess(ctx, request)
		if err != nil {
			return err
		}
		return a.print(p, p.ProcessID)
	})
	return command
}

func (a *app) sandboxProcesses() *cobra.Command {
	command := &cobra.Command{Use: "ps SANDBOX", Short: "List a sandbox's processes, newest first", Args: takes(1, 1)}
	limit := limitFlag(command.Flags())
	command.RunE = a.connected(func(ctx context.Context, s *session, args []string) error {
		return printList(a, *limit, processColumns, func(page api.Page) (api.List[api.Process], error) {
			return s.ListProcesses(ctx, api.ListProcessesRequest{InSandbox: api.InSandbox{SandboxID: args[0]}, Page: page})
		})
	})
	return command
}

func (a *app) sandboxLogs() *cobra.Command {
	command := &cobra.Command{Use: "logs SANDBOX [PROCESS]", Short: "Print the output of a process, by default the newest", Args: takes(1, 2)}
	follow := command.Flags().BoolP("follow", "f", false, "keep printing until the process ends")
	command.RunE = a.connected(func(ctx context.Context, s *session, args []string) error {
		if len(args) == 1 {
			newest, err := s.ListProcesses(ctx, api.ListProcessesRequest{InSandbox: api.InSandbox{SandboxID: args[0]}, Page: api.Page{Limit: 1}})
			if err != nil {
				return err
			}
			if len(newest.Data) == 0 {
				return errors.New("nothing has run in this sandbox yet")
			}
			args = append(args, newest.Data[0].ProcessID)
		}
		return printLogs(ctx, s.process(args[0], args[1]), *follow)
	})
	return command
}

func (a *app) sandboxKill() *cobra.Command {
	var kill api.Kill
	command := &cobra.Command{Use: "kill SANDBOX {PROCESS | --all}", Short: "End a process and its children, or all of a sandbox's", Args: takes(1, 2)}
	command.Flags().StringVarP(&kill.Signal, "signal", "s", "", "send only the signal of this `name`, in place of TERM and then KILL")
	all := command.Flags().Bool("all", false, "end every process, and keep the sandbox")
	command.MarkFlagsMutuallyExclusive("signal", "all")
	command.RunE = a.connected(func(ctx context.Context, s *session, args []string) error {
		if *all == (len(args) == 2) {
			return errors.New("name one process, or pass --all")
		}
		if *all {
			killed, err := s.KillAllProcesses(ctx, api.InSandbox{SandboxID: args[0]})
			if err != nil {
				return err
			}
			return a.print(killed, "Ended "+count(killed.Commands, "command")+".")
		}
		p, err := s.KillProcess(ctx, api.KillProcessRequest{InProcess: s.process(args[0], args[1]).InProcess, Kill: kill})
		if err != nil {
			return err
		}
		return a.print(p, p.ProcessID+" "+outcomeCell(p.Outcome, "running"))
	})
	return command
}
