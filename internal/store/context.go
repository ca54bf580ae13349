package store

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// A Context is the record of a code context, which outlasts its interpreters.
type Context struct {
	Sandbox, ID string
	Language    api.Language
	Cwd         string
	// Process is its newest interpreter.
	Process string
}

var contexts = newTable("contexts", "sandbox_id", "id", "language", "cwd", "process_id")

func (c *Context) fields() []any { return []any{&c.Sandbox, &c.ID, &c.Language, &c.Cwd, &c.Process} }

// putContext makes a process the interpreter of its context.
func putContext(p Process) change {
	c := Context{Sandbox: p.Sandbox, ID: p.ContextID, Language: p.Language, Cwd: p.Cwd, Process: p.ID}
	return change{contexts.insert + `ON CONFLICT (sandbox_id, id)
		DO UPDATE SET language = excluded.language, cwd = excluded.cwd, process_id = excluded.process_id`, c.fields()}
}

func deleteContextOf(p Process) change {
	return change{"DELETE FROM contexts WHERE sandbox_id = $1 AND process_id = $2", []any{p.Sandbox, p.ID}}
}

// Contexts returns a sandbox's code contexts.
func (s *Store) Contexts(ctx context.Context, sandbox string) ([]Context, error) {
	return all[Context](ctx, s, contexts.selectAll+"WHERE sandbox_id = $1", sandbox)
}

// DeleteContext deletes the record of a code context. Those of its processes stay.
func (s *Store) DeleteContext(c Context) error {
	return s.write(nil, change{"DELETE FROM contexts WHERE sandbox_id = $1 AND id = $2", []any{c.Sandbox, c.ID}})
}
