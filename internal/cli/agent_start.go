package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/cli/agent"
)

const (
	hostImage = "host"
	// agentIdleSeconds outlasts a silent wait for a model or a build, with no terminal attached.
	agentIdleSeconds = 60 * 60
)

func (r *agentRun) admin() *session { return &session{Client: r.given.admin, project: r.project} }

// start runs the program in a draft that has no agent. If that fails, what it has made is removed.
func (r *agentRun) start(ctx context.Context, draft agentDraft) (process api.Process, err error) {
	flags := r.folder
	flags.Path, flags.draft = draft.Path, draft.Name
	if r.given, err = flags.plan(r.app, r.session, ""); err != nil {
		return process, err
	}
	install, err := r.locate(draft.Path)
	if err != nil {
		return process, err
	}
	keys, err := r.planKeys(ctx, draft.Name)
	if err != nil {
		return process, err
	}
	_, err = r.GetWorkspace(ctx, r.workspace(r.profile.Workspace()))
	isFirstUse := api.CodeOf(err) == api.NotFound
	defer func() {
		if err != nil {
			r.undoStart(ctx, draft, isFirstUse)
		}
	}()
	if err := r.openSandbox(ctx, draft); err != nil {
		return process, err
	}
	if err := r.borrowKeys(ctx, keys); err != nil {
		return process, err
	}
	args, err := r.prepare(ctx, install, keys)
	if err != nil {
		return process, err
	}
	if err := r.announceDraft(ctx, draft); err != nil {
		return process, err
	}
	r.announceAgent(draft, keys, isFirstUse)
	request := api.StartProcessRequest{InSandbox: r.inSandbox(), Tag: r.tag(), Stdin: hasStdin()}
	request.Cmd = asProgram + shellescape.QuoteCommand(slices.Concat([]string{install.Path}, args, r.args))
	request.Env = keys.env
	if ownsTerminal() {
		request.PTY, request.TerminalSize = true, ownSize()
	}
	return r.StartProcess(ctx, request)
}

func (r *agentRun) inSandbox() api.InSandbox { return api.InSandbox{SandboxID: r.sandbox.SandboxID} }

// locate finds the program, and adds the folders that it needs to the mounts.
func (r *agentRun) locate(project string) (agent.Install, error) {
	if r.request.Image != hostImage {
		return agent.Install{Path: r.program}, nil
	}
	var shown []string
	for i, other := range r.given.others {
		if other.Path == r.given.mounts[i].Path {
			shown = append(shown, other.Path)
		}
	}
	install, err := agent.Locate(r.program, project, shown)
	for _, folder := range install.Folders {
		request := r.unnamedWorkspace(api.HostFolder{Path: folder.Path, ReadOnly: true})
		request.Hide = folder.Hide
		r.given.addMount(request, folder.Path)
		r.given.quiet = append(r.given.quiet, request.Name)
	}
	return install, err
}

// openSandbox takes the draft's sandbox if that was made in the same way, and otherwise makes one.
func (r *agentRun) openSandbox(ctx context.Context, draft agentDraft) (err error) {
	setup := r.setupDigest()
	isSame := draft.sandbox.Metadata[agentSetupLabel] == setup &&
		(r.request.Isolation == "" || r.request.Isolation == draft.sandbox.Isolation)
	if !isSame && draft.hasCommands {
		return fmt.Errorf(`the sandbox %s was made for another program or other flags, and commands run in it; `+
			`"sublet sandbox ps %[1]s" shows them`, draft.Name)
	}
	if isSame {
		r.given.others = nil // it has them
	}
	if err := r.given.create(ctx); err != nil {
		return err
	}
	if isSame {
		r.sandbox = draft.sandbox
		return r.narrow(ctx)
	}
	if err := r.inheritConfinement(ctx, draft); err != nil {
		return err
	}
	if draft.program() != "" {
		if err := r.retireSandbox(ctx, draft); err != nil {
			return err
		}
	}
	return r.createSandbox(ctx, draft.Name, setup)
}

// narrow gives a sandbox that exists the hosts that the flags name.
func (r *agentRun) narrow(ctx context.Context) error {
	hosts := r.request.Narrowing
	if hosts.AllowHosts == nil && hosts.DenyHosts == nil {
		return nil
	}
	request := api.SetSandboxNetworkRequest{InSandbox: r.inSandbox(), Network: true, Narrowing: hosts}
	_, err := r.SetSandboxNetwork(ctx, request)
	return err
}

// inheritConfinement keeps a draft's next sandbox from reaching more than its last, live or ended,
// or from having a weaker isolation, without the user's word.
func (r *agentRun) inheritConfinement(ctx context.Context, draft agentDraft) error {
	if draft.CreatedAt.IsZero() {
		return nil
	}
	at := api.InProjectSandbox{InProject: r.project, InSandbox: api.InSandbox{SandboxID: draft.Name}}
	last, err := r.InspectSandbox(ctx, at)
	if err == nil && last.Workspace == draft.Name && last.CreatedAt.After(draft.CreatedAt) {
		setIf(r.request.AllowHosts == nil, &r.request.AllowHosts, last.AllowHosts)
		setIf(r.request.DenyHosts == nil, &r.request.DenyHosts, last.DenyHosts)
		setIf(r.request.Isolation == "" && last.Isolation == api.IsolationGVisor, &r.request.Isolation, last.Isolation)
	} else if api.CodeOf(err) != api.NotFound {
		return err
	}
	return nil
}

// retireSandbox removes a sandbox for the next, once a snapshot has its files.
func (r *agentRun) retireSandbox(ctx context.Context, draft agentDraft) error {
	const otherSetup = "the sandbox %s was made for another program or other flags, and "
	switch busy, err := r.hasPrograms(ctx, draft.sandbox); {
	case err != nil:
		return err
	case busy:
		return fmt.Errorf(otherSetup+`programs run in its background; "sublet sandbox pause %[1]s --keep files" `+
			`ends them, and --new makes another draft`, draft.Name)
	}
	at := api.InSandbox{SandboxID: draft.sandbox.SandboxID}
	kept, err := r.SnapshotSandbox(ctx, api.SnapshotRequest{InSandbox: at, Name: "before-" + draft.Name})
	if err != nil {
		return fmt.Errorf(otherSetup+`its files cannot be saved: %w; "sublet sandbox rm %[1]s" deletes those outside `+
			`the draft, and --new makes another draft`, draft.Name, err)
	}
	warn(`the program or the flags have changed, so %s gets a new sandbox. What the last one had outside the draft `+
		`is in the snapshot %s; "sublet snapshot rm %[2]s" drops that`, draft.Name, kept.SnapshotID)
	return r.admin().removeAgentSandbox(ctx, draft.sandbox)
}

// setupDigest covers what is fixed when a sandbox is made.
func (r *agentRun) setupDigest() string {
	setup := fmt.Appendf(nil, "%q %q %v", r.profile.Name, r.request.Image, r.request.Resources)
	for i, other := range r.given.others {
		setup = fmt.Appendf(setup, " %q %v %q", r.given.mounts[i].Path, other.HostFolder, other.Hiding)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(setup))
}

func (r *agentRun) createSandbox(ctx context.Context, name, setup string) error {
	login := api.CreateWorkspaceRequest{InWorkspace: r.workspace(r.profile.Workspace()), Credentials: true}
	if _, err := r.CreateWorkspace(ctx, login); err != nil {
		return fmt.Errorf("%s: %w", login.Name, err)
	}
	request := r.request
	request.Name, request.Workspace, request.Env = name, name, r.profile.Env
	request.Mounts = append(slices.Clone(r.given.mounts), api.Mount{Workspace: login.Name, Path: r.profile.Login})
	request.Network, request.Renew, request.TimeoutS = new(true), new(true), agentIdleSeconds
	request.Metadata = map[string]string{agentLabel: r.profile.Name, agentSetupLabel: setup}
	sandbox, err := whilePulling(func() (api.Sandbox, error) { return r.CreateSandbox(ctx, request) })
	if err != nil {
		return err
	}
	if sandbox.Workspace != name || sandbox.Metadata[agentSetupLabel] != setup {
		return fmt.Errorf(`a sandbox that is no agent's has the name %s; choose another --draft, `+
			`or remove it with "sublet sandbox rm %[1]s"`, name)
	}
	r.sandbox = sandbox
	return nil
}

func (r *agentRun) undoStart(ctx context.Context, draft agentDraft, isFirstUse bool) {
	admin := r.admin()
	errs := []error{admin.dropBorrowedKeys(ctx, draft.Name)}
	if r.sandbox.SandboxID != "" && r.sandbox.SandboxID != draft.sandbox.SandboxID {
		errs = append(errs, admin.removeAgentSandbox(ctx, r.sandbox))
	}
	r.given.drop(ctx)
	for name, isNew := range map[string]bool{draft.Name: draft.CreatedAt.IsZero(), r.profile.Workspace(): isFirstUse} {
		if !isNew {
			continue
		}
		_, err := admin.DeleteWorkspace(ctx, r.workspace(name))
		if code := api.CodeOf(err); code != api.NotFound && code != api.InvalidArgument {
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		warn("cannot remove all that was made for the agent: %v", err)
	}
}

func (r *agentRun) announceAgent(draft agentDraft, keys agentKeys, isFirstUse bool) {
	switch last := draft.agent; {
	case last.Reason == api.ReasonLost:
		warn("its last agent was lost, as in a reboot, a rollback or a long sleep, and starts again")
	case last.Reason != "" && draft.sandbox.Keep != api.KeepFiles:
		warn(`its last agent has ended; "sublet sandbox logs %s %s" has what that printed`,
			draft.sandbox.SandboxID, last.ProcessID)
	}
	for _, variable := range keys.variables() {
		if r.env[variable] != keys.env[variable] {
			warn("%s stays outside; the agent gets a placeholder", variable)
		}
	}
	if isFirstUse || len(keys.addresses) == 0 {
		warn("a login that you make inside lasts in the workspace %s, and is in no snapshot or backup; "+
			"any code that runs in the sandbox can read it", r.profile.Workspace())
	}
}
