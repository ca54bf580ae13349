package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const (
	// An agent's sandbox has these labels: its program, and a digest of all that it was made with.
	agentLabel, agentSetupLabel = "sublet.agent", "sublet.agent.setup"
	agentTagPrefix              = "agent-"
	largestPage                 = 1000
)

// An agentDraft is a draft, and what goes on in it. Finding that out wakes no sandbox.
type agentDraft struct {
	api.Workspace
	// sandbox and agent, its newest agent's process, are zero if there is none.
	sandbox api.Sandbox
	agent   api.Process
	// hasCommands says that anything runs in that sandbox, and hasOthers that anything else has the draft.
	hasCommands, hasOthers bool
}

func (d agentDraft) program() string { return d.sandbox.Metadata[agentLabel] }
func (d agentDraft) isBusy() bool    { return d.hasCommands || d.hasOthers }

func (d agentDraft) lastUse() time.Time {
	switch {
	case d.agent.EndedAt != nil:
		return *d.agent.EndedAt
	case d.agent.Running:
		return d.agent.StartedAt
	}
	return d.CreatedAt
}

func (a *app) lockAgents() (io.Closer, error) {
	if isRemote() {
		return io.NopCloser(nil), nil // agents start only on the server's machine
	}
	folder, err := a.folder()
	if err != nil {
		return nil, err
	}
	return folder.LockAgents()
}

func (s *session) inspectDraft(ctx context.Context, draft api.Workspace) (d agentDraft, err error) {
	if d.Workspace = draft; !draft.InUse {
		return d, nil
	}
	request := api.InspectSandboxesRequest{InProject: s.project}
	request.Limit = largestPage
	sandboxes, err := s.InspectSandboxes(ctx, request)
	if err != nil {
		return d, err
	}
	for _, other := range sandboxes.Data {
		if other.Workspace == draft.Name && other.Name == draft.Name && other.Metadata[agentLabel] != "" {
			d.sandbox = other.Sandbox
		} else if hasWorkspace(draft.Name, other.Workspace, other.Mounts) {
			d.hasOthers = true
		}
	}
	if d.sandbox.SandboxID == "" {
		d.hasOthers = true
		return d, nil
	}
	for _, status := range []api.Status{api.StatusQueued, api.StatusRunning} {
		request := api.ListJobsRequest{InProject: s.project, Status: status, Page: api.Page{Limit: largestPage}}
		jobs, err := s.ListJobs(ctx, request)
		if err != nil && api.CodeOf(err) != api.PermissionDenied { // then it can start none either
			return d, err
		}
		d.hasOthers = d.hasOthers || slices.ContainsFunc(jobs.Data, func(job api.JobSummary) bool {
			return hasWorkspace(draft.Name, job.Workspace, job.Mounts)
		})
	}
	return d, s.inspectCommands(ctx, &d)
}

func hasWorkspace(name, atWork string, mounts []api.Mount) bool {
	return atWork == name || slices.ContainsFunc(mounts, func(m api.Mount) bool { return m.Workspace == name })
}

func (s *session) inspectCommands(ctx context.Context, d *agentDraft) error {
	request := api.InspectProcessesRequest{InProject: s.project}
	request.SandboxID, request.Limit = d.sandbox.SandboxID, largestPage
	// The running ones first, since an agent's process may be older than a page of others.
	for _, request.Running = range []bool{true, false} {
		processes, err := s.InspectProcesses(ctx, request)
		if err != nil {
			return err
		}
		d.hasCommands = d.hasCommands || request.Running && len(processes.Data) > 0
		for _, process := range processes.Data {
			if strings.HasPrefix(process.Tag, agentTagPrefix) {
				d.agent = process
				return nil
			}
		}
	}
	return nil
}

// hasPrograms reports whether anything runs in a sandbox, also in the background, where there is no record of it.
func (s *session) hasPrograms(ctx context.Context, sandbox api.Sandbox) (bool, error) {
	if sandbox.Keep == api.KeepFiles {
		return false, nil
	}
	const besideGuestAndShell = `set -- /proc/[0-9]*; [ $# -le 2 ] || echo more`
	request := api.ExecRequest{InSandbox: api.InSandbox{SandboxID: sandbox.SandboxID}}
	request.Cmd = besideGuestAndShell
	result, err := s.Exec(ctx, request)
	return result.Stdout != "", err
}

// withAgents adds a column to the list of drafts, in which an idle agent's sandbox would only read as a use.
func (s *session) withAgents(ctx context.Context, columns []column[api.Draft]) []column[api.Draft] {
	cell := func(draft api.Draft) string {
		d, err := s.inspectDraft(ctx, draft.Workspace)
		switch {
		case err != nil:
			return "unknown"
		case d.program() == "":
			return ""
		}
		return d.program() + either(d.agent.Running, " (running)", " (idle)")
	}
	return append(slices.Clone(columns), column[api.Draft]{"AGENT", cell})
}

// removeIdleAgent ends the sandbox of a draft's agent if nothing else keeps the draft, and returns the draft anew.
func (a *app) removeIdleAgent(ctx context.Context, s *session, draft api.Workspace) (api.Workspace, error) {
	lock, err := a.lockAgents()
	if err != nil {
		return draft, err
	}
	defer lock.Close()
	d, err := s.inspectDraft(ctx, draft)
	switch {
	case d.agent.Running:
		return draft, fmt.Errorf(`an agent runs in %s; "sublet agent --draft %[1]s %s" goes back to it, `+
			`and "sublet sandbox rm %[1]s" ends it`, draft.Name, d.program())
	case err != nil || d.isBusy() || d.program() == "":
		return draft, err
	}
	if err := s.removeAgentSandbox(ctx, d.sandbox); err != nil {
		return draft, err
	}
	return s.GetWorkspace(ctx, s.workspace(draft.Name))
}

// removeAgentSandbox needs the admin's token.
func (s *session) removeAgentSandbox(ctx context.Context, sandbox api.Sandbox) error {
	at := api.InProjectSandbox{InProject: s.project, InSandbox: api.InSandbox{SandboxID: sandbox.SandboxID}}
	_, err := s.StopSandbox(ctx, at)
	return errors.Join(err, s.dropBorrowedKeys(ctx, sandbox.Name))
}
