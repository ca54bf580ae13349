// Package audit records the audit trail, and lists, exports and expires its events.
//
// An event that goes with a change of a record is written by the store, in the
// same transaction. Whatever a caller wrote passes through [Trail.Scrub] first.
package audit

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/redact"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

// What an event keeps of a command, and of any other text.
const (
	maxCommandBytes = 64 << 10
	maxTextBytes    = 4 << 10
)

// A Trail is all projects' events. It is safe for concurrent use.
type Trail struct {
	Store   *store.Store
	Vault   *vault.Vault
	Logs    process.Logs
	Cluster *cluster.Member
}

// Scrub masks the project's secrets in an event's texts, redacts other credentials, and bounds the texts.
func (t *Trail) Scrub(e api.Event) api.Event {
	secrets, err := t.Vault.Masks(context.Background(), e.ProjectID)
	if err != nil {
		slog.Error("cannot mask an audit event, so its texts are left out", "error", err)
		e.Command, e.Message, e.Host = "", "", ""
		clear(e.Arguments)
	}
	// A cut comes last, since half a credential is not recognised.
	scrub := func(written string, limit int) string { return text.Start(redact.Text(secrets.Remask(written)), limit) }
	e.Command, e.Message = scrub(e.Command, maxCommandBytes), scrub(e.Message, maxTextBytes)
	e.Host = secrets.Remask(e.Host)
	for name, value := range e.Arguments {
		e.Arguments[name] = scrub(value, maxTextBytes)
	}
	return e
}

// Refused records a refusal. The call has been scrubbed.
func (t *Trail) Refused(call api.Event, refusal *api.Error) {
	call.Kind = api.KindRefusal
	call.Outcome = string(refusal.Code)
	call.Message = t.Scrub(api.Event{ProjectID: call.ProjectID, Message: refusal.Message}).Message
	if err := t.Store.Record(call); err != nil && !t.Store.Away() {
		slog.Error("cannot record a refusal", "error", err)
	}
}

// Ended completes the event of a command's end.
func (t *Trail) Ended(e api.Event, ending store.Ending) api.Event {
	outcome := process.Outcome(ending.Ending)
	e.Kind = api.KindCommandEnd
	e.Outcome, e.ExitCode, e.Signal = string(outcome.Reason), outcome.ExitCode, outcome.Signal
	e.OutputBytes = ending.Printed
	e.LimitReached = outcome.LimitReached
	return t.Scrub(e)
}

// List returns a project's events, newest first.
func (t *Trail) List(ctx context.Context, r api.ListEventsRequest) (api.List[api.Event], error) {
	if err := checkIDs(r.EventFilter); err != nil {
		return api.List[api.Event]{}, err
	}
	if err := t.checkProject(ctx, r.ProjectID); err != nil {
		return api.List[api.Event]{}, err
	}
	t.Store.Flush()
	return t.Store.Events(ctx, store.EventQuery{Project: r.ProjectID, EventFilter: r.EventFilter}, r.Page)
}

// checkProject refuses a project that neither exists nor has left a trail,
// so that a typo does not read as a clean record.
func (t *Trail) checkProject(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	if _, err := t.Store.Project(ctx, id); !errors.Is(err, store.ErrNotFound) {
		return nil
	}
	query := store.EventQuery{Project: id, EventFilter: api.EventFilter{Kind: api.KindAdminProject}}
	deletion, err := t.Store.EventID(ctx, query, 0)
	if err == nil && deletion == "" {
		return project.ErrNoProject
	}
	return err
}

func checkIDs(f api.EventFilter) error {
	ids := []struct{ argument, value, prefix string }{
		{"token_id", f.TokenID, store.TokenPrefix},
		{"sandbox_id", f.SandboxID, store.SandboxPrefix},
		{"job_id", f.JobID, store.JobPrefix},
	}
	for _, id := range ids {
		if id.value != "" && (!store.IsID(id.value) || !strings.HasPrefix(id.value, id.prefix)) {
			return api.Errorf(api.InvalidArgument, "%s is not a whole id that starts with %s", id.argument, id.prefix)
		}
	}
	return nil
}
