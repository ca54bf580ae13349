package op

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/debug"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/cluster"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/trace"
)

// Authenticate returns who holds a token. The use of one that no longer works is audited.
func (s *Services) Authenticate(ctx context.Context, token string) (project.Caller, *api.Error) {
	caller, err := s.Projects.Authenticate(ctx, token)
	return caller, s.TurnAway(ctx, caller, err)
}

// TurnAway returns the refusal, if any, of a token or a session's key, and counts it.
func (s *Services) TurnAway(ctx context.Context, caller project.Caller, err error) *api.Error {
	refusal := Public(ctx, "authenticate", err)
	if refusal != nil {
		s.Meter.Refused("authenticate", refusal.Code)
	}
	if refusal != nil && caller.TokenID != "" {
		s.Audit.Refused(api.Event{ProjectID: caller.Project, TokenID: caller.TokenID, RequestID: trace.ID(ctx)}, refusal)
	}
	return refusal
}

// Permit refuses a caller who may not use the operation.
func (o *Operation) Permit(caller project.Caller) error {
	switch {
	case caller.Admin() && o.Audience == Projects:
		return api.Errorf(api.PermissionDenied, "the admin token acts in no project; use a project's token, such as default.token in the state folder")
	case !caller.Admin() && o.Audience == Admins:
		return api.Errorf(api.PermissionDenied, "this needs the admin token, which is admin.token in the state folder")
	case caller.Admin() || o.Grants == nil:
		return nil
	}
	_, err := caller.Grants.Find(o.Grants...)
	return err
}

// Run decodes the arguments, runs the operation if the caller may, and audits it.
func (o *Operation) Run(ctx context.Context, call *Call, given map[string]json.RawMessage) (any, *api.Error) {
	began := time.Now()
	result, refusal := o.run(ctx, call, given)
	if cluster.Forwarded(ctx) {
		return result, refusal // its first node counts it
	}
	took, outcome := time.Since(began), api.OutcomeOK
	if call.Meter.Took(o.Name, took); refusal != nil {
		outcome = string(refusal.Code)
		call.Meter.Refused(o.Name, refusal.Code)
	}
	slog.LogAttrs(ctx, slog.LevelDebug, "call", slog.String("operation", o.Name), slog.String("project", call.Project),
		slog.String("token_id", call.TokenID), slog.String("outcome", outcome), slog.Float64("seconds", took.Seconds()))
	return result, refusal
}

func (o *Operation) run(ctx context.Context, call *Call, given map[string]json.RawMessage) (any, *api.Error) {
	request := reflect.New(o.request).Elem()
	malformed := o.decode(given, request, call.Caller)
	audited := o.Effect != Reads || o.Audit != ""
	if audited {
		call.Call = o.describe(ctx, call, given, request, malformed == nil)
	}

	var result any
	err := o.Permit(call.Caller)
	if err == nil {
		err = malformed
	}
	if err == nil {
		result, err = o.dispatch(ctx, call, given, request)
	}
	refusal := Public(ctx, o.Name, err)
	if refusal == nil {
		return result, nil
	}
	// A caller who stops waiting has been refused nothing, but a copy that broke off needs its outcome.
	if _, byPeer := errors.AsType[*cluster.Refusal](err); byPeer || o.Audit == "" && ctx.Err() != nil {
		return nil, refusal
	}
	if cluster.Forwarded(ctx) && errors.Is(err, store.ErrRaced) && !o.streams() {
		return nil, refusal // its first node tries elsewhere
	}
	if !audited {
		call.Call = o.describe(ctx, call, given, request, malformed == nil)
	}
	call.Audit.Refused(call.Call, refusal)
	return nil, refusal
}

// Refuse audits a call that a front has turned down before its arguments could be read.
func (o *Operation) Refuse(ctx context.Context, call *Call, refusal *api.Error) *api.Error {
	call.Meter.Refused(o.Name, refusal.Code)
	call.Audit.Refused(api.Event{ProjectID: call.Project, TokenID: call.TokenID, Operation: o.Name, RequestID: trace.ID(ctx)}, refusal)
	return refusal
}

func (o *Operation) perform(ctx context.Context, call *Call, request reflect.Value) (result any, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("panic: %v\n%s", fault, debug.Stack())
		}
	}()
	if err := call.load.enter(call.Project, o); err != nil {
		return nil, err
	}
	defer call.load.leave(call.Project)
	if call.Admin() && !o.AnyProject && o.projectOf(request) != "" {
		if _, err := call.Projects.Policy(ctx, o.projectOf(request)); err != nil {
			return nil, err
		}
	}
	// It could not be audited.
	if o.Audit != "" && call.Audit.Store.Away() {
		return nil, store.ErrUnreachable
	}
	// A stream moves its bytes before it has an outcome, and a crash must not hide that.
	if o.Audit != "" && o.streams() {
		if err := o.record(call, api.OutcomeStarted); err != nil {
			return nil, err
		}
	}

	ctx, cutOff := context.WithCancel(ctx)
	defer cutOff()
	defer context.AfterFunc(call.Valid, cutOff)()
	result, err = o.handle(ctx, call, request)
	if err == nil && o.Audit != "" {
		if err = o.record(call, api.OutcomeOK); store.IsFull(err) {
			err = api.Errorf(api.Unavailable, "the call was carried out, but the server's disk is full, so the audit trail lacks it; tell the operator")
		} else if errors.Is(err, store.ErrUnreachable) {
			err = api.Errorf(api.Unavailable, "the call was carried out, but the server has just lost its database, so the audit trail lacks it; tell the operator")
		}
	}
	if revoked := context.Cause(call.Valid); revoked != nil {
		return nil, revoked
	}
	return result, err
}

func (o *Operation) record(call *Call, outcome string) error {
	event := call.Event(o.Audit)
	event.Outcome = outcome
	return call.Audit.Store.Record(event)
}

// Internal returns all that a caller learns of an unexpected failure.
func Internal(ctx context.Context) *api.Error {
	return api.Errorf(api.Internal, "the server failed, and its log tells the operator why (%s); try again", cmp.Or(trace.ID(ctx), "search it for errors"))
}

// Public returns what a caller may see of an error. The cause of an unexpected one goes to the log.
func Public(ctx context.Context, doing string, err error) *api.Error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	if ctx.Err() != nil {
		return api.Doubtf("the call was cut off, and what it started runs on; repeat it with the same idempotency_key, or list what runs")
	}
	slog.ErrorContext(ctx, "a call failed", "operation", doing, "error", err)
	if store.IsFull(err) {
		return api.Errorf(api.Unavailable, "the server's disk is full, so it cannot record this; try again once its operator has made room")
	}
	return Internal(ctx)
}
