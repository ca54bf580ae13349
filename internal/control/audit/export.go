package audit

import (
	"cmp"
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	batch = 256
	// heartbeat keeps proxies from closing the stream of a quiet trail.
	heartbeat = 15 * time.Second
)

type export struct {
	*Trail
	api.ExportEventsRequest
	query store.EventQuery
	send  func(*api.Event) error
	// running holds the commands whose output goes with their start, since they have no end yet.
	running map[string]bool
}

// Export calls send with each event in order of time. While it follows a quiet trail, it sends nil now and then.
func (t *Trail) Export(ctx context.Context, r api.ExportEventsRequest, send func(*api.Event) error) error {
	if r.After != "" && !store.IsID(r.After) {
		return api.Errorf(api.InvalidArgument, "after is not the event_id of an event")
	}
	query := store.EventQuery{Project: r.ProjectID, EventFilter: r.EventFilter}
	x := &export{Trail: t, ExportEventsRequest: r, query: query, send: send}
	if err := x.prepare(ctx); err != nil {
		return err
	}
	for quiet := time.NewTimer(0); ; {
		next := t.Store.NextEvent()
		if err := x.catchUp(ctx); err != nil || !r.Follow {
			return err
		}
		select {
		case <-next:
		case <-quiet.C:
			quiet.Reset(heartbeat)
			if send(nil) != nil {
				return ctx.Err()
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (x *export) prepare(ctx context.Context) error {
	if err := checkIDs(x.EventFilter); err != nil {
		return err
	}
	if err := x.checkProject(ctx, x.ProjectID); err != nil {
		return err
	}
	x.Store.Flush()
	if x.Last > 0 {
		before, err := x.Store.EventID(ctx, x.query, x.Last)
		x.After = max(x.After, before)
		if err != nil {
			return err
		}
	}
	var err error
	if x.WithOutput && !x.Follow {
		x.running, err = x.Store.LiveCommands(ctx)
	}
	return err
}

// catchUp sends the events up to the newest. It moves past those that do not match too, so none is read twice.
func (x *export) catchUp(ctx context.Context) error {
	newest, err := x.Store.Settled(ctx)
	for err == nil && x.After < newest {
		var events []api.Event
		if events, err = x.Store.EventsBetween(ctx, x.query, x.After, newest, batch); err != nil {
			return err
		}
		for i := range events {
			if err := x.tell(ctx, &events[i]); err != nil {
				return err
			}
		}
		x.After = newest
		if len(events) == batch {
			x.After = events[batch-1].EventID
		}
	}
	return err
}

func (x *export) tell(ctx context.Context, e *api.Event) (err error) {
	command := cmp.Or(e.ProcessID, e.JobID)
	if x.WithOutput && (e.Kind == api.KindCommandEnd || e.Kind == api.KindCommandStart && x.running[command]) {
		excerpt := Excerpt{command, e.OutputBytes, x.MaxBytes}
		if e.Output, err = x.transcript(ctx, cmp.Or(e.SandboxID, e.JobID), excerpt); err != nil {
			e.Output = "[... the log cannot be read ...]\n" // no reason to withhold the rest of the trail
		}
		// A guest cannot mask a value that came by another way than a reference, such as an upload.
		secrets, err := x.Vault.Masks(context.Background(), e.ProjectID)
		if err != nil {
			return err
		}
		if masked := secrets.Remask(e.Output); masked != e.Output {
			e.Output = masked
			e.Message = "The output holds the value of a secret that came by another way than a reference, " +
				"such as an upload or a command's text. It is masked here, but the caller got it in clear."
		}
	}
	return x.send(e)
}

// An Excerpt is as much of a command's output as an event shows.
type Excerpt struct {
	Command  string `json:"command"`
	Printed  int64  `json:"printed"`
	MaxBytes int    `json:"max_bytes"`
}

// Transcript returns an excerpt of a log of this node's.
func (t *Trail) Transcript(e Excerpt) (string, error) {
	if !store.IsID(e.Command) {
		return "", store.ErrNotFound
	}
	return t.Logs.Transcript(e.Command, e.Printed, e.MaxBytes)
}

func (t *Trail) transcript(ctx context.Context, subject string, e Excerpt) (string, error) {
	owner, err := t.Cluster.Owner(ctx, "", subject)
	if err != nil {
		return "", err
	} else if owner != nil {
		return cluster.Ask[string](ctx, owner, cluster.Transcript, e)
	}
	return t.Transcript(e)
}
