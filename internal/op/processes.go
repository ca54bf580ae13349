package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/process"
)

const (
	processesPath = sandboxPath + "/processes"
	processPath   = processesPath + "/{process_id}"

	secretsDescription = "Each vault:// reference in env consumes one secrets.use, and its value is masked in all the sandbox's later output. " +
		"For an SSH key, set SSH_AUTH_SOCK to its vault-agent:// reference."
)

func processOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "rent_exec", Title: "Run a command", Method: "POST", Path: sandboxPath + "/exec", Effect: Runs,
			Brief: "Run a command in a sandbox, and wait for its output and exit code. Each call is a fresh shell: " +
				"files stay, but cd and export do not. Long output loses its middle; rent_get_process_output has " +
				"all of it. For a server or an interactive program, use rent_start_process.",
			Description: "Run a shell command in a live sandbox, wait for it, and get its stdout, stderr and exit code. A command that fails is a normal result. " +
				"Each call is a fresh shell: files stay, but cd and export do not, so use cwd and env. " +
				"For a server, a watcher or anything that needs input as it runs, use rent_start_process instead. " +
				"Long output comes as its start and its end, and rent_get_process_output reads or searches all of it by process_id. " + secretsDescription,
		}, func(ctx context.Context, c *Call, r api.ExecRequest) (api.ExecResult, error) {
			return c.Sandboxes.Exec(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "rent_start_process", Title: "Start a background process", Method: "POST", Path: processesPath, Effect: Runs,
			Brief: "Start a server, a long build or an interactive program in the background, with no & or nohup. A " +
				"REPL needs pty, or stdin and its interactive flag. Follow it with rent_get_process_output. For a " +
				"result that you need now, use rent_exec.",
			Description: "Start a shell command in the background of a live sandbox, and get its process_id at once. Do not add & or nohup. " +
				"Use it for servers, long builds and interactive programs; for a command whose result you need now, use rent_exec instead. " +
				"To type to it, pass stdin: true, with which a REPL needs its interactive flag (python3 -i), or pty: true for a real terminal. " +
				"Follow it with rent_get_process_output, whose wait_for can wait for a ready line. " +
				"It runs until it exits, you kill it or the sandbox ends, and its output stays readable afterwards. " + secretsDescription,
		}, func(ctx context.Context, c *Call, r api.StartProcessRequest) (api.Process, error) {
			return c.Sandboxes.StartProcess(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "rent_list_processes", Title: "List processes", Method: "GET", Path: processesPath,
			Brief: "List the commands started in a sandbox, newest first, with how each ended.",
			Description: "List the commands that rent_exec and rent_start_process have started in a sandbox, newest first, with how each ended. " +
				"It works after the sandbox has ended too. For their output, use rent_get_process_output; for their children, run ps. It changes nothing.",
		}, func(ctx context.Context, c *Call, r api.ListProcessesRequest) (api.List[api.Process], error) {
			return c.Sandboxes.ListProcesses(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "get_process", Title: "Get a process", Method: "GET", Path: processPath, RESTOnly: true,
			Description: "Get one process, without its output.",
		}, func(ctx context.Context, c *Call, r api.InProcess) (api.Process, error) {
			return c.Sandboxes.GetProcess(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "rent_get_process_output", Title: "Read a process's output", Method: "GET", Path: processPath + "/output",
			Brief: "Read a process's output and status, also after its end. Do not poll: wait for output, a line, a " +
				"port or the end. The last two wait 50 s unless you pass wait_ms.",
			Description: "Read what a process has printed, and whether it still runs. Pass the cursor of the previous reply to get only what is new. " +
				"Do not poll: wait_ms waits for new output or the end, and with wait_for for a line such as a server's ready message. " +
				"wait_for_exit waits for the end alone, and wait_for_port for a server to listen. " +
				"For a long log, use tail_bytes or grep. Reading consumes nothing, and works after the process or its sandbox has ended. For a job, use executor_job.",
		}, func(ctx context.Context, c *Call, r api.ProcessOutputRequest) (api.Output, error) {
			return c.Sandboxes.Output(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "rent_write_stdin", Title: "Write to a process", Method: "POST", Path: processPath + "/stdin", Effect: Runs, Audit: api.KindCommandStdin,
			Brief: "Write to a process that rent_start_process gave stdin or pty, and get what it prints next. Pass " +
				"wait_ms to wait for that. On a pty, \\u0003 is Ctrl-C.",
			Description: "Write to the standard input of a running process, and get what it prints after the write; pass the previous cursor to also get what came before. " +
				"The process must have been started by rent_start_process with stdin: true or pty: true. On a terminal, \\u0003 is Ctrl-C, and strip_ansi makes the output readable. Add wait_ms, and wait_for for a prompt, to get its answer in the same call. " +
				"close sends end-of-file for good. To give a command all its input at once, use the stdin of rent_exec instead.",
		}, func(ctx context.Context, c *Call, r api.WriteStdinRequest) (api.Written, error) {
			return c.Sandboxes.WriteStdin(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "rent_kill_process", Title: "Kill a process", Method: "POST", Path: processPath + "/kill", Effect: Alters, Audit: api.KindCommandKill,
			Stops: true,
			Brief: "End a process and its children: TERM, then KILL after 2 seconds. The sandbox lives on.",
			Description: "End a process and all its children in a live sandbox: TERM first, then KILL after 2 seconds. It returns when they are gone. " +
				"With signal, it sends only that signal to them. On a process that has ended, it reaches the children that it left behind. " +
				"Its output stays readable and the sandbox lives on; to end that too, use rent_terminate_sandbox.",
		}, func(ctx context.Context, c *Call, r api.KillProcessRequest) (api.Process, error) {
			return c.Sandboxes.KillProcess(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "kill_all_processes", Title: "Kill every process", Method: "DELETE", Path: processesPath, Effect: Replaces, RESTOnly: true, Audit: api.KindCommandKill,
			Stops:       true,
			Description: "Send KILL to every process of a running sandbox, as a reboot would. Its files stay.",
		}, func(ctx context.Context, c *Call, r api.InSandbox) (api.Killed, error) {
			return c.Sandboxes.KillAll(ctx, c.Project, r.SandboxID)
		}),

		declareStream(Operation{
			Name: "stream_process", Title: "Follow a process", Method: "GET", Path: processPath + "/stream", Produces: Events, Description: streamDescription,
		}, func(ctx context.Context, c *Call, r api.StreamProcessRequest) error {
			return c.Sandboxes.ReadProcess(ctx, c.Project, r.InProcess, func(p *process.Process) error { return c.sendEvents(ctx, p, r.StreamQuery) })
		}),

		declareStream(Operation{
			Name: "raw_process", Title: "Download a process's output", Method: "GET", Path: processPath + "/raw", Produces: Bytes, Description: rawDescription,
		}, func(ctx context.Context, c *Call, r api.RawProcessRequest) error {
			return c.Sandboxes.ReadProcess(ctx, c.Project, r.InProcess, func(p *process.Process) error { return c.sendRaw(ctx, p, r.RawQuery) })
		}),
	}
}
