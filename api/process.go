package api

import "time"

// A Reason says how a command ended.
type Reason string

// The ways in which a command ends.
const (
	ReasonExited       Reason = "exited"
	ReasonSignaled     Reason = "signaled"
	ReasonTimeout      Reason = "timeout"
	ReasonKilled       Reason = "killed"
	ReasonOutOfMemory  Reason = "out_of_memory"
	ReasonSandboxEnded Reason = "sandbox_ended"
	ReasonSetupFailed  Reason = "setup_failed"
	ReasonLost         Reason = "lost"
)

// An Outcome says how a command ended. It is zero while the command runs.
type Outcome struct {
	ExitCode     *int   `json:"exit_code" jsonschema:"The exit code. Null unless the command exited by itself."`
	Reason       Reason `json:"reason,omitempty" jsonschema:"How it ended: exited, signaled, timeout, killed, out_of_memory, sandbox_ended, setup_failed or lost. Absent while it runs."`
	Signal       string `json:"signal,omitempty" jsonschema:"The signal that ended it, such as KILL."`
	LimitReached Limit  `json:"limit_reached,omitempty" jsonschema:"A limit that its sandbox reached while it ran: memory_mb, max_processes, disk_mb, workspace_mb or host_disk."`
}

// A Process is a command that was started in a sandbox.
type Process struct {
	ProcessID string `json:"process_id" jsonschema:"Pass this to read its output, write to it or kill it."`
	Cmd       string `json:"cmd" jsonschema:"The command, cut to its first 4096 bytes."`
	Running   bool   `json:"running" jsonschema:"Whether it still runs."`
	PTY       bool   `json:"pty,omitempty" jsonschema:"Whether it has a terminal."`
	PID       int    `json:"pid,omitempty" jsonschema:"Its number within the sandbox, while it runs."`
	Tag       string `json:"tag,omitempty" jsonschema:"The label given at its start."`
	Cwd       string `json:"cwd,omitempty" jsonschema:"The folder that it was started in."`
	Login     bool   `json:"login,omitempty" jsonschema:"Whether its shell is a login shell."`
	// A code context's interpreter is a process, and so is each of its cells.
	ContextID string   `json:"context_id,omitempty" jsonschema:"The code context whose interpreter or cell it is."`
	Language  Language `json:"language,omitempty" jsonschema:"The language of that context."`
	Cell      bool     `json:"cell,omitempty" jsonschema:"Whether it is a cell, whose cmd is its code."`
	Outcome
	OutputBytes int64      `json:"output_bytes" jsonschema:"Bytes that it has printed, which is the cursor of the end of its output."`
	StartedAt   time.Time  `json:"started_at" jsonschema:"When it started."`
	EndedAt     *time.Time `json:"ended_at,omitempty" jsonschema:"When it ended."`
	Note        string     `json:"note,omitempty" jsonschema:"At a start, which earlier processes did not survive."`
}

// A Command is a shell script and the setting that it runs in.
type Command struct {
	Cmd  string            `json:"cmd" arg:"required" max:"1048576" brief:"A bash script." jsonschema:"The script to run, as by bash -c: a fresh shell."`
	Cwd  string            `json:"cwd,omitempty" max:"4096" brief:"The folder." jsonschema:"The folder to start in. It must exist. Default: the sandbox's cwd, as a rule /work."`
	Env  map[string]string `json:"env,omitempty" max:"1000" entry:"131000" brief:"Variables. A whole value may be a secret's vault:// reference." jsonschema:"Environment variables, on top of the sandbox's. A whole value vault://service/key is replaced by that secret or its placeholder, and vault-agent://service/key by the socket of an SSH agent. Default: none."`
	User string            `json:"user,omitempty" max:"64" brief:"The account, such as root." jsonschema:"The account to run as, such as user or root, or else UID:GID. Default: the sandbox's user."`
}

// LargestMaxBytes is the most that [Bounded.MaxBytes] can be.
const LargestMaxBytes = 16 << 20

// Bounded limits the output in one reply.
type Bounded struct {
	MaxBytes int `json:"max_bytes,omitempty" arg:"inherited" min:"1" max:"16777216" brief:"Most bytes to return." jsonschema:"Most bytes of output in the reply. Default: 8192 over MCP, 1048576 over REST."`
}

// What [ExecRequest.OnTimeout] can ask for.
const (
	OnTimeoutKill       = "kill"
	OnTimeoutBackground = "background"
)

// ExecRequest runs a command and waits for it.
type ExecRequest struct {
	InSandbox
	Command
	Stdin     string `json:"stdin,omitempty" arg:"content" max:"16777216" brief:"All of its input." jsonschema:"Text for the command to read, followed by end-of-file. Default: end-of-file at once."`
	TimeoutS  int    `json:"timeout_s,omitempty" default:"50" min:"1" max:"86400" brief:"Seconds to wait. It does not extend the lease." jsonschema:"Seconds to wait for the command. It does not extend the sandbox's lease; rent_extend_sandbox does."`
	OnTimeout string `json:"on_timeout,omitempty" default:"kill" enum:"kill,background" brief:"background lets it run on as a process." jsonschema:"What happens at timeout_s: kill ends the command, background lets it run on as a process."`
	Bounded
	Repeatable
}

// An ExecResult is what a command printed and how it ended.
type ExecResult struct {
	ProcessID string `json:"process_id" jsonschema:"Reads the whole output with rent_get_process_output."`
	Stdout    string `json:"stdout" jsonschema:"What it printed on standard output."`
	Stderr    string `json:"stderr" jsonschema:"What it printed on standard error."`
	Outcome
	Running      bool      `json:"running" jsonschema:"Whether it runs on in the background."`
	Paused       bool      `json:"paused,omitempty" jsonschema:"Whether it has not ended because its sandbox is paused."`
	TimedOut     bool      `json:"timed_out" jsonschema:"Whether timeout_s passed before it ended."`
	OmittedBytes int64     `json:"omitted_bytes" jsonschema:"Bytes left out between the start and the end of the output."`
	Lossy        bool      `json:"lossy,omitempty" jsonschema:"Whether a NUL or an invalid byte was replaced. Read as base64 for the exact bytes."`
	Cursor       int64     `json:"cursor" jsonschema:"Where later output starts."`
	TimeoutAt    time.Time `json:"timeout_at" jsonschema:"When the sandbox's lease runs out."`
	Blocked
	Note string `json:"note,omitempty" jsonschema:"What to do next, or how to get what this reply lacks."`
}

// StartProcessRequest starts a command in the background.
type StartProcessRequest struct {
	InSandbox
	Command
	Stdin    bool `json:"stdin,omitempty" default:"false" brief:"Keep stdin open for rent_write_stdin." jsonschema:"Keep standard input open for rent_write_stdin. Otherwise it is at end-of-file."`
	TimeoutS int  `json:"timeout_s,omitempty" min:"0" max:"86400" brief:"Kill it after these seconds." jsonschema:"Seconds after which the process is killed. Default: none, so it can run as long as the sandbox."`
	PTY      bool `json:"pty,omitempty" default:"false" brief:"Give it a terminal, and open stdin." jsonschema:"Give it a terminal, for a program that needs one. Its input is then open, and all its output is stdout, with what you type echoed."`
	TerminalSize
	Login bool   `json:"login,omitempty" default:"false" brief:"Use a login shell." jsonschema:"Use a login shell, which reads /etc/profile and ~/.profile."`
	Tag   string `json:"tag,omitempty" max:"128" brief:"A label." jsonschema:"A label by which to find it in the list. Default: none."`
	Repeatable
}

// ListProcessesRequest lists the processes of a sandbox.
type ListProcessesRequest struct {
	InSandbox
	Running bool `json:"running,omitempty" default:"false" brief:"Only running ones." jsonschema:"Only those that still run."`
	Page
}

// InProcess addresses a process.
type InProcess struct {
	InSandbox
	ProcessID string `json:"process_id" arg:"required" max:"64" brief:"The process." jsonschema:"The process, as rent_start_process or rent_exec returned it."`
}

// Kill chooses how to end a command.
type Kill struct {
	Signal string `json:"signal,omitempty" max:"16" brief:"Send only this, such as INT." jsonschema:"Send only this signal, such as INT, HUP or KILL. Default: TERM, then KILL after 2 seconds."`
}

// Killed reports the end of all a sandbox's processes.
type Killed struct {
	Commands int `json:"commands" jsonschema:"How many commands were running."`
}

// KillProcessRequest ends or signals a process and its children.
type KillProcessRequest struct {
	InProcess
	Kill
}
