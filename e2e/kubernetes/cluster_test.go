//go:build kubernetes

// Package kubernetes tests the Helm chart on a real cluster. Run it with "make test-cluster".
package kubernetes

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// These tests install, delete and kill, so they must never meet a cluster of someone's.
func TestMain(m *testing.M) {
	first, _ := os.ReadFile("/proc/1/cmdline")
	if !bytes.Contains(first, []byte("scripts/control-plane")) {
		fmt.Fprintln(os.Stderr, `These tests run only within "make test-cluster".`)
		os.Exit(1)
	}
	m.Run()
}

// try runs a program, and returns its stdout or else what it complained of.
func try(argv ...string) (string, error) {
	var complaint bytes.Buffer
	command := exec.Command(argv[0], argv[1:]...)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, &complaint)
	}
	return strings.TrimSpace(string(output)), err
}

func run(t *testing.T, argv ...string) string {
	t.Helper()
	output, err := try(argv...)
	if err != nil {
		t.Fatal(err, output)
	}
	return output
}

// field returns what a JSONPath finds in an object, which is nothing if that does not exist.
func field(t *testing.T, object, path string) string {
	t.Helper()
	return run(t, "kubectl", "get", object, "--ignore-not-found", "--output", "jsonpath="+path)
}

// A pod is one of the chart's, by name.
type pod string

// By their volumes, the second is on machine 2 and the others on machine 1, with the database.
const (
	first  pod = "sublet-0"
	second pod = "sublet-1"
	third  pod = "sublet-2"
)

func (p pod) field(t *testing.T, path string) string { return field(t, "pod/"+string(p), path) }

func (p pod) exec(t *testing.T, argv ...string) string {
	t.Helper()
	return run(t, append([]string{"kubectl", "exec", string(p), "--"}, argv...)...)
}

func (p pod) isReady(t *testing.T) bool {
	return p.field(t, `{.status.conditions[?(@.type=="Ready")].status}`) == "True"
}

// life changes when the pod is replaced, or its container restarts.
func (p pod) life(t *testing.T) string {
	return p.field(t, "{.metadata.uid} restarts={.status.containerStatuses[0].restartCount}")
}

func (p pod) address(t *testing.T) string { return p.field(t, "{.status.podIP}") }

// metric returns a value, which a counter lacks until it has counted.
func (p pod) metric(t *testing.T, name string) string {
	t.Helper()
	_, page := get(t, web, "http://"+p.address(t)+":7701/metrics", "")
	_, rest, _ := strings.Cut(page, "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// A release is the installed chart, with the first pod's tokens.
type release struct {
	token, adminToken string
}

// A connection to one pod or another must not outlast the call that a test has aimed there.
var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 90 * time.Second}

// get requests a URL, under another name unless host is empty.
func get(t *testing.T, by *http.Client, url, host string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	succeeded(t, err)
	request.Host = host
	response, err := by.Do(request)
	succeeded(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	succeeded(t, err)
	return response.StatusCode, string(content)
}

// A caller makes calls at one address, with no retries.
type caller struct {
	*client.Client
	url string
}

func callerAt(address, token string) caller {
	url := "http://" + address + ":7700"
	return caller{&client.Client{Locate: func() (string, error) { return url, nil }, Token: token, HTTPClient: web}, url}
}

func (r *release) at(t *testing.T, p pod) caller { return callerAt(p.address(t), r.token) }

func (r *release) service(t *testing.T) caller {
	return callerAt(field(t, "service/sublet", "{.spec.clusterIP}"), r.token)
}

func (r *release) admin(t *testing.T) caller { return callerAt(first.address(t), r.adminToken) }

// scale installs or upgrades the chart, and returns when so many nodes are up and their pods ready.
func (r *release) scale(t *testing.T, replicas int) {
	t.Helper()
	run(t, "helm", "upgrade", "--install", "sublet", "./chart", "--values", "testdata/values.yaml", "--set", fmt.Sprint("replicas=", replicas), "--wait", "--timeout", "4m")
	r.token, r.adminToken = first.exec(t, "cat", "/var/lib/sublet/default.token"), first.exec(t, "cat", "/var/lib/sublet/admin.token")
	for _, p := range []pod{first, second, third}[:replicas] {
		r.awaitUp(t, p)
	}
}

func (r *release) node(t *testing.T, p pod) api.Node {
	nodes, _ := r.admin(t).ListNodes(t.Context())
	if i := slices.IndexFunc(nodes.Data, func(n api.Node) bool { return n.Name == string(p) }); i >= 0 {
		return nodes.Data[i]
	}
	return api.Node{}
}

func (r *release) awaitUp(t *testing.T, p pod) {
	t.Helper()
	eventually(t, string(p)+" is up and ready", func() bool {
		node := r.node(t, p)
		return node.State == api.NodeUp && node.URL == r.at(t, p).url && p.isReady(t)
	})
}

var project = api.InProject{ProjectID: "default"}

// rent creates a sandbox on that very pod, which ends with the test.
func (r *release) rent(t *testing.T, on pod, workspace string) api.InSandbox {
	t.Helper()
	forwarded := on.metric(t, "sublet_forwarded_calls_total")
	created, err := r.at(t, on).CreateSandbox(t.Context(), api.CreateSandboxRequest{Workspace: workspace, TimeoutS: 1200})
	succeeded(t, err)
	t.Cleanup(func() { first.exec(t, "sublet", "sandbox", "rm", created.SandboxID) })
	same(t, "calls that "+string(on)+" has passed on", on.metric(t, "sublet_forwarded_calls_total"), forwarded)
	return api.InSandbox{SandboxID: created.SandboxID}
}

func (c caller) sh(t *testing.T, sandbox api.InSandbox, script string) string {
	t.Helper()
	result, err := c.Exec(t.Context(), api.ExecRequest{InSandbox: sandbox, Command: api.Command{Cmd: script}})
	succeeded(t, err)
	if result.ExitCode == nil || *result.ExitCode != 0 {
		t.Fatalf("%s: %s: %s", script, result.Reason, result.Stderr)
	}
	return result.Stdout
}

// job runs a script in a workspace, or with none in scratch space.
func (c caller) job(t *testing.T, workspace, script string, wait int) (api.Job, error) {
	return c.RunJob(t.Context(), api.RunJobRequest{InProject: project, Command: script, Workspace: workspace, Ephemeral: workspace == "", JobView: api.JobView{Wait: wait}})
}

func (c caller) output(t *testing.T, workspace, script string) string {
	t.Helper()
	job, err := c.job(t, workspace, script, 60)
	succeeded(t, err)
	return job.Output
}

func (c caller) awaitJob(t *testing.T, job api.Job) api.Job {
	t.Helper()
	job, err := c.GetJob(t.Context(), api.GetJobRequest{InJob: api.InJob{InProject: project, JobID: job.JobID}, JobView: api.JobView{Wait: 60}})
	succeeded(t, err)
	return job
}

func succeeded(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failedWith(t *testing.T, err error, code api.Code) {
	t.Helper()
	if api.CodeOf(err) != code {
		t.Errorf("got %v, want %s", err, code)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !cmp.Equal(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func mentions(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is missing from:\n%s", part, text)
	}
}

// eventually returns how long it took until something held.
func eventually(t *testing.T, what string, holds func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for !holds() {
		if time.Since(began) > 4*time.Minute {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(200 * time.Millisecond)
	}
	return time.Since(began).Round(100 * time.Millisecond)
}
