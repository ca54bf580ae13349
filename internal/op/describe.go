package op

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/redact"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/trace"
)

// untold are the arguments that only shape a reply or say how content is sent, the
// project, which the event has anyway, and a secret's value, even its length.
var untold = []string{"max_bytes", "wait", "wait_ms", "wait_for", "strip_ansi", "cursor", "result_offset", "input_offset", "encoding", "project_id", "value"}

// describe returns a call as the audit trail tells it. Of one that is not well
// formed it keeps only the ids, since a value may be in the wrong argument.
func (o *Operation) describe(ctx context.Context, call *Call, given map[string]json.RawMessage, request reflect.Value, wellFormed bool) api.Event {
	caller := call.Caller
	plain := map[string]string{} // what is ours and not the caller's text, and so is not masked
	e := api.Event{ProjectID: caller.Project, TokenID: caller.TokenID, Operation: o.Name, RequestID: trace.ID(ctx), Arguments: map[string]string{}}
	if caller.Admin() && wellFormed {
		e.ProjectID = o.projectOf(request)
	}
	ids := map[string]*string{"sandbox_id": &e.SandboxID, "process_id": &e.ProcessID, "job_id": &e.JobID}
	for _, a := range o.Arguments {
		field := request.FieldByIndex(a.index)
		switch {
		case field.IsZero() && (a.Kind != Boolean || !a.Required) || slices.Contains(untold, a.Name):
		case a.isContent && a.Kind == Array:
			plain[a.Name] = fmt.Sprintf("(%d entries)", field.Len())
		case a.isContent:
			plain[a.Name] = fmt.Sprintf("(%d bytes)", field.Len())
		case ids[a.Name] != nil:
			if store.IsID(field.String()) {
				*ids[a.Name] = field.String()
			}
		case !wellFormed:
		case a.Name == "cmd" || a.Name == "command" || a.Name == "argv" || a.Name == "code":
			e.Command = textOf(a, field)
		case given[a.Name] == nil && a.Name != "workspace":
		case a.Kind == Integer || a.Kind == Boolean || a.Enum != nil:
			plain[a.Name] = textOf(a, field)
		default:
			e.Arguments[a.Name] = textOf(a, field)
		}
	}
	// A secret's own routes have only its name, and an import would rebuild the masks for each.
	if o.Path != secretPath {
		e = call.Audit.Scrub(e)
	}
	maps.Copy(e.Arguments, plain)
	return e
}

func textOf(a Argument, field reflect.Value) string {
	switch value := reflect.Indirect(field).Interface().(type) {
	case []string:
		if a.Name != "argv" {
			return strings.Join(value, " ")
		}
		return shellescape.QuoteCommand(value)
	case map[string]string:
		names := slices.Sorted(maps.Keys(value))
		if a.Name != "env" { // whose values may be secrets of the caller's own
			for i, name := range names {
				names[i] += "=" + redact.Named(name, value[name])
			}
		}
		return strings.Join(names, " ")
	case []api.Mount:
		mounts := make([]string, len(value))
		for i, mount := range value {
			mounts[i] = mount.Workspace + ":" + mount.Path
			if mount.ReadOnly {
				mounts[i] += ":ro"
			}
		}
		return shellescape.QuoteCommand(mounts)
	case time.Time:
		return value.Format(time.RFC3339)
	default:
		return fmt.Sprint(value)
	}
}
