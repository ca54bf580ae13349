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
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/store"
)

// Run decodes the arguments, runs the operation if the caller may, and audits it.
func (o *Operation) Run(ctx context.Context, call *Call, given map[string]json.RawMessage) (any, *api.Error) {
	began := time.Now()
	result, refusal := o.run(ctx, call, given)
	if cluster.Forwarded(ctx) {
		return result, refusal // its first node counts it
	}
	took, outcome := time.Since(began), api.OutcomeOK
	call.Metrics.Took(o.Name, took)
	if refusal != nil {
		outcome = string(refusal.Code)
		call.Metrics.Refused(o.Name, refusal.Code)
	}
	slog.LogAttrs(ctx, slog.LevelDebug, "call", slog.String("operation", o.Name), slog.String("project", call.Project),
		slog.String("token_id", call.TokenID), slog.String("outcome", outcome), slog.Float64("seconds", took.Seconds()))
	return result, refusal
}

func (o *Operation) run(ctx context.Context, call *Call, given map[string]json.RawMessage) (any, *api.Error) {
	request := reflect.New(o.request).Elem()
	malformed := o.decode(given, request, call.Caller)
	call.gave = func(name string) bool { return o.IsGiven(given, name) }
	if malformed == nil && o.Permit(call.Caller) == nil {
		malformed = o.resolveName(ctx, call, given, request)
		if malformed == nil {
			malformed = replaceTemplate(ctx, call, given, request)
		}
	}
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
	byPolicy := refusal.Code == api.PermissionDenied || refusal.Code == api.QuotaExceeded
	// A caller who stops waiting has been refused nothing, but a copy that broke off needs its outcome.
	if _, byPeer := errors.AsType[*cluster.Refusal](err); byPeer || o.Audit == "" && ctx.Err() != nil && !byPolicy {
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

// resolveName puts a sandbox's id in the place of its name, so that routing, the handler and the trail see only ids.
func (o *Operation) resolveName(ctx context.Context, call *Call, given map[string]json.RawMessage, request reflect.Value) error {
	const argument = "sandbox_id"
	name := o.argument(request, argument)
	id, err := call.Sandboxes.IDOf(ctx, cmp.Or(call.Project, o.projectOf(request)), name)
	if err == nil && id != name {
		request.FieldByName("SandboxID").SetString(id)
		given[argument] = Quote(id)
	}
	return err
}

// IsGiven reports whether the decoder finds a value for the named argument.
func (o *Operation) IsGiven(given map[string]json.RawMessage, name string) bool {
	scratch := reflect.New(o.request).Elem()
	for _, a := range o.Arguments {
		if a.Name == name {
			present, _ := a.set(scratch.FieldByIndex(a.index), given[name])
			return present
		}
	}
	return false
}

// perform carries out a permitted call on this node, and records the event that its declaration names.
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
	if err := o.checkAuditable(call); err != nil {
		return nil, err
	}
	// A stream moves its bytes before it has an outcome, and a crash must not hide that.
	if o.Audit != "" && o.streams() {
		started := call.Event(o.Audit)
		started.Outcome = api.OutcomeStarted
		if err := call.Audit.Store.Record(started); err != nil {
			return nil, err
		}
	}

	ctx, cutOff := context.WithCancel(ctx)
	defer cutOff()
	defer context.AfterFunc(call.Valid, cutOff)()
	result, err = o.handle(ctx, call, request)
	if err == nil && o.Audit != "" {
		err = o.recordSuccess(ctx, call)
	}
	if revoked := context.Cause(call.Valid); revoked != nil {
		return nil, revoked
	}
	return result, err
}
