package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/api"
)

const (
	newestProtocol = "2026-07-28"
	// untilReleased runs until a test makes the file "go".
	untilReleased = "until [ -e go ]; do sleep 0.05; done; echo released"
	cancelFirst   = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
)

var olderProtocols = []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"}

func (b box) arguments(more string) string {
	return `{"sandbox_id":"` + b.SandboxID + `",` + more + `}`
}

func (b box) heldExec(more string) string {
	return b.arguments(`"cmd":"` + untilReleased + `","timeout_s":600` + more)
}

func (b box) allRunning(t *testing.T) []api.Process {
	return must(b.ListProcesses(t.Context(), api.ListProcessesRequest{InSandbox: b.InSandbox, Running: true}))(t).Data
}

// running waits for a sandbox's one command that runs.
func (b box) running(t *testing.T) proc {
	t.Helper()
	var found []api.Process
	eventually(t, "the command runs", func() bool {
		found = b.allRunning(t)
		return len(found) == 1
	})
	return b.process(found[0].ProcessID)
}

// survives releases a command, and checks that nothing has killed it.
func (b box) survives(t *testing.T, p proc) {
	t.Helper()
	b.sh(t, "touch go")
	equal(t, "its end", p.wait(t).Outcome, exited(0))
	b.sh(t, "rm go")
}

// openCall makes a call with the id 1, and returns once its headers have come. Closing the body hangs up.
func (s *server) openCall(t *testing.T, protocol, session, tool, arguments string) *http.Response {
	t.Helper()
	meta := `"progressToken":"p"`
	if protocol == newestProtocol {
		meta += `,"io.modelcontextprotocol/protocolVersion":"` + protocol + `",` +
			`"io.modelcontextprotocol/clientCapabilities":{}`
	}
	body := strings.NewReader(toolCall(tool, arguments+`,"_meta":{`+meta+`}`))
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/mcp", body))(t)
	request.Header = http.Header{
		"Authorization": {"Bearer " + s.Token}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {protocol}, "Mcp-Session-Id": {session},
		"Mcp-Method": {"tools/call"}, "Mcp-Name": {tool},
	}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

// hold is openCall for a call that does not end by itself. Its work may not have started yet.
func (s *server) hold(t *testing.T, protocol, session, tool, arguments string) io.ReadCloser {
	t.Helper()
	response := s.openCall(t, protocol, session, tool, arguments) //nolint:bodyclose // at the test's end
	equal(t, "the reply's type", response.Header.Get("Content-Type"), "text/event-stream")
	return response.Body
}

func (s *server) newSession(t *testing.T, protocol string) string {
	t.Helper()
	id := s.http(t, "POST", "/mcp", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+
		protocol+`","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`).Header.Get("Mcp-Session-Id")
	equal(t, "there is a session", id != "", true)
	return id
}

func (s *server) cancelCall(t *testing.T, session string) {
	t.Helper()
	equal(t, "the notification's status",
		s.http(t, "POST", "/mcp", cancelFirst, "Mcp-Session-Id", session).StatusCode, 202)
}

func rest(t *testing.T, stream io.Reader) string { return string(must(io.ReadAll(stream))(t)) }

func TestASlowCallSendsHeadersAndProgressWhileItRuns(t *testing.T) {
	t.Parallel()
	b := sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{})
	for _, protocol := range append([]string{newestProtocol}, olderProtocols...) {
		stream := bufio.NewReader(b.hold(t, protocol, "", "rent_exec", b.heldExec("")))
		must(stream.ReadString('\n'))(t)
		contains(t, must(stream.ReadString('\n'))(t), "notifications/progress", `"progressToken":"p"`)
		b.sh(t, "touch go")
		contains(t, rest(t, stream), `data: {"jsonrpc":"2.0","id":1,"result"`, `"stdout":"released\n"`)
		b.sh(t, "rm go")
	}
	slow := call[api.ExecResult](t, b.server, "rent_exec", b.arguments(`"cmd":"sleep 1; echo late"`))
	equal(t, "for a script, which gets plain JSON", slow.Stdout, "late\n")
	batch := "[" + toolCall("rent_exec", b.arguments(`"cmd":"sleep 1; echo late"`)) + "]"
	answers := b.http(t, "POST", "/mcp", batch, "Accept", "application/json, text/event-stream").body
	equal(t, "the answers to a batch", len(decode[[]struct{}](t, answers)), 1)
}

func TestACancelledCallEndsItsCommandAndIsNotAnswered(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		for _, protocol := range olderProtocols {
			session := b.newSession(t, protocol)
			stream := b.hold(t, protocol, session, "rent_exec", b.heldExec(`,"on_timeout":"background"`))
			p := b.running(t)
			b.cancelCall(t, session)
			lacks(t, rest(t, stream), `"id":1`)
			equal(t, protocol, p.wait(t).Reason, api.ReasonKilled)
		}
		stream, p := b.hold(t, newestProtocol, "", "rent_exec", b.heldExec("")), b.running(t)
		check(t, stream.Close())
		equal(t, newestProtocol, p.wait(t).Reason, api.ReasonKilled)
	})
}

func TestCancellingEndsTheJobThatACallStartedAndNoneThatItOnlyWatched(t *testing.T) {
	s, protocol := oneProject(t, allGrants...), olderProtocols[0]
	watched := s.submit(t, command("sleep 600"))
	list := func() []api.JobSummary {
		return must(s.ListJobs(t.Context(), api.ListJobsRequest{InProject: s.project}))(t).Data
	}
	for started, c := range [][2]string{
		{"executor_job", `{"job_id":"` + watched.JobID + `","wait":120}`},
		{"executor_run", `{"command":"sleep 600","wait":120}`},
	} {
		stream := s.hold(t, protocol, "session", c[0], c[1])
		eventually(t, "the call has its job", func() bool {
			jobs := list()
			return len(jobs) == 1+started && jobs[0].Status == api.StatusRunning
		})
		s.cancelCall(t, "session")
		lacks(t, rest(t, stream), `"id":1`)
	}
	jobs := list()
	equal(t, "their ends", []api.Reason{jobs[0].Reason, jobs[1].Reason}, []api.Reason{api.ReasonKilled, ""})
	must(s.CancelJob(t.Context(), s.inJob(watched)))(t)
}

func TestCancellingARepeatEndsNothing(t *testing.T) {
	s, protocol := oneProject(t, allGrants...), olderProtocols[3]
	b := s.rent(t, api.CreateSandboxRequest{})
	cancelRepeat := func(tool, arguments string) {
		repeat := s.hold(t, protocol, "second", tool, arguments)
		s.cancelCall(t, "second")
		lacks(t, rest(t, repeat), `"id":1`)
	}
	for tool, arguments := range map[string]string{
		"rent_exec":     b.arguments(`"cmd":"touch held; ` + untilReleased + `","timeout_s":600,"idempotency_key":"exec"`),
		"rent_run_code": b.arguments(`"language":"bash","code":"touch held; ` + untilReleased + `","timeout_s":600,"idempotency_key":"cell"`),
	} {
		first := s.hold(t, protocol, tool, tool, arguments)
		b.sh(t, "until [ -e held ]; do sleep 0.02; done; rm held")
		cancelRepeat(tool, arguments)
		b.sh(t, "touch go")
		contains(t, rest(t, first), `"stdout":"released\n"`)
		b.sh(t, "rm go")
	}
	job := call[api.Job](t, s, "executor_run", `{"command":"sleep 600","idempotency_key":"job"}`)
	cancelRepeat("executor_run", `{"command":"sleep 600","idempotency_key":"job","wait":120}`)
	equal(t, "the job's end", must(s.GetJob(t.Context(), api.GetJobRequest{InJob: s.inJob(job)}))(t).Reason, "")
	must(s.CancelJob(t.Context(), s.inJob(job)))(t)
}

func TestNobodyCancelsTheCallOfAnother(t *testing.T) {
	s, protocol := oneProject(t, allGrants...), olderProtocols[3]
	b, other := s.rent(t, api.CreateSandboxRequest{}), s.rent(t, api.CreateSandboxRequest{})
	session := s.newSession(t, protocol)
	stream, p := s.hold(t, protocol, session, "rent_exec", b.heldExec("")), b.running(t)
	colleague, _ := s.newToken(t, api.CreateTokenRequest{})
	colleague.cancelCall(t, session)
	s.newProject(t, allGrants...).cancelCall(t, session)
	s.cancelCall(t, s.newSession(t, protocol))
	s.cancelCall(t, "")
	b.survives(t, p)
	contains(t, rest(t, stream), "released")

	// Without sessions, two calls can have one id.
	s.hold(t, protocol, "", "rent_exec", b.heldExec(""))
	s.hold(t, protocol, "", "rent_exec", other.heldExec(""))
	first, second := b.running(t), other.running(t)
	s.cancelCall(t, "")
	b.survives(t, first)
	other.survives(t, second)
}

func TestWithoutASessionOnlyACertainCallIsCancelled(t *testing.T) {
	t.Parallel()
	s, protocol := startServer(t, ownMode()), olderProtocols[3]
	b := s.rent(t, api.CreateSandboxRequest{})
	s.hold(t, protocol, "", "rent_exec", b.heldExec(""))
	p := b.running(t)
	s.cancelCall(t, "")
	equal(t, "a lone client's command", p.wait(t).Reason, api.ReasonKilled)

	shared, _ := s.newToken(t, api.CreateTokenRequest{})
	call[api.ExecResult](t, shared, "rent_exec", b.arguments(`"cmd":"true"`))
	stream := shared.hold(t, protocol, "", "rent_exec", b.heldExec(""))
	p = b.running(t)
	shared.cancelCall(t, "") // which may be meant for the call that has ended
	b.survives(t, p)
	contains(t, rest(t, stream), "released")
}

func TestPastTheRateLimitACancellationStaysOnItsNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	door, slow := f.add(t, "door"), f.add(t, "slow", append([]string{"--max-rate", "1"}, noRoom...)...)
	b := door.rent(t, api.CreateSandboxRequest{})
	// drain returns once a request has taken the last of the allowance. There is no more until the time that it returns.
	drain := func() (until time.Time) {
		for _, want := range []int{http.StatusTooManyRequests, http.StatusOK} {
			eventually(t, "the limit turns", func() bool {
				sent := time.Now()
				status := slow.http(t, "POST", "/mcp", toolCall("rent_list_sandboxes", "{}")).StatusCode
				if status == http.StatusTooManyRequests {
					until = sent.Add(time.Second)
				}
				return status == want
			})
		}
		return until
	}
	slow.hold(t, olderProtocols[3], "here", "rent_exec", b.heldExec(""))
	p := b.running(t)
	drain()
	slow.cancelCall(t, "here")
	equal(t, "a call of that node", p.wait(t).Reason, api.ReasonKilled)

	eventually(t, "a cancellation has come while there was no allowance", func() bool {
		stream := door.hold(t, olderProtocols[3], "there", "rent_exec", b.heldExec(""))
		p = b.running(t)
		until := drain()
		slow.cancelCall(t, "there")
		if time.Now().Before(until) {
			return true
		}
		must(p.kill(t, ""))(t)
		rest(t, stream)
		return false
	})
	b.survives(t, p)
}

func TestADroppedConnectionOrAStoppingServerEndsNoCommand(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode())
	rent := func() box { return s.rent(t, api.CreateSandboxRequest{}) }
	older, keyed, overREST, stopped := rent(), rent(), rent(), rent()
	drop := func(stream io.Closer, b box) {
		b.running(t)
		check(t, stream.Close())
	}
	drop(s.hold(t, olderProtocols[3], "session", "rent_exec", older.heldExec("")), older)
	withKey := keyed.heldExec(`,"idempotency_key":"k"`)
	drop(s.hold(t, newestProtocol, "", "rent_exec", withKey), keyed)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	request := script(untilReleased)
	request.InSandbox, request.TimeoutS = overREST.InSandbox, 600
	go func() { _, _ = s.Exec(ctx, request) }()
	overREST.running(t)
	hangUp()
	stream := s.hold(t, newestProtocol, "", "rent_exec", stopped.heldExec(""))
	stopped.running(t)
	s.stop(t, syscall.SIGTERM)
	contains(t, rest(t, stream), `"isError":true`, "what it started runs on")
	s.start(t)
	for _, b := range []box{older, keyed, overREST, stopped} {
		b.survives(t, b.running(t))
	}
	equal(t, "the repeat", call[api.ExecResult](t, s, "rent_exec", withKey).Stdout, "released\n")
}

func TestACancellationReachesAnotherNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	home, door := f.add(t, "home"), f.add(t, "door", noRoom...)
	b := door.rent(t, api.CreateSandboxRequest{})
	stream, p := door.hold(t, newestProtocol, "", "rent_exec", b.heldExec("")), b.running(t)
	check(t, stream.Close())
	equal(t, "by closing", p.wait(t).Reason, api.ReasonKilled)
	for name, nodes := range map[string][2]*node{"at the call's node": {door, door}, "at another": {home, door}} {
		nodes[0].hold(t, olderProtocols[3], name, "rent_exec", b.heldExec(""))
		p = b.running(t)
		nodes[1].cancelCall(t, name)
		equal(t, "by a notification "+name, p.wait(t).Reason, api.ReasonKilled)
	}
}

func TestStdioAnswersNoCancelledCall(t *testing.T) {
	t.Parallel()
	b := sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{})
	var answers strings.Builder
	session := b.cli("mcp")
	session.Stdout = &answers
	stdin := must(session.StdinPipe())(t)
	check(t, session.Start())
	t.Cleanup(func() { _ = session.Process.Kill() })
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18",`+
		`"capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
	fmt.Fprintln(stdin, toolCall("rent_exec", b.heldExec("")))
	p := b.running(t)
	fmt.Fprintln(stdin, cancelFirst)
	// This one's cancellation can overtake it.
	fmt.Fprintln(stdin, strings.Replace(toolCall("rent_exec", b.heldExec("")), `"id":1`, `"id":"b"`, 1))
	fmt.Fprintln(stdin, strings.Replace(cancelFirst, ":1", `:"b"`, 1))
	check(t, stdin.Close())
	equal(t, "its status", statusOf(session), 0)
	equal(t, "the lines that it sent", strings.Count(answers.String(), "\n"), 1)
	equal(t, "the command", p.wait(t).Reason, api.ReasonKilled)
	equal(t, "what still runs", len(b.allRunning(t)), 0)
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func TestTheGoSDKGetsProgressAndCancels(t *testing.T) {
	t.Parallel()
	s := sharedServer(t, ownMode())
	for _, protocol := range []string{newestProtocol, olderProtocols[3]} {
		for name, transport := range map[string]sdk.Transport{
			"http": &sdk.StreamableClientTransport{
				Endpoint: s.url + "/mcp", HTTPClient: &http.Client{Transport: bearer(s.Token)},
			},
			"stdio": &sdk.CommandTransport{Command: s.cli("mcp")},
		} {
			t.Run(protocol+"/"+name, func(t *testing.T) {
				b := s.rent(t, api.CreateSandboxRequest{})
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				cancelOnceItRuns := sync.OnceFunc(func() {
					b.running(t)
					cancel()
				})
				client := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
					ProgressNotificationHandler: func(context.Context, *sdk.ProgressNotificationClientRequest) { cancelOnceItRuns() },
				})
				session := must(client.Connect(t.Context(), transport,
					&sdk.ClientSessionOptions{ProtocolVersion: protocol}))(t)
				defer session.Close()
				params := &sdk.CallToolParams{Name: "rent_exec", Arguments: json.RawMessage(b.heldExec(""))}
				params.SetProgressToken(7)
				_, err := session.CallTool(ctx, params)
				equal(t, "it was cancelled", errors.Is(err, context.Canceled), true)
				started := must(b.ListProcesses(t.Context(), api.ListProcessesRequest{InSandbox: b.InSandbox}))(t).Data
				equal(t, "the command", b.process(started[0].ProcessID).wait(t).Reason, api.ReasonKilled)
				check(t, errorOf(session.CallTool(t.Context(), &sdk.CallToolParams{Name: "executor_sandbox"})))
			})
		}
	}
}
