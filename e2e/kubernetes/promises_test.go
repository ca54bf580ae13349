//go:build kubernetes

package kubernetes

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const (
	// promisedLoss is what docs/cluster.md states for the default settings.
	promisedLoss = 17 * time.Second
	// pollingSlack is for the test's own look, on a machine that runs the whole cluster.
	pollingSlack = time.Second
	// livenessPatience is longer than the chart's liveness probe goes on failing before a restart.
	livenessPatience = 130 * time.Second
)

// Each step starts from the release that the last one left.
func TestTheChartKeepsTheClustersPromises(t *testing.T) {
	var r release
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"installing", r.install},
		{"any pod answers any call", r.callAcross},
		{"an ingress leads to the API and to ports", r.callThroughIngress},
		{"limits hold in a pod", r.exceedLimits},
		{"gVisor runs in a pod", r.demandGVisor},
		{"scaling up", r.scaleUp},
		{"a machine dies and returns", r.killMachine},
		{"the database is away", r.stopDatabase},
		{"a deleted pod drains", r.deletePod},
		{"scaling down", r.scaleDown},
		{"a new master key", r.changeKey},
	} {
		if !t.Run(step.name, step.run) {
			report, _ := try("sh", "-c", "kubectl get pods -o wide; kubectl events --types Warning | grep -v ClusterDNS; kubectl logs --prefix --tail 30 -l app.kubernetes.io/name=sublet")
			t.Fatal(report)
		}
	}
}

func (r *release) install(t *testing.T) {
	run(t, "kubectl", "apply", "--filename", "testdata/surroundings.yaml")
	run(t, "kubectl", "rollout", "status", "statefulset/database", "--timeout", "3m")
	r.scale(t, 2)
	same(t, "their machines", []string{first.field(t, "{.spec.nodeName}"), second.field(t, "{.spec.nodeName}")}, []string{"machine-1", "machine-2"})
	same(t, "the runtime", first.field(t, "{.spec.runtimeClassName}"), "plain")
	same(t, "the container's first process", first.exec(t, "cat", "/proc/1/comm"), "sublet")
	first.exec(t, "sh", "-c", `test ! -e /var/run/secrets/kubernetes.io && test -z "$SUBLET_SERVICE_HOST"`)

	for line := range strings.Lines(run(t, "kubectl", "logs", string(first))) {
		same(t, line+" is JSON", json.Valid([]byte(line)), true)
	}
	same(t, "the database, by the metrics", first.metric(t, "sublet_database_up"), "1")
	t.Log("sublet doctor:\n" + first.exec(t, "sublet", "doctor"))
}

func (r *release) callAcross(t *testing.T) {
	sandbox, other, service := r.rent(t, first, ""), r.at(t, second), r.service(t)
	same(t, "through the other pod", other.sh(t, sandbox, "echo hello >file; whoami; sudo whoami"), "user\nroot\n")
	same(t, "calls that it passed on", second.metric(t, "sublet_forwarded_calls_total"), "1")
	same(t, "through the Service", service.sh(t, sandbox, "cat file"), "hello\n")

	for name, want := range map[string]int{"sublet.example": 401, "sublet:7700": 401, "sublet.default.svc.cluster.local:7700": 401, "stranger.example": 403} {
		status, _ := get(t, web, service.url+"/v1/sandboxes", name)
		same(t, "with no token, as "+name, status, want)
	}
}

func (r *release) exceedLimits(t *testing.T) {
	life, c := first.life(t), r.at(t, first)
	sandbox := r.rent(t, first, "")
	// This is within the sandbox's own limit, and past the pod's.
	result, err := c.Exec(t.Context(), api.ExecRequest{InSandbox: sandbox, Command: api.Command{Cmd: "head -c 1200M /dev/zero | tail"}})
	succeeded(t, err)
	same(t, "the command", result.Reason, api.ReasonOutOfMemory)
	same(t, "the next", c.sh(t, sandbox, "echo alive"), "alive\n")
	same(t, "the pod", first.life(t), life)

	_, err = c.TerminateSandbox(t.Context(), sandbox)
	succeeded(t, err)
	c.output(t, "", "sleep 600 & echo left behind")
	eventually(t, "the server, as process 1, has reaped all", func() bool {
		return first.exec(t, "sh", "-c", "grep -ls '^State:.Z' /proc/[0-9]*/status || true") == ""
	})
}

func (r *release) demandGVisor(t *testing.T) {
	first.exec(t, "sublet", "project", "limits", "default", "--min-isolation", "gvisor")
	defer first.exec(t, "sublet", "project", "limits", "default", "--min-isolation", "bubblewrap")
	mentions(t, r.at(t, second).output(t, "", "uname -r"), "gvisor")
}

func (r *release) scaleUp(t *testing.T) {
	lives, older := []string{first.life(t), second.life(t)}, r.rent(t, second, "")
	r.scale(t, 3)
	same(t, "the pods that were there", []string{first.life(t), second.life(t)}, lives)
	same(t, "through the new pod", r.at(t, third).sh(t, older, "echo old"), "old\n")
	same(t, "on the new pod", r.at(t, second).sh(t, r.rent(t, third, ""), "echo new"), "new\n")
}

func (r *release) killMachine(t *testing.T) {
	alive, admin := r.at(t, first), r.admin(t)
	_, err := admin.SetLimits(t.Context(), api.SetLimitsRequest{InProject: project, Limits: api.Limits{MaxSandboxes: new(2), MaxJobs: new(1)}})
	succeeded(t, err)
	neighbour, doomed := r.rent(t, third, ""), r.rent(t, second, "kept")
	sum := alive.sh(t, doomed, "head -c 4M /dev/urandom >file; sha256sum file")
	running, err := r.at(t, second).job(t, "", "sleep 600", 0)
	succeeded(t, err)
	waiting, err := alive.job(t, "", "echo ran", 0)
	succeeded(t, err)
	same(t, "the jobs", []api.Status{running.Status, waiting.Status}, []api.Status{api.StatusRunning, api.StatusQueued})
	_, err = alive.CreateSandbox(t.Context(), api.CreateSandboxRequest{})
	failedWith(t, err, api.QuotaExceeded)

	run(t, "machine", "kill", "2")
	took := eventually(t, "its sandbox is lost", func() bool {
		same(t, "another sandbox meanwhile", alive.sh(t, neighbour, "echo on"), "on\n")
		sandbox, _ := alive.GetSandbox(t.Context(), doomed)
		return sandbox.EndReason == api.EndLost
	})
	if t.Logf("The sandbox read as lost %s after its machine died; %s are promised.", took, promisedLoss); took > promisedLoss+pollingSlack {
		t.Error("that is too late")
	}
	same(t, "its job", alive.awaitJob(t, running).Reason, api.ReasonLost)
	same(t, "the job that waited for its slot", alive.awaitJob(t, waiting).Output, "ran\n")
	same(t, "a sandbox in its slot", alive.sh(t, r.rent(t, first, ""), "echo ran"), "ran\n")
	_, err = alive.job(t, "kept", "true", 60)
	failedWith(t, err, api.Unavailable)
	_, err = admin.ClearLimits(t.Context(), project)
	succeeded(t, err)

	eventually(t, "Kubernetes has noticed", func() bool { return !second.isReady(t) })
	r.awaitServing(t, first, third)
	for range 10 {
		r.service(t).sh(t, neighbour, "true")
	}

	run(t, "machine", "start", "2")
	r.awaitUp(t, second)
	same(t, "the workspace, with its machine back", alive.output(t, "kept", "sha256sum file"), sum)
	_, err = r.at(t, second).Exec(t.Context(), api.ExecRequest{InSandbox: doomed, Command: api.Command{Cmd: "true"}})
	failedWith(t, err, api.SandboxEnded)
}

// awaitServing returns when the Service leads to these pods and no other, on the machine that the tests go through.
func (r *release) awaitServing(t *testing.T, pods ...pod) {
	t.Helper()
	eventually(t, fmt.Sprint("the Service leads to ", pods), func() bool {
		rules := run(t, "sh", "-c", `nsenter --net --target "$(cat /run/machine-1.pid)" nft list table ip kube-proxy | grep 'vmap.*default/sublet/' || true`)
		for _, p := range pods {
			if !strings.Contains(rules, "_"+p.address(t)+"/") {
				return false
			}
		}
		return strings.Count(rules, "goto endpoint-") == len(pods)
	})
}

func (r *release) stopDatabase(t *testing.T) {
	lives := func() []string { return []string{first.life(t), second.life(t), third.life(t)} }
	before, c, sandbox := lives(), r.at(t, first), r.rent(t, second, "")
	c.sh(t, sandbox, "sleep 1000 & echo $! >pid")
	job, err := c.job(t, "", "sleep 20; echo ended meanwhile", 0)
	succeeded(t, err)

	run(t, "kubectl", "scale", "statefulset/database", "--replicas", "0")
	eventually(t, "no pod is ready", func() bool { return !first.isReady(t) && !second.isReady(t) && !third.isReady(t) })
	for until := time.Now().Add(livenessPatience); time.Now().Before(until); time.Sleep(10 * time.Second) {
		_, err = c.job(t, "", "true", 0)
		failedWith(t, err, api.Unavailable)
	}
	mentions(t, evict(second), "disruption budget")

	run(t, "kubectl", "scale", "statefulset/database", "--replicas", "1")
	for _, p := range []pod{first, second, third} {
		r.awaitUp(t, p)
	}
	same(t, "the pods", lives(), before)
	same(t, "a process from before", c.sh(t, sandbox, "cat /proc/$(cat pid)/comm"), "sleep\n")
	same(t, "the job", c.awaitJob(t, job).Output, "ended meanwhile\n")
}

// evict asks whether a pod could be evicted, as "kubectl drain" would have it, and returns the refusal.
func evict(p pod) string {
	_, err := try("sh", "-c", `echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "'$0'"}}' |
		kubectl create --raw "/api/v1/namespaces/default/pods/$0/eviction?dryRun=All" --filename -`, string(p))
	return fmt.Sprint(err)
}

func (r *release) deletePod(t *testing.T) {
	life, leaving, staying := second.life(t), r.at(t, second), r.at(t, first)
	sandbox := r.rent(t, second, "drained")
	job, err := leaving.job(t, "drained", "until [ -e go ]; do sleep 0.1; done; echo finished | tee result", 0)
	succeeded(t, err)

	run(t, "kubectl", "delete", "pod", string(second), "--wait=false")
	eventually(t, "it drains", func() bool { return r.node(t, second).State == api.NodeDraining })
	r.awaitServing(t, first, third)
	mentions(t, evict(third), "disruption budget")
	same(t, "new work that reaches it", leaving.output(t, "", "echo elsewhere"), "elsewhere\n")
	// Without the chart's grace period, Kubernetes would kill it after 30 seconds.
	time.Sleep(35 * time.Second)
	r.service(t).sh(t, sandbox, "touch go")
	same(t, "its job", staying.awaitJob(t, job).Output, "finished\n")
	same(t, "the pod, while it has a sandbox", second.life(t), life)

	_, err = staying.TerminateSandbox(t.Context(), sandbox)
	succeeded(t, err)
	eventually(t, "it is replaced", func() bool { return second.life(t) != life })
	r.awaitUp(t, second)
	same(t, "its workspace", staying.output(t, "drained", "cat result"), "finished\n")
}

func (r *release) scaleDown(t *testing.T) {
	r.at(t, third).output(t, "given-up", "touch file")
	r.scale(t, 2)
	eventually(t, "the last pod is gone", func() bool { return third.field(t, "{.metadata.uid}") == "" })
	same(t, "its node", r.node(t, third).State, api.NodeDown)
	same(t, "its volume", field(t, "pvc/state-"+string(third), "{.status.phase}"), "Bound")
	_, err := r.at(t, first).job(t, "given-up", "true", 60)
	failedWith(t, err, api.Unavailable)

	first.exec(t, "sublet", "node", "rm", string(third), "--yes")
	same(t, "the workspace's name, now free", r.at(t, first).output(t, "given-up", "ls; echo empty"), "empty\n")
}

func (r *release) changeKey(t *testing.T) {
	run(t, "sh", "-c", `printf a-dummy-value | kubectl exec --stdin "$0" -- sublet secret set service/key`, string(first))
	life, sandbox := first.life(t), r.rent(t, first, "")
	keys := fmt.Sprintf(`{"data": {"SUBLET_OLD_MASTER_KEY": %q}, "stringData": {"SUBLET_MASTER_KEY": %q}}`,
		field(t, "secret/keys", "{.data.SUBLET_MASTER_KEY}"), base64.StdEncoding.EncodeToString([]byte(strings.Repeat("n", 32))))
	run(t, "kubectl", "patch", "secret/keys", "--patch", keys)
	run(t, "kubectl", "delete", "pod", string(second))
	eventually(t, "the other pod has restarted", func() bool { return first.life(t) != life })
	r.awaitUp(t, first)
	r.awaitUp(t, second)

	ended, err := r.at(t, second).GetSandbox(t.Context(), sandbox)
	succeeded(t, err)
	same(t, "the sandbox of a container that restarted", ended.EndReason, api.EndLost)
	same(t, "a secret's length", first.exec(t, "sublet", "run", "--env", "S=vault://service/key", "--", "sh", "-c", "echo ${#S}"), "13")
}
