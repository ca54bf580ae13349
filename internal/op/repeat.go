package op

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/job"
)

const keyArgument = "idempotency_key"

// replyArguments shape only the reply to a call, so a repeat may change them.
var replyArguments = []string{"wait", "wait_s", "max_bytes", "result_offset"}

// repeatable adds to ctx what tells a repeat of the call from another call with its key, if it has one.
func (o *Operation) repeatable(ctx context.Context, call *Call, given map[string]json.RawMessage, request reflect.Value) context.Context {
	if o.argument(request, keyArgument) == "" {
		return ctx
	}
	arguments := o.argumentsToRepeat(call, given, request)
	return admission.WithRequest(ctx, admission.Request{Operation: o.Name, Arguments: arguments})
}

func (o *Operation) argumentsToRepeat(
	call *Call, given map[string]json.RawMessage, request reflect.Value,
) map[string]admission.Argument {
	if r, isJob := reflect.TypeAssert[api.RunJobRequest](request); isJob {
		r.Workspace = job.WorkspaceOf(call.Caller, r) // the one default that decoding leaves open
		if !r.PTY {
			r.TerminalSize = api.TerminalSize{} // not in effect, and keys from before jobs had terminals lack it
		}
		request = reflect.ValueOf(r)
	}
	arguments := map[string]admission.Argument{}
	for _, a := range o.Arguments {
		if a.Name == keyArgument || slices.Contains(replyArguments, a.Name) {
			continue
		}
		field, sent := request.FieldByIndex(a.index), given[a.Name]
		value, _ := json.Marshal(field.Interface()) // it came from JSON
		omitted := sent == nil || string(sent) == "null" || string(sent) == `""`
		arguments[a.Name] = admission.Argument{Value: value, Given: !omitted, Zero: field.IsZero()}
	}
	return arguments
}
