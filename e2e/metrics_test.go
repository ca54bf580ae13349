package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// figure returns one series of a page of metrics.
func figure(t *testing.T, page, series string) float64 {
	t.Helper()
	_, rest, found := strings.Cut(page, "\n"+series+" ")
	if !found {
		t.Fatalf("%s is missing from:\n%s", series, page)
	}
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))(t)
}

func TestMetricsFollowTheWork(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--max-jobs", "1", "--metrics-listen", "127.0.0.1:0")
	metrics := func() string { return s.asAdmin(t, "GET", "/metrics", "").body }
	eventually(t, "a spare is ready", func() bool { return figure(t, metrics(), "sublet_pool_spares") > 0 })
	b := s.rent(t, api.CreateSandboxRequest{})
	equal(t, "hits", figure(t, metrics(), `sublet_pool_takes_total{result="hit"}`), 1)
	b.sh(t, "head -c 1000000 /dev/urandom > file")
	for range 3 {
		s.submit(t, api.RunJobRequest{Command: "cat", Stdin: true})
	}
	s.tool(t, "rent_exec", `{"sandbox_id":"lse_0","cmd":"true"}`)
	contains(t, s.http(t, "GET", "/metrics", "", "Authorization", "").body, "admin.token", "--metrics-listen")
	tab{s, "no key"}.ask(t, "GET", "views/projects", "")
	tab{s, "no code"}.ask(t, "POST", "session", "")

	page := metrics()
	equal(t, "metrics with no help", regexp.MustCompile(`(?m)^# HELP sublet_\w+ ?$`).FindAllString(page, -1), nil)
	for series, want := range map[string]float64{
		`sublet_sandboxes{project="default"}`:                                    1,
		`sublet_jobs_running{project="default"}`:                                 1,
		`sublet_jobs_queued{project="default"}`:                                  2,
		`sublet_call_duration_seconds_count{operation="rent_exec"}`:              2,
		`sublet_refusals_total{operation="rent_exec",code="not_found"}`:          1,
		`sublet_refusals_total{operation="authenticate",code="unauthenticated"}`: 3,
	} {
		equal(t, series, figure(t, page, series), want)
	}
	if ownMode() == asRoot {
		const cpu = `sublet_sandbox_cpu_seconds_total{project="default"}`
		eventually(t, "the disk is counted", func() bool { return figure(t, metrics(), `sublet_sandbox_disk_bytes{project="default"}`) >= 1e6 })
		must(s.TerminateSandbox(t.Context(), b.InSandbox))(t)
		equal(t, "processor time outlasts the sandbox", figure(t, page, cpu) > 0 && figure(t, metrics(), cpu) >= figure(t, page, cpu), true)
	}

	open := *s
	open.url = "http://" + regexp.MustCompile(`"serving metrics" listen=(\S+)`).FindStringSubmatch(s.log())[1]
	contains(t, open.http(t, "GET", "/metrics", "", "Authorization", "").body, "# TYPE sublet_call_duration_seconds histogram")
	equal(t, "another route there", open.http(t, "GET", "/v1/whoami", "").StatusCode, 404)
}

func TestRequestIDJoinsReplyLogAndTrail(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--log-format", "json", "--log-level", "debug")
	id := s.http(t, "POST", "/mcp", toolCall("executor_run", `{"project_id":"default","command":"true","env":{"A":"a-private-value"}}`)).Header.Get(api.RequestIDHeader)
	contains(t, id, "req_")
	equal(t, "the event's id", s.events(t, api.EventFilter{Kind: api.KindCommandStart})[0].RequestID, id)
	type line struct {
		Operation, Project, Outcome string
		ID                          string `json:"request_id"`
	}
	var about []line
	for text := range strings.Lines(s.log()) {
		if logged := decode[line](t, text); logged.ID == id {
			about = append(about, logged)
		}
	}
	equal(t, "the log", about, []line{{"executor_run", "default", api.OutcomeOK, id}})
	lacks(t, s.log(), "a-private-value", s.Token)
}
