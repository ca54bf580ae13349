package lease

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/store"
)

const maxContexts = 64 // in a sandbox

var (
	languages        = []api.Language{api.Python, api.JavaScript, api.TypeScript, api.Bash}
	contextIDPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.-]*$`) })

	errNoContext = api.Errorf(api.NotFound, "the sandbox has no context with that context_id")
)

// A contextTable has a lease's code contexts. Its lock is held while an interpreter starts or is ended,
// so a context never has two. It is taken before the lease's.
type contextTable struct {
	mu   sync.Mutex
	byID map[string]store.Context // nil until it has been read from the store
	// outdated says that the store has contexts which came with an image, and which byID lacks.
	outdated atomic.Bool
	// told has, by a context's id, what callers know of its newest interpreter.
	told sync.Map
}

// news is what a caller has been told of an interpreter.
type news struct {
	process string
	printed int64 // between cells
	died    bool
}

func (t *contextTable) toldOf(id, interpreter string) news {
	stored, _ := t.told.Load(id)
	if told, _ := stored.(news); told.process == interpreter {
		return told
	}
	return news{process: interpreter}
}

// strayOutput returns a note on what a context has printed between cells, unless an earlier one has said so.
func (l *lease) strayOutput(id, interpreter string) string {
	told, p := l.contexts.toldOf(id, interpreter), l.processes.get(interpreter)
	if p == nil || told.died {
		return ""
	}
	cursor := told.printed
	if told.printed = p.Size(); told.printed == cursor {
		return ""
	}
	l.contexts.told.Store(id, told)
	return fmt.Sprintf("The context has printed %d bytes between cells; rent_get_process_output has them, "+
		"with process_id %s and cursor %d.", told.printed-cursor, interpreter, cursor)
}

// withContexts calls f with the lease's contexts, under their lock.
func (l *lease) withContexts(ctx context.Context, f func(map[string]store.Context) error) error {
	t := &l.contexts
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outdated.Swap(false) {
		t.byID = nil
	}
	if t.byID == nil {
		stored, err := l.service.Store.Contexts(ctx, l.id)
		if err != nil {
			return err
		}
		t.byID = map[string]store.Context{}
		for _, c := range stored {
			t.byID[c.ID] = c
		}
	}
	return f(t.byID)
}

// interpreterOf returns nil for a context whose interpreter has ended.
func (l *lease) interpreterOf(c store.Context) *process.Process {
	if p := l.processes.get(c.Process); p != nil && p.Ending().Reason == "" {
		return p
	}
	return nil
}

func (l *lease) showContext(c store.Context) api.Context {
	shown := api.Context{ContextID: c.ID, Language: c.Language, Cwd: c.Cwd}
	if l.interpreterOf(c) != nil {
		shown.ProcessID = c.Process
	}
	return shown
}

// findContext returns the context that a call means, which is new if it has no Process.
func findContext(known map[string]store.Context, wanted store.Context) (store.Context, error) {
	wanted.ID = cmp.Or(wanted.ID, string(wanted.Language), string(api.Python))
	found, exists := known[wanted.ID]
	if !exists {
		found = wanted
		if slices.Contains(languages, api.Language(wanted.ID)) {
			found.Language = api.Language(wanted.ID)
		}
		found.Language = cmp.Or(found.Language, api.Python)
	}
	switch {
	case !contextIDPattern().MatchString(found.ID):
		return found, api.Errorf(api.InvalidArgument,
			`context_id may have only letters, digits and "_", and after the first also "-" and "."`)
	case wanted.Language != "" && wanted.Language != found.Language:
		return found, api.Errorf(api.Conflict, "the context %s runs %s; for %s, use another context_id or none",
			found.ID, found.Language, wanted.Language)
	}
	return found, nil
}

// openContext returns a context that has an interpreter. If the last one has died untold, the note says so.
func (s *Service) openContext(
	ctx context.Context, caller project.Caller, h *handle, wanted store.Context,
) (opened store.Context, note string, err error) {
	err = h.lease.withContexts(ctx, func(known map[string]store.Context) error {
		if opened, err = findContext(known, wanted); err != nil || h.lease.interpreterOf(opened) != nil {
			return err
		}
		if opened.Process != "" && !h.lease.contexts.toldOf(opened.ID, opened.Process).died {
			note = fmt.Sprintf("The context had died, since %s. It has started afresh, without its variables.",
				s.causeOfDeath(ctx, *h, opened.Process))
		}
		opened, err = s.startInterpreter(ctx, caller, h, known, opened)
		if opened.Process != "" && api.CodeOf(err) == api.InvalidArgument {
			return api.Errorf(api.Conflict, "the context has died, and cannot start again in its folder %.256q; "+
				"create that, or use another context_id", opened.Cwd)
		}
		return err
	})
	return opened, note, err
}

// startInterpreter gives a context a new interpreter. The caller holds the contexts' lock.
func (s *Service) startInterpreter(
	ctx context.Context, caller project.Caller, h *handle, known map[string]store.Context, c store.Context,
) (store.Context, error) {
	if c.Process == "" {
		if err := h.lease.makeRoomForContext(known); err != nil {
			return c, err
		}
	}
	// Node.js reads these only as it starts, and a later cell may have a network and a placeholder.
	if in := h.lease.sandbox(); !in.Stopped() {
		if err := in.Link.TrustAuthority(ctx); err != nil {
			return c, h.lease.explain(in, err)
		}
	}
	start := guestapi.Start{Interpreter: c.Language, Cwd: c.Cwd, Script: fmt.Sprintf("%s context %s", c.Language, c.ID)}
	caller.Call.Command = start.Script
	caller.Call.Arguments = nil
	record, _, err := s.startCommand(ctx, caller, h, command{in: c, Start: start}, store.Key{})
	if err == nil {
		c.Sandbox, c.Process = record.Sandbox, record.ID
		known[c.ID] = c
	}
	return c, err
}

// makeRoomForContext forgets a context that has died, if the sandbox has all that it may.
func (l *lease) makeRoomForContext(known map[string]store.Context) error {
	if len(known) < maxContexts {
		return nil
	}
	for _, c := range known {
		if l.interpreterOf(c) == nil {
			return l.forgetContext(known, c)
		}
	}
	return api.Errorf(api.QuotaExceeded, "the sandbox has the %d contexts that it may have; use one of those, "+
		"or end the interpreter of one with rent_kill_process", maxContexts)
}

func (l *lease) forgetContext(known map[string]store.Context, c store.Context) error {
	err := l.service.Store.DeleteContext(c)
	if err == nil {
		delete(known, c.ID)
		l.contexts.told.Delete(c.ID)
	}
	return err
}

// causeOfDeath completes "The context died, since", for the process of an interpreter that has ended.
func (s *Service) causeOfDeath(ctx context.Context, h handle, id string) string {
	var outcome api.Outcome
	if _, p, err := s.findProcess(ctx, h, id); err == nil {
		p.Wait(ctx, guestapi.KillGrace) // its cell can end first
		outcome = process.Outcome(p.Ending())
	}
	switch {
	case outcome.Reason == api.ReasonOutOfMemory:
		return "the sandbox ran out of memory_mb"
	case outcome.Reason == api.ReasonKilled && outcome.LimitReached != "":
		return "the sandbox reached its limit " + string(outcome.LimitReached)
	case outcome.ExitCode != nil:
		return fmt.Sprintf("its interpreter (%s) exited with code %d", id, *outcome.ExitCode)
	case outcome.Reason == api.ReasonSignaled:
		return "its interpreter got the signal " + outcome.Signal
	case outcome.Reason == api.ReasonKilled:
		return "its interpreter was killed"
	case outcome.Reason == api.ReasonLost:
		return "the sandbox lost its processes, as in a long sleep, a rollback or a reboot"
	case outcome.Reason == api.ReasonSandboxEnded:
		return "the sandbox ended"
	}
	return "its interpreter ended"
}

// CreateContext starts a context, or returns the one that has its id.
func (s *Service) CreateContext(
	ctx context.Context, caller project.Caller, r api.CreateContextRequest,
) (shown api.Context, err error) {
	wanted := store.Context{ID: cmp.Or(r.ContextID, store.NewID("ctx_")), Language: r.Language, Cwd: r.Cwd}
	err = s.useContexts(ctx, caller.Project, r.SandboxID, func(h *handle, known map[string]store.Context) error {
		if wanted.Cwd == "" {
			_, wanted.Cwd = s.defaultsOf(h.record)
		}
		c, err := findContext(known, wanted)
		if err == nil && c.Process == "" {
			c, err = s.startInterpreter(ctx, caller, h, known, c)
		}
		shown = h.lease.showContext(c)
		return err
	})
	return shown, err
}

// ListContexts returns a live sandbox's contexts, by their ids.
func (s *Service) ListContexts(ctx context.Context, project, id string) (api.List[api.Context], error) {
	var list api.List[store.Context]
	h, err := s.acquire(ctx, project, id)
	if err != nil {
		return api.List[api.Context]{}, err
	}
	defer h.release()
	if err = h.checkNotEnded(); err == nil {
		err = h.lease.withContexts(ctx, func(known map[string]store.Context) error {
			byID := func(a, b store.Context) int { return strings.Compare(a.ID, b.ID) }
			list.Data = slices.SortedFunc(maps.Values(known), byID)
			return nil
		})
	}
	return store.Show(list, h.lease.showContext), err
}

// RestartContext ends a context's interpreter, with all that its cells have started, and starts another.
func (s *Service) RestartContext(
	ctx context.Context, caller project.Caller, at api.InContext,
) (shown api.Context, err error) {
	err = s.useContexts(ctx, caller.Project, at.SandboxID, func(h *handle, known map[string]store.Context) error {
		c, err := s.endInterpreter(ctx, h, known, at.ContextID)
		if err == nil {
			c, err = s.startInterpreter(ctx, caller, h, known, c)
		}
		shown = h.lease.showContext(c)
		return err
	})
	return shown, err
}

// DeleteContext ends a context's interpreter, with all that its cells have started, and forgets the context.
func (s *Service) DeleteContext(ctx context.Context, project string, at api.InContext) (shown api.Context, err error) {
	err = s.useContexts(ctx, project, at.SandboxID, func(h *handle, known map[string]store.Context) error {
		c, err := s.endInterpreter(ctx, h, known, at.ContextID)
		if err == nil {
			err = h.lease.forgetContext(known, c)
		}
		shown = h.lease.showContext(c)
		return err
	})
	return shown, err
}

func (s *Service) endInterpreter(
	ctx context.Context, h *handle, known map[string]store.Context, id string,
) (store.Context, error) {
	c, exists := known[id]
	if !exists {
		return c, errNoContext
	}
	if p := h.lease.interpreterOf(c); p != nil {
		return c, p.Kill(ctx, 0)
	}
	return c, nil
}

func (s *Service) useContexts(
	ctx context.Context, project, id string, f func(*handle, map[string]store.Context) error,
) error {
	h, err := s.acquireRunning(ctx, project, id)
	if err != nil {
		return err
	}
	defer h.release()
	return h.lease.withContexts(ctx, func(known map[string]store.Context) error { return f(&h, known) })
}
