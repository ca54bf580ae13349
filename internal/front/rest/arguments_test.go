package rest

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sublet-sh/sublet/internal/op"
)

// A client of server-sent events sends the header whenever it reconnects.
func TestLastEventIDIsACursorOnlyWhereThereIsOne(t *testing.T) {
	want := map[string]string{"stream_process": `"4"`, "stream_job": `"4"`, "watch_folder": ""}
	for _, o := range op.All() {
		if o.Produces != op.Events {
			continue
		}
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Last-Event-ID", "4")
		arguments, refusal := gather(o, nil, r)
		if got := string(arguments["cursor"]); refusal != nil || got != want[o.Name] {
			t.Errorf("%s: got the cursor %q and the refusal %v, want %q", o.Name, got, refusal, want[o.Name])
		}
	}
}
