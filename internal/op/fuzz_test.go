package op

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/internal/control/project"
)

// FuzzArguments holds that no call can crash the decoder, or get a value past its argument's limits.
func FuzzArguments(f *testing.F) {
	for i := range All() {
		f.Add(uint8(i), `{"project_id":"mine","sandbox_id":"s","cmd":"ls","env":"{\"A\":1}","argv":["a"],"wait":"5","network":"True","limit":1e2,"expires_at":"2030-01-01T00:00:00Z"}`)
	}
	f.Add(uint8(0), `{"timeout_s":"9e99","allow_hosts":"","metadata":[],"memory_mb":-0.0}`)
	f.Fuzz(func(t *testing.T, which uint8, object string) {
		o := All()[int(which)%len(All())]
		given, refusal := ParseArguments([]byte(object))
		request := reflect.New(o.request).Elem()
		if refusal == nil {
			refusal = Public(t.Context(), o.Name, o.decode(given, request, project.Caller{Project: "mine", Defaults: project.Defaults{MaxBytes: 1}}))
		}
		if refusal != nil {
			if refusal.Code.Status() == 500 || !utf8.ValidString(refusal.Message) || len(refusal.Message) > 64<<10 {
				t.Fatalf("refused with %.200v", refusal)
			}
			return
		}
		for _, a := range o.Arguments {
			field := reflect.Indirect(request.FieldByIndex(a.index))
			switch {
			case !field.IsValid() || field.IsZero() || a.isTime || a.Kind == Boolean:
			case a.Kind == Integer && (field.Int() < a.Min || field.Int() > a.Max), a.Kind != Integer && int64(field.Len()) > a.Max:
				t.Fatalf("%s is past its limits: %v", a.Name, field)
			case a.Kind == String && !a.isContent && strings.Contains(field.String(), "\x00"):
				t.Fatalf("%s has a NUL", a.Name)
			}
		}
		if _, err := json.Marshal(request.Interface()); err != nil {
			t.Fatalf("the request cannot be stored: %v", err)
		}
	})
}
