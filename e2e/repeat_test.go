package e2e

import (
	"context"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func key(t *testing.T, name string) api.Repeatable {
	return api.Repeatable{IdempotencyKey: t.Name() + "/" + name}
}

func TestRacingRepeatsMakeOneObject(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		create := api.CreateSandboxRequest{Repeatable: key(t, "create")}
		b := s.rent(t, create)
		exec := api.ExecRequest{Command: api.Command{Cmd: "echo ran >>runs; cat runs"}, Repeatable: key(t, "exec")}
		var racing sync.WaitGroup
		for range 10 {
			racing.Go(func() {
				again, err := s.CreateSandbox(t.Context(), create)
				result, execErr := b.try(t, exec)
				if err != nil || execErr != nil || again.SandboxID != b.SandboxID || result.Stdout != "ran\n" {
					t.Errorf("got %s, %v and %q, %v", again.SandboxID, err, result.Stdout, execErr)
				}
			})
		}
		racing.Wait()

		exec.Cmd = "true"
		refused(t, errorOf(b.try(t, exec)), api.Conflict, "idempotency_key")
		must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
		byHeader := s.http(t, "POST", "/v1/sandboxes", "", "Idempotency-Key", create.IdempotencyKey)
		equal(t, "the object in its current state", decode[api.Sandbox](t, byHeader.body), b.get(t))
	})
}

func TestRefusedCallLeavesItsKeyFree(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		exec := api.ExecRequest{Command: api.Command{Cmd: "pwd", Cwd: "later"}, Repeatable: key(t, "exec")}
		refused(t, errorOf(b.try(t, exec)), api.InvalidArgument, "cwd")
		b.sh(t, "mkdir later")
		equal(t, "stdout", must(b.try(t, exec))(t).Stdout, "/work/later\n")
	})
}

func TestDroppedConnectionEndsNoCommand(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "dropped"})
		request := api.RunJobRequest{
			InProject: s.project, Workspace: "dropped", JobView: api.JobView{Wait: 120}, Repeatable: key(t, "job"),
			Command: "echo ran >>runs; until [ -e go ]; do sleep 0.05; done; echo done",
		}
		ctx, drop := context.WithCancel(t.Context())
		dropped := make(chan error)
		go func() { dropped <- errorOf(s.RunJob(ctx, request)) }()
		b.sh(t, "until [ -e runs ]; do sleep 0.02; done")
		drop()
		if <-dropped == nil {
			t.Fatal("the call was answered before the job could end")
		}
		b.sh(t, "touch go")
		request.Wait = 60
		equal(t, "the repeat", s.submit(t, request).Output, "done\n")
		equal(t, "runs", b.sh(t, "cat runs"), "ran\n")
	})
}
