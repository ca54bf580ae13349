package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// fakeServer becomes the CLI's server. It knows the token, and refuses what the test has not added.
func fakeServer(t *testing.T) *http.ServeMux {
	routes := http.NewServeMux()
	routes.Handle("/", answer(http.StatusNotFound, `{"error":{"code":"not_found"}}`))
	routes.Handle("GET /v1/whoami", answer(http.StatusOK, `{"project_id":"p"}`))
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	t.Setenv("SUBLET_URL", server.URL)
	t.Setenv("SUBLET_TOKEN", "token")
	t.Setenv("SUBLET_PROJECT", "")
	return routes
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func wantStatus(t *testing.T, line string, want int) {
	t.Helper()
	root := newRoot()
	root.SetArgs(strings.Fields(line))
	err := root.ExecuteContext(t.Context())
	if ended, ok := errors.AsType[*exit](err); !ok || ended.status != want {
		t.Errorf("sublet %s: got %v, want status %d", line, err, want)
	}
}

func TestOurOwnFailureDoesNotPassForTheCommands(t *testing.T) {
	fakeServer(t)
	for _, token := range []string{"token", ""} { // with which the call is refused, and none is made
		t.Setenv("SUBLET_TOKEN", token)
		for _, line := range []string{"run -n true", "run --detach true", "recipe run r", "job wait j", "ssh host true", "sandbox exec box -n true"} {
			wantStatus(t, line, statusOurs)
		}
	}
}

func TestAFailedJobDoesNotWaitOutAnOutage(t *testing.T) {
	routes := fakeServer(t)
	routes.Handle("POST /v1/projects/p/jobs", answer(http.StatusOK, `{"job_id":"j"}`))
	routes.Handle("GET /v1/projects/p/jobs/j", answer(http.StatusBadGateway, ""))
	began := time.Now()
	if wantStatus(t, "run -n true", statusOurs); time.Since(began) > retries.Outage/2 {
		t.Errorf("it took %s to leave", time.Since(began))
	}
}

func TestARecipeWaitsForItsImage(t *testing.T) {
	routes := fakeServer(t)
	routes.Handle("GET /v1/projects/p/executor", answer(http.StatusOK, `{"recipes":[{"name":"r"}]}`))
	routes.Handle("GET /v1/projects/p/jobs/j/stream", answer(http.StatusOK, "event: end\ndata: {\"exit_code\":0}\n\n"))
	var pulled atomic.Bool
	routes.HandleFunc("POST /v1/projects/p/jobs", func(w http.ResponseWriter, r *http.Request) {
		if pulled.Swap(true) {
			answer(http.StatusOK, `{"job_id":"j"}`)(w, r)
		} else {
			answer(http.StatusServiceUnavailable, `{"error":{"code":"unavailable","message":"`+stillPulling+`"}}`)(w, r)
		}
	})
	wantStatus(t, "recipe run r", 0)
}
