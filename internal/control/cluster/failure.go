package cluster

import (
	"errors"
	"log/slog"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// A watcher knows, by this node's own clock, since when each node's count of beats has stood still.
// It starts afresh after any gap in what it has seen, so an outage of the database gets no node declared down.
type watcher struct {
	looked time.Time
	seen   map[string]sighting
}

type sighting struct {
	beats int64
	since time.Time
}

// silent returns the nodes that have not beaten for too long, and are not yet down.
func (w *watcher) silent(nodes []store.Node, now time.Time, limit time.Duration) (silent []store.Node) {
	before := w.seen
	if now.Sub(w.looked) > limit/3 {
		before = nil
	}
	w.looked = now
	w.seen = map[string]sighting{}
	for _, n := range nodes {
		last, known := before[n.Name]
		if !known || last.beats != n.Beats {
			last = sighting{n.Beats, now}
		}
		w.seen[n.Name] = last
		if n.State != api.NodeDown && now.Sub(last.since) >= limit {
			silent = append(silent, n)
		}
	}
	return silent
}

// declareAllDown declares nodes down in the background, one at a time, since each declaration blocks all writes.
func (m *Member) declareAllDown(silent []store.Node) {
	if len(silent) > 0 && m.declaring.CompareAndSwap(false, true) {
		go func() {
			defer m.declaring.Store(false)
			for _, n := range silent {
				m.declareDown(n)
			}
		}()
	}
}

// declareDown does nothing if the node has beaten meanwhile, or another has been quicker.
func (m *Member) declareDown(n store.Node) {
	var losses store.Losses
	err := m.Store.DeclareDown(n, m.KeepPaused, func(lost store.Losses) []api.Event {
		losses = lost
		return append(eventsOf(lost), nodeEvent("declare_down", n.Name))
	})
	if err == nil {
		slog.Info("a node is down",
			"node", n.Name, "sandboxes_lost", len(losses.Sandboxes), "jobs_lost", len(losses.Jobs))
	} else if !errors.Is(err, store.ErrNotFound) {
		slog.Error("cannot declare a node down", "node", n.Name, "error", err)
	}
}

// eventsOf leaves commands out, which would have to be masked. The events of their starts have them.
func eventsOf(lost store.Losses) (events []api.Event) {
	add := func(kind api.Kind, e api.Event) {
		e.Kind = kind
		e.Outcome = string(api.ReasonLost)
		e.Message = "Its node went down."
		events = append(events, e)
	}
	for _, p := range lost.Processes {
		add(api.KindCommandEnd, api.Event{
			ProjectID: lost.Projects[p.Sandbox], TokenID: p.CreatedBy, SandboxID: p.Sandbox, ProcessID: p.ID,
		})
	}
	for _, b := range lost.Sandboxes {
		add(api.KindSandboxEnd, api.Event{ProjectID: b.Project, TokenID: b.CreatedBy, SandboxID: b.ID})
	}
	for _, j := range lost.Jobs {
		add(api.KindCommandEnd, api.Event{ProjectID: j.Project, TokenID: j.CreatedBy, JobID: j.ID})
	}
	return events
}
