package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// A Process is the record of a command in a leased sandbox.
type Process struct {
	Sandbox    string
	ID         string
	Cmd        string
	PTY, Login bool
	Tag, Cwd   string
	CreatedBy  string
	StartedAt  time.Time
	// ContextID and Language are set for the interpreter of a code context and for its cells.
	ContextID string
	Language  api.Language
	// Interpreter is the process that a cell runs in.
	Interpreter string
	Ending
}

// IsCell reports whether the process is a cell of a code context.
func (p *Process) IsCell() bool { return p.Interpreter != "" }

// IsInterpreter reports whether the process is that of a code context itself.
func (p *Process) IsInterpreter() bool { return p.ContextID != "" && !p.IsCell() }

// An Ending is how a command ended, and what it had printed and been refused by then.
type Ending struct {
	outlog.Ending
	Printed int64
	Blocked []string
}

func (e *Ending) fields() []any {
	return []any{&e.Reason, &e.ExitCode, &e.Signal, instant{&e.At}, &e.Printed, asJSON(&e.Blocked), &e.Limit}
}

var processes = newTable("processes",
	"sandbox_id", "id", "cmd", "pty", "login", "tag", "cwd", "created_by", "started_at",
	"context_id", "language", "interpreter",
	"reason", "exit_code", "signal", "ended_at", "printed", "blocked", "limit_reached")

func (p *Process) fields() []any {
	return append([]any{
		&p.Sandbox, &p.ID, &p.Cmd, &p.PTY, &p.Login, &p.Tag, &p.Cwd, &p.CreatedBy, instant{&p.StartedAt},
		&p.ContextID, &p.Language, &p.Interpreter,
	}, p.Ending.fields()...)
}

func (p *Process) key() string { return p.ID }

func deleteProcess(sandbox, id string) change {
	return change{"DELETE FROM processes WHERE sandbox_id = $1 AND id = $2", []any{sandbox, id}}
}

// CreateProcess stores a process that is about to start.
func (s *Store) CreateProcess(p Process, receipt Receipt) error {
	inserts := insertProcesses(p)
	return s.create(inserts[0], deleteProcess(p.Sandbox, p.ID), p.ID, receipt, inserts[1:]...)
}

// insertProcesses also stores the context of each interpreter.
func insertProcesses(all ...Process) (changes []change) {
	for _, p := range all {
		changes = append(changes, change{processes.insert, p.fields()})
		if p.IsInterpreter() {
			changes = append(changes, putContext(p))
		}
	}
	return changes
}

// DeleteProcess undoes CreateProcess for a command that the sandbox refused. Its events stay.
func (s *Store) DeleteProcess(p Process, receipt Receipt, events ...api.Event) error {
	return s.write(events, append(receipt.undo(), deleteProcess(p.Sandbox, p.ID), deleteContextOf(p))...)
}

// ProcessEnd returns the write that stores how a process ended.
func ProcessEnd(p Process, events ...api.Event) Write {
	return update(change{
		`UPDATE processes SET reason = $3, exit_code = $4, signal = $5, ended_at = $6,
			printed = $7, blocked = $8, limit_reached = $9 WHERE sandbox_id = $1 AND id = $2 AND ended_at IS NULL`,
		append([]any{p.Sandbox, p.ID}, p.Ending.fields()...),
	}, true, events)
}

// ProcessForgotten returns the write that deletes the record of a process which has ended.
func ProcessForgotten(p Process, events ...api.Event) Write {
	return update(deleteProcess(p.Sandbox, p.ID), true, events)
}

// Process returns one of a sandbox's processes.
func (s *Store) Process(ctx context.Context, sandbox, id string) (Process, error) {
	return one[Process](ctx, s, processes.selectAll+"WHERE sandbox_id = $1 AND id = $2", sandbox, id)
}

// Processes lists a sandbox's processes.
func (s *Store) Processes(ctx context.Context, r api.ListProcessesRequest) (api.List[Process], error) {
	query := processes.selectAll + "WHERE sandbox_id = $1"
	if r.Running {
		query += " AND ended_at IS NULL"
	}
	return page[Process](ctx, s, r.Page, nil, query, r.SandboxID)
}

// ProcessesBy returns the processes that a token started in a sandbox.
func (s *Store) ProcessesBy(ctx context.Context, sandbox, token string) ([]Process, error) {
	return all[Process](ctx, s, processes.selectAll+"WHERE sandbox_id = $1 AND created_by = $2", sandbox, token)
}

// LiveProcesses returns this node's processes that have no end on record.
func (s *Store) LiveProcesses(ctx context.Context) ([]Process, error) {
	return all[Process](ctx, s, processes.selectAll+"WHERE "+liveProcessOn, s.node)
}

const liveProcessOn = "ended_at IS NULL AND (SELECT node FROM sandboxes WHERE sandboxes.id = sandbox_id) = $1"
