package e2e

import (
	"net/url"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// get leaves out the usage of a live sandbox, which changes by itself.
func (b box) get(t *testing.T) api.Sandbox {
	t.Helper()
	sandbox := must(b.GetSandbox(t.Context(), b.InSandbox))(t)
	if sandbox.EndedAt == nil {
		sandbox.Usage = api.Usage{}
	}
	return sandbox
}

func (b box) extend(t *testing.T, seconds int) (api.Sandbox, error) {
	return b.ExtendSandbox(t.Context(), api.ExtendSandboxRequest{InSandbox: b.InSandbox, TimeoutS: seconds})
}

func (s *server) listed(t *testing.T, r api.ListSandboxesRequest) (ids []string) {
	t.Helper()
	for _, sandbox := range must(s.ListSandboxes(t.Context(), r))(t).Data {
		ids = append(ids, sandbox.SandboxID)
	}
	return ids
}

func TestTerminateEndsProcessesAndKeepsTheirOutput(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		equal(t, "get", b.get(t), b.sandbox)
		equal(t, "the default lease", b.sandbox.TimeoutAt.Sub(b.sandbox.CreatedAt), 300*time.Second)
		p := b.startWithStdin(t, "echo up; sleep 600")
		p.await(t, "up")

		ended := must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
		equal(t, "the end", string(ended.State)+" "+string(ended.EndReason), "terminated terminated")
		equal(t, "a repeat", must(b.TerminateSandbox(t.Context(), b.InSandbox))(t), ended)
		equal(t, "get", b.get(t), ended)
		out := p.output(t, api.OutputQuery{})
		equal(t, "output", textOf(out), "up\n")
		equal(t, "outcome", out.Outcome, api.Outcome{Reason: api.ReasonSandboxEnded})

		for _, err := range []error{
			errorOf(b.try(t, script("true"))), errorOf(b.extend(t, 60)), errorOf(b.read(t, "x")),
			errorOf(p.kill(t, "")), errorOf(p.send(t, api.Input{Data: "x"})),
		} {
			refused(t, err, api.SandboxEnded, "create a new one")
		}
		refused(t, errorOf(b.GetSandbox(t.Context(), api.InSandbox{SandboxID: "lse_0"})), api.NotFound)
		refused(t, errorOf(b.ProcessOutput(t.Context(), api.ProcessOutputRequest{InProcess: b.process("prc_0").InProcess})), api.NotFound)
	})
}

func TestLeaseRunsOutUnderACommand(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.start(t, "echo up; sleep 600")
		p.await(t, "up")
		shortened := must(b.extend(t, 1))(t)
		equal(t, "outcome", p.wait(t).Outcome, api.Outcome{Reason: api.ReasonSandboxEnded})
		ended := b.get(t)
		equal(t, "the end", string(ended.State)+" "+string(ended.EndReason), "terminated timeout")
		equal(t, "its time", *ended.EndedAt, shortened.TimeoutAt)
	})
}

func TestRenewingLeaseOutlastsALongCallAndEndsWhenLeftAlone(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		labels := map[string]string{"test": t.Name()}
		b := s.rent(t, api.CreateSandboxRequest{TimeoutS: 3, Renew: new(true), Metadata: labels})
		result := b.exec(t, "sleep 4; echo done")
		equal(t, "stdout", result.Stdout, "done\n")
		if !result.TimeoutAt.After(b.sandbox.TimeoutAt.Add(3 * time.Second)) {
			t.Errorf("the lease went from %v to only %v", b.sandbox.TimeoutAt, result.TimeoutAt)
		}
		eventually(t, "it has ended", func() bool { return s.listed(t, api.ListSandboxesRequest{Metadata: labels}) == nil })
		equal(t, "the end", b.get(t).EndReason, api.EndTimeout)
	})
}

func TestListingAndEndingByLabel(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode())
	var ids []string // newest first
	for _, team := range []string{"a", "b", "a"} {
		ids = append([]string{s.rent(t, api.CreateSandboxRequest{Metadata: map[string]string{"team": team, "it's": `"%`}}).SandboxID}, ids...)
	}
	teamA := map[string]string{"team": "a", "it's": `"%`}
	equal(t, "all", s.listed(t, api.ListSandboxesRequest{}), ids)
	first := must(s.ListSandboxes(t.Context(), api.ListSandboxesRequest{Metadata: teamA, Page: api.Page{Limit: 1}}))(t)
	equal(t, "the second page", s.listed(t, api.ListSandboxesRequest{Metadata: teamA, Page: api.Page{Cursor: *first.NextCursor}}), ids[2:])

	equal(t, "ending with no label", s.http(t, "DELETE", "/v1/sandboxes?metadata="+url.QueryEscape("{}"), "").StatusCode, 400)
	equal(t, "ended", len(must(s.TerminateSandboxes(t.Context(), api.TerminateSandboxesRequest{Metadata: teamA}))(t).Data), 2)
	equal(t, "live", s.listed(t, api.ListSandboxesRequest{}), ids[1:2])
	equal(t, "terminated", s.listed(t, api.ListSandboxesRequest{State: api.StateTerminated}), []string{ids[0], ids[2]})
}

func TestFullProjectRefusesOrWaits(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--max-sandboxes", "1", "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{})
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{})), api.QuotaExceeded, "wait_s")
	must(b.extend(t, 1))(t)
	next := s.rent(t, api.CreateSandboxRequest{WaitS: 60})
	equal(t, "the first", b.get(t).State, api.StateTerminated)
	equal(t, "the next", next.sh(t, "echo ok"), "ok\n")
}
