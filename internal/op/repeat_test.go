package op

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sublet-sh/sublet/api"
)

// A stored key has a digest of these, so one more would turn a repeat of an earlier version's call into a conflict.
func TestNewArgumentsOfAJobAreNotInEffectByDefault(t *testing.T) {
	o := All()[slices.IndexFunc(All(), func(o *Operation) bool { return o.Name == "executor_run" })]
	given, _ := ParseArguments([]byte(`{"project_id": "p", "command": "true", "mounts": [], "idempotency_key": "k"}`))
	call := &Call{}
	call.Project = "p"
	request := reflect.ValueOf(&api.RunJobRequest{}).Elem()
	if err := o.decode(given, request, call.Caller); err != nil {
		t.Fatal(err)
	}
	arguments := o.argumentsToRepeat(call, given, request)
	inEffect := slices.DeleteFunc(slices.Sorted(maps.Keys(arguments)), func(name string) bool {
		return arguments[name].Zero
	})
	if diff := cmp.Diff([]string{"command", "image", "project_id", "timeout", "workspace"}, inEffect); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
