package lease

import (
	"bytes"
	"fmt"
	"slices"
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
	case result.Reason == api.ReasonLost && isLive(sandbox):
		return "The sandbox lives on, with all its files; run the command again if it is still wanted."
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
	return joinNotes(next, result.Note)
}

// maxNoteBytes keeps a note short, since it goes into a model's context.
const maxNoteBytes = 2000

func joinNotes(first, second string) string {
	return text.Start(strings.TrimSpace(first+" "+second), maxNoteBytes)
}

// lossNote names what ends with a sandbox's guest: its commands, and the programs that earlier ones have left running,
// if the guest could still tell those. It is empty if nothing does.
func lossNote(sandbox store.Sandbox, commands []store.Process, leftovers []string, knowsLeftovers bool) string {
	const mostNamed = 10
	// A code context tells of its own loss, with its next cell, and an entrypoint starts again by itself.
	commands = slices.DeleteFunc(commands, func(p store.Process) bool {
		return p.ContextID != "" || sandbox.Entrypoint && (p.Tag == entrypointTag || p.Tag == healthCheckTag)
	})
	slices.SortFunc(commands, func(a, b store.Process) int { return strings.Compare(a.ID, b.ID) })
	var lost []string
	for _, p := range commands[:min(len(commands), mostNamed)] {
		lost = append(lost, fmt.Sprintf("%s (%q)", p.ID, text.Start(p.Cmd, 80)))
	}
	if more := len(commands) - mostNamed; more > 0 {
		lost = append(lost, fmt.Sprintf("%d more that rent_list_processes shows as lost", more))
	}
	for _, name := range leftovers {
		lost = append(lost, fmt.Sprintf("%.32q in the background", name))
	}
	if !knowsLeftovers {
		lost = append(lost, "any that commands had left in the background")
	}
	if lost == nil {
		return ""
	}
	return "These processes of the sandbox did not survive: " + strings.Join(lost, ", ") +
		". Start again those that you need."
}

// noteLoss is for a process that is found lost before its guest is, as when the machine shuts down.
func (l *lease) noteLoss(lost store.Process) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if record := l.Record(); isLive(record) && !strings.Contains(record.Untold, lost.ID) {
		record.Untold = joinNotes(lossNote(record, []store.Process{lost}, nil, true), record.Untold)
		_ = l.save(record) // its own record says so too
	}
}

// takeUntold returns what the caller has yet to be told of lost processes, and counts that as told.
func (h *handle) takeUntold() string {
	l := h.lease
	if l == nil || l.Record().Untold == "" {
		return ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.takeUntold()
}

// takeUntold needs mu.
func (l *lease) takeUntold() string {
	record := l.Record()
	note := record.Untold
	if note == "" || !isLive(record) {
		return ""
	}
	record.Untold = ""
	_ = l.save(record) // or else it is told again
	return note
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
