package lease

import (
	"bytes"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

const ctrlC = 0x03

// execNote returns a result's note, with what to do next.
func execNote(result api.ExecResult, sandbox store.Sandbox) string {
	var next string
	switch {
	case result.Reason == api.ReasonTimeout:
		next = "The command was killed at timeout_s; what it wrote to files stays. " +
			"Run it again with a larger timeout_s, with on_timeout: background, or by rent_start_process."
	case result.Reason == api.ReasonSandboxEnded && sandbox.EndReason == api.EndTerminated:
		next = "The sandbox was terminated while the command ran; create a new one. " + fateOfWork(sandbox) + "."
	case result.Reason == api.ReasonSandboxEnded:
		next = "The sandbox's lease ran out while the command ran. Create a new one with a larger timeout_s, " +
			"or call rent_extend_sandbox before long work. " + fateOfWork(sandbox) + "."
	case result.Paused:
		next = "The sandbox is paused, and the command with it. " +
			"Call rent_resume_sandbox, then rent_get_process_output with this process_id and cursor."
	case result.Note != "":
	case result.Running:
		next = "The command is still running. " +
			"Read on with rent_get_process_output from this cursor, or end it with rent_kill_process."
	case !sandbox.Network && network.WantedNetwork(result.Outcome, result.Stdout+result.Stderr):
		next = network.OfflineHint
	}
	return strings.TrimSpace(next + " " + result.Note)
}

// fateOfWork says what is left of an ended sandbox's files.
func fateOfWork(sandbox store.Sandbox) string {
	if sandbox.Workspace == "" {
		return "Its /work is gone; to keep that next time, create the sandbox with a workspace"
	}
	return `Its /work was kept in the workspace "` + sandbox.Workspace + `"`
}

// silenceNote says why a process may not have answered a write, if the wait for that found nothing.
func silenceNote(in api.Input, out api.Output, hasTerminal bool) string {
	found := len(out.Chunks) > 0
	if out.Matched != nil {
		found = *out.Matched
	}
	if found || in.WaitMS == 0 || in.Close || !out.Running {
		return ""
	}
	data, _ := text.Decode("data", in.Data, in.Encoding) // as it was for the write
	switch {
	case !hasTerminal && bytes.IndexByte(data, ctrlC) >= 0:
		return "The process has no terminal, so Ctrl-C is only a byte to it. " +
			"To interrupt it, call rent_kill_process with signal INT."
	case len(data) == 0 || data[len(data)-1] == '\n':
		return ""
	case hasTerminal && data[len(data)-1] < ' ': // Enter, or another key that acts at once
		return ""
	}
	return "The data had no final newline, so the process may be waiting for the rest of the line. Send one."
}
