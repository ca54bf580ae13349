package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/outlog"
)

// A Process is the record of a command in a leased sandbox.
type Process struct {
	Sandbox   string
	ID        string
	Cmd       string
	StartedAt time.Time
	Ending    outlog.Ending
}

var processes = newTable("processes", "sandbox_id", "id", "cmd", "started_at", "reason", "exit_code", "signal", "ended_at")

func (p *Process) fields() []any {
	return append([]any{&p.Sandbox, &p.ID, &p.Cmd, instant{&p.StartedAt}}, endingFields(&p.Ending)...)
}

func (p *Process) key() string { return p.ID }

func endingFields(e *outlog.Ending) []any {
	return []any{&e.Reason, &e.ExitCode, &e.Signal, instant{&e.At}}
}

// CreateProcess stores a process that is about to start.
func (s *Store) CreateProcess(p Process, key Key) error {
	return s.create(change{processes.insert, p.fields()}, p.ID, key)
}

// DeleteProcess undoes CreateProcess for a command that the sandbox refused.
func (s *Store) DeleteProcess(p Process, key Key) error {
	return s.write(change{"DELETE FROM processes WHERE sandbox_id = $1 AND id = $2", []any{p.Sandbox, p.ID}}, key.delete())
}

// EndProcess stores how a process ended.
func (s *Store) EndProcess(p Process) error {
	return s.write(change{
		"UPDATE processes SET reason = $3, exit_code = $4, signal = $5, ended_at = $6 WHERE sandbox_id = $1 AND id = $2",
		append([]any{p.Sandbox, p.ID}, endingFields(&p.Ending)...),
	})
}

// Process returns one of a sandbox's processes.
func (s *Store) Process(ctx context.Context, sandbox, id string) (Process, error) {
	return one[Process](ctx, s, processes.selectAll+"WHERE sandbox_id = $1 AND id = $2", sandbox, id)
}

// Processes lists a sandbox's processes.
func (s *Store) Processes(ctx context.Context, sandbox string, p api.Page) (api.List[Process], error) {
	return page[Process](ctx, s, p, nil, processes.selectAll+"WHERE sandbox_id = $1", sandbox)
}

// LiveProcesses returns this node's processes that have no end on record.
func (s *Store) LiveProcesses(ctx context.Context) ([]Process, error) {
	return all[Process](ctx, s, processes.selectAll+
		"WHERE ended_at IS NULL AND (SELECT node FROM sandboxes WHERE sandboxes.id = sandbox_id) = $1", node)
}
