package cli

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// endPollInterval is how soon the changes of a command that no call waits for are applied.
const endPollInterval = 500 * time.Millisecond

// An agentFolders keeps the folders of "sublet mcp". It applies an unnamed draft whenever a command ends.
type agentFolders struct {
	folders
	session *session
	// unnamed has the workspaces that go once the last agent has left them, and applies says that the draft is one.
	unnamed []api.CreateWorkspaceRequest
	applies bool

	mu sync.Mutex
	// news is what the next result is to say, and told what an earlier one has said of the draft's leftovers.
	news, told []string
	awaited    map[string]bool
}

// newAgentFolders gives the workspaces names by which the next agent in the same folder finds them again.
func newAgentFolders(s *session, given folders) *agentFolders {
	f := &agentFolders{folders: given, session: s, applies: given.isUnnamedDraft(), awaited: map[string]bool{}}
	keep := func(request *api.CreateWorkspaceRequest) {
		if !request.Temporary {
			return
		}
		if resolved, err := filepath.EvalSymlinks(request.Path); err == nil {
			request.Path = resolved
		}
		sum := sha256.Sum256(fmt.Appendf(nil, "%#v%#v", request.HostFolder, request.Hiding))
		request.Name = fmt.Sprintf("%s%x", api.UnnamedDraftPrefix, sum[:6])
		f.unnamed = append(f.unnamed, *request)
		request.Temporary = false
	}
	keep(&f.work)
	for i := range f.others {
		keep(&f.others[i])
		f.mounts[i].Workspace = f.others[i].Name
	}
	return f
}

// leave removes the unnamed workspaces, or has a draft go with its last sandbox if it has nothing unapplied by then.
func (f *agentFolders) leave(ctx context.Context) {
	for _, request := range f.unnamed {
		if _, err := impatient(f.admin).DeleteWorkspace(ctx, request.InWorkspace); api.CodeOf(err) == api.Conflict {
			_, _ = impatient(f.admin).CreateWorkspace(ctx, request) // and otherwise it stays, for the next agent
		}
	}
}

func (f *agentFolders) Instructions() string {
	switch {
	case f.applies:
		return fmt.Sprintf("Sandboxes and jobs start in a private copy of %s, at that path and at /work. "+
			"Your edits to the folder are there for the next command. What a command changes is applied to the "+
			"folder when it ends, apart from files that git ignores.", f.work.Path)
	case f.work.NoFollow:
		return fmt.Sprintf("Sandboxes and jobs start in a private copy of %s, at that path and at /work. "+
			"The user reviews and applies what you change there; rent_diff shows it.", f.work.Path)
	}
	return ""
}

// Before makes the workspaces again, which another agent may have removed as it left, and adds the mounts.
func (f *agentFolders) Before(ctx context.Context, tool string, arguments json.RawMessage) (json.RawMessage, error) {
	if tool != "executor_run" && tool != "rent_create_sandbox" {
		return arguments, nil
	}
	if err := f.create(ctx); err != nil || f.mounts == nil {
		return arguments, err
	}
	byName := map[string]json.RawMessage{}
	var own []json.RawMessage
	if len(arguments) > 0 && json.Unmarshal(arguments, &byName) != nil || byName == nil ||
		byName["mounts"] != nil && json.Unmarshal(byName["mounts"], &own) != nil {
		return arguments, nil //nolint:nilerr // the server says what is wrong with them
	}
	for _, mount := range f.mounts {
		encoded, _ := json.Marshal(mount) // which cannot fail for this type
		own = append(own, encoded)
	}
	byName["mounts"], _ = json.Marshal(own)
	return json.Marshal(byName)
}

// A toolCall is what the arguments and the result of any tool say of a command.
type toolCall struct {
	SandboxID string     `json:"sandbox_id"`
	ProcessID string     `json:"process_id"`
	JobID     string     `json:"job_id"`
	Reason    api.Reason `json:"reason"`
	Running   bool       `json:"running"`
}

// After returns what the agent is to be told with a result.
func (f *agentFolders) After(ctx context.Context, tool string, arguments, result json.RawMessage) string {
	if !f.applies {
		return ""
	}
	var call toolCall
	_ = json.Unmarshal(arguments, &call) // the server has taken them
	_ = json.Unmarshal(result, &call)
	switch {
	case call.Reason != "" || tool == "rent_run_code" && !call.Running ||
		slices.Contains([]string{"rent_write_file", "rent_edit_file", "rent_terminate_sandbox"}, tool):
		f.apply(ctx)
	case call.JobID != "" || call.ProcessID != "":
		go f.applyAtEnd(context.WithoutCancel(ctx), call)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	news := strings.Join(f.news, "\n")
	f.news = nil
	return news
}

func (f *agentFolders) applyAtEnd(ctx context.Context, call toolCall) {
	f.mu.Lock()
	isAwaited := f.awaited[call.JobID+call.ProcessID]
	f.awaited[call.JobID+call.ProcessID] = true
	f.mu.Unlock()
	if isAwaited {
		return
	}
	for f.isRunning(ctx, call) {
		time.Sleep(endPollInterval)
	}
	f.apply(ctx)
}

// isRunning asks in ways that keep no sandbox alive.
func (f *agentFolders) isRunning(ctx context.Context, call toolCall) bool {
	s := f.session
	if call.JobID != "" {
		job, err := s.InspectJob(ctx, s.job(call.JobID).InJob)
		return err == nil && job.Reason == ""
	}
	request := api.InspectProcessesRequest{InProject: s.project}
	request.SandboxID, request.Running, request.Limit = call.SandboxID, true, 1000
	running, _ := s.InspectProcesses(ctx, request)
	return slices.ContainsFunc(running.Data, func(p api.Process) bool { return p.ProcessID == call.ProcessID })
}

// apply first lets the folder win any conflict, as it would have a moment later.
func (f *agentFolders) apply(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	request := api.ApplyRequest{InDraft: api.InDraft{InWorkspace: f.work.InWorkspace}, GitUser: f.work.GitUser}
	applied, err := f.admin.ApplyDraft(ctx, request)
	if err == nil && applied.Conflicts != nil {
		if _, err = f.admin.SyncDraft(ctx, request.InWorkspace); err == nil {
			applied, err = f.admin.ApplyDraft(ctx, request)
		}
	}
	// Commits that conflict, or whose branch the user has left, must not hold up the files.
	if applied.Conflicts != nil || api.CodeOf(err) == api.Conflict {
		stuck := "The draft's commits were not applied, since they conflict in " + someOf(applied.Conflicts)
		if err != nil {
			stuck = fmt.Sprint("The draft's commits were not applied, and wait for the user: ", err)
		}
		if !slices.Contains(f.told, stuck) {
			f.news = append(f.news, stuck)
		}
		defer func() { f.told = append(f.told, stuck) }()
		request.Paths = []string{"."}
		applied, err = f.admin.ApplyDraft(ctx, request)
	}
	leftovers := describeLeftovers(applied, f.work.Name)
	switch {
	case api.CodeOf(err) == api.NotFound:
	case err != nil:
		f.news = append(f.news, fmt.Sprintf("Nothing was applied to %s, and the changes stay in the draft %s: %v",
			f.work.Path, f.work.Name, err))
	case applied.Conflicts != nil:
		f.news = append(f.news, "In "+f.work.Path+", "+describeConflicts(applied.Conflicts))
	case applied.Count+applied.Commits > 0:
		f.news = append(f.news, fmt.Sprintf("In %s, %s", f.work.Path, describeApplied(applied, "")))
	}
	for _, line := range leftovers {
		// How to take a change that is held back is for the user to know, and not for an agent to try.
		if !slices.Contains(f.told, line) && !strings.Contains(line, `"sublet apply`) {
			f.news = append(f.news, line)
		}
	}
	if err == nil && applied.Conflicts == nil {
		f.told = leftovers
	}
}
