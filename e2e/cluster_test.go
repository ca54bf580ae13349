package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestAnyNodeAnswersAnyCall(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	home, door := f.add(t, "home"), f.add(t, "door", noRoom...)
	request := api.CreateSandboxRequest{Env: door.secret(t, "service/key", "a-dummy-value"), Workspace: "kept", Repeatable: api.Repeatable{IdempotencyKey: "first"}}
	b := door.rent(t, request)
	equal(t, "the sandboxes of home", figure(t, home.asAdmin(t, "GET", "/metrics", "").body, `sublet_sandboxes{project="default"}`), 1)
	equal(t, "a repeat", door.rent(t, request).SandboxID, b.SandboxID)

	equal(t, "over REST", b.sh(t, "echo $S | tee file"), "[masked:service/key]\n")
	equal(t, "over MCP", call[api.ExecResult](t, door.server, "rent_exec", `{"sandbox_id":"`+b.SandboxID+`","cmd":"wc -c < file"}`).Stdout, "14\n")
	job := door.job(t, api.RunJobRequest{Command: "ls", Workspace: "kept"})
	equal(t, "a job in the workspace, read again", door.poll(t, job, 0).Output, "file\n")
	equal(t, "a job from a snapshot", door.job(t, api.RunJobRequest{Command: "echo ran", SnapshotID: b.snapshot(t)}).Output, "ran\n")
	refused(t, errorOf(b.read(t, "absent")), api.NotFound)
	refused(t, errorOf(door.newProject(t, allGrants...).GetSandbox(t.Context(), b.InSandbox)), api.NotFound)

	content := strings.Repeat("bytes\x00", 500_000)
	equal(t, "an upload", b.http(t, "PUT", b.rawPath("big"), content).StatusCode, 200)
	equal(t, "a download", b.http(t, "GET", b.rawPath("big"), "").body == content, true)
	contains(t, b.http(t, "GET", "/v1/projects/default/workspaces/kept/archive?path=file", "").body, "a-dummy-value")
	contains(t, b.http(t, "GET", b.start(t, "echo streamed").path()+"/stream", "").body, "streamed", "event: end")

	shell := b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: "read word; echo got $word"}, PTY: true})
	socket, _, err := websocket.Dial(t.Context(), b.url+shell.path()+"/terminal", &websocket.DialOptions{HTTPHeader: map[string][]string{"Authorization": {"Bearer " + b.Token}}}) //nolint:bodyclose // the socket is the body
	check(t, err)
	defer func() { _ = socket.CloseNow() }()
	check(t, socket.Write(t.Context(), websocket.MessageBinary, []byte("typed\r")))
	shell.await(t, "got typed")

	b.serveMirror(t, "127.0.0.1")
	_, link := b.link(t, 8000)
	seen := b.http(t, "POST", "/node/v1/end?"+link.RawQuery, "", "Host", link.Host, "Authorization", "", "Sublet-Visitor", "").body
	contains(t, seen, "POST /node/v1/end", "X-Forwarded-For: 127.0.0.1", "X-Forwarded-Proto: http\n")
	lacks(t, seen, "Sublet-")
	equal(t, "a message from outside", b.http(t, "POST", "/node/v1/end", "{}").StatusCode, 404)

	equal(t, "refusals on record", len(door.events(t, api.EventFilter{Kind: api.KindRefusal})), 1)
	contains(t, finish(t, door.cli("audit", "--with-output", "--job", job.JobID)).stdout, "file")
	contains(t, finish(t, door.cli("node", "ls")).stdout, "home", "door", "up")
	lacks(t, home.log()+door.log(), "a-dummy-password", "level=ERROR")
}

// inParallel calls f count times at once, and counts the calls that succeed. The others must have met a quota.
func inParallel(t *testing.T, count int, f func(i int) error) int {
	t.Helper()
	var won atomic.Int64
	var racing sync.WaitGroup
	for i := range count {
		racing.Go(func() {
			if err := f(i); err == nil {
				won.Add(1)
			} else if api.CodeOf(err) != api.QuotaExceeded {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	return int(won.Load())
}

func TestQuotasAndPoliciesSpanTheNodes(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	one, two := f.add(t, "one"), f.add(t, "two")
	newTenant := func(t *testing.T) [2]*server {
		s := one.newProject(t, allGrants...)
		must(two.as(s).Identity(t.Context()))(t) // so that it has them in memory
		return [2]*server{s, two.as(s)}
	}

	t.Run("grants", func(t *testing.T) {
		s := newTenant(t)
		s[0].grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(10)})
		equal(t, "jobs", inParallel(t, 40, func(i int) error {
			return errorOf(s[i%2].tryJob(t, api.RunJobRequest{Command: "true", Ephemeral: true}))
		}), 10)
	})

	t.Run("sandboxes", func(t *testing.T) {
		s := newTenant(t)
		s[1].limit(t, api.Limits{MaxSandboxes: new(5)})
		labels := map[string]string{"of": "the race"}
		equal(t, "sandboxes", inParallel(t, 20, func(i int) error {
			return errorOf(s[i%2].CreateSandbox(t.Context(), api.CreateSandboxRequest{Metadata: labels}))
		}), 5)
		equal(t, "in the overview", must(s[0].Overview(t.Context(), s[0].project))(t).Limits.Sandboxes, 5)
		equal(t, "ended by label", len(must(s[1].TerminateSandboxes(t.Context(), api.TerminateSandboxesRequest{Metadata: labels}))(t).Data), 5)
	})

	t.Run("the queue", func(t *testing.T) {
		s := newTenant(t)
		s[0].limit(t, api.Limits{MaxJobs: new(1)})
		var jobs []api.Job
		for i := range 6 {
			jobs = append(jobs, s[i%2].submit(t, api.RunJobRequest{Command: "cat", Stdin: i == 0, Ephemeral: true}))
		}
		equal(t, "the second", jobs[1].Status, api.StatusQueued)
		must(s[1].CancelJob(t.Context(), s[1].inJob(jobs[0])))(t)
		for i := 1; i < len(jobs); i++ {
			before, job := s[0].poll(t, jobs[i-1], 60), s[0].poll(t, jobs[i], 60)
			equal(t, fmt.Sprint("job ", i, " ran after the one before"), job.Status == api.StatusDone && job.StartedAt.After(*before.EndedAt), true)
		}
	})

	t.Run("a key and a new workspace", func(t *testing.T) {
		s := newTenant(t)
		inParallel(t, 16, func(i int) error {
			return errorOf(s[i%2].tryJob(t, api.RunJobRequest{Command: "echo >> runs", Workspace: "new", Repeatable: api.Repeatable{IdempotencyKey: fmt.Sprint(i / 4)}}))
		})
		equal(t, "runs", s[0].job(t, api.RunJobRequest{Command: "wc -l < runs", Workspace: "new"}).Output, "4\n")
	})

	t.Run("revocation and deletion", func(t *testing.T) {
		s := newTenant(t)
		holder, id := s[0].newToken(t, api.CreateTokenRequest{})
		b := two.as(holder).rent(t, api.CreateSandboxRequest{Workspace: "w"})
		b.sh(t, "touch old")
		equal(t, "ended", must(one.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: id, Terminate: true}))(t).Sandboxes, 1)
		refused(t, errorOf(b.Identity(t.Context())), api.Unauthenticated)
		must(one.admin(t).DeleteProject(t.Context(), api.DeleteProjectRequest{InProject: s[0].project}))(t)
		refused(t, errorOf(s[1].Identity(t.Context())), api.Unauthenticated)
		_, err := os.Stat(two.state.Path("workspaces/" + s[0].project.ProjectID))
		equal(t, "its files are gone", os.IsNotExist(err), true)
	})
}

func TestWorkGoesWhereThereIsRoomAndWhatItNeeds(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	door, small, large := f.add(t, "door", noRoom...), f.add(t, "small", "--node-capacity", "1"), f.add(t, "large")
	eventually(t, "both have offered room", func() bool {
		nodes := must(door.admin(t).ListNodes(t.Context()))(t).Data
		return nodes[1].Room && nodes[2].Room
	})
	small.job(t, api.RunJobRequest{Command: "true", Workspace: "on-small"})
	equal(t, "a burst", inParallel(t, 6, func(int) error { return errorOf(door.CreateSandbox(t.Context(), api.CreateSandboxRequest{})) }), 6)
	equal(t, "the small node has one at most", figure(t, large.asAdmin(t, "GET", "/metrics", "").body, `sublet_sandboxes{project="default"}`) >= 5, true)

	testenv.Need(t, must(large.Overview(t.Context(), large.project))(t).Features.RootUser, "root or subordinate ids")
	// The name has a closed port, in case it is pulled after all.
	const image = "127.0.0.1:1/tool:1"
	archive := t.TempDir() + "/saved.tar"
	check(t, tarball.WriteToFile(archive, must(name.NewTag(image))(t), imageOf(t, nil, busybox(t))))
	equal(t, "the import", finish(t, large.cli("image", "import", archive)).status, 0)
	refused(t, errorOf(door.tryJob(t, api.RunJobRequest{Command: "true", Image: image, Workspace: "on-small"})), api.Conflict, "small", "large")
}
