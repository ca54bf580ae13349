// Package workspace keeps the named folders that outlive sandboxes.
//
// A workspace is an ordinary folder, workspaces/PROJECT/NAME in the state
// folder, with a record. It is made when it is first used. The admin can
// instead make one of a folder of the host: a draft of it, or the live folder itself, which Sublet never deletes.
package workspace

import (
	"context"
	"errors"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// Default is the workspace of a job that names none.
const Default = "default"

// A Service keeps all projects' workspaces. It is safe for concurrent use.
type Service struct {
	Store    *store.Store
	Projects *project.Directory
	Trees    *trees.Store
	State    state.Folder
	Space    ids.Space
	Mounter  *rootfs.Mounter
	Drafts   *draft.Store
	// MaxBytes returns what each of a project's workspaces may hold.
	MaxBytes func(project string) int64
	// Clustered says that other nodes may make the same workspace.
	Clustered bool

	mu sync.Mutex
	// resting counts those of the users that are sandboxes on disk.
	users, resting map[key]int
	temporary      map[key]temporary
	// locked has the workspaces that are being made, readied or deleted. Each channel is closed when that is done.
	locked map[key]chan struct{}
	// dropping has the temporary drafts that are being looked at, in the same way.
	dropping map[key]chan struct{}
	// open has, by id, the drafts that have been used.
	open map[string]*openDraft
}

type key struct{ project, name string }

func (k key) tree() trees.Key { return trees.Workspace(k.project, k.name) }

// Prepare makes the service ready for calls, and settles the deletions that a crash has cut short.
func (w *Service) Prepare(ctx context.Context) error {
	w.users = map[key]int{}
	w.resting = map[key]int{}
	w.temporary = map[key]temporary{}
	w.locked = map[key]chan struct{}{}
	w.dropping = map[key]chan struct{}{}
	w.open = map[string]*openDraft{}
	return w.settleTrash(ctx)
}

// lock keeps others from making, readying or deleting one workspace. It is taken before mu.
func (w *Service) lock(k key) (unlock func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.locked[k] != nil {
		unlocked := w.locked[k]
		w.mu.Unlock()
		<-unlocked
		w.mu.Lock()
	}
	w.locked[k] = make(chan struct{})
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		close(w.locked[k])
		delete(w.locked, k)
	}
}

// CheckName refuses what cannot name a workspace.
func CheckName(name string) error {
	if !project.ValidName(name) {
		return api.Errorf(api.InvalidArgument, "a workspace's name is %s", project.NameRule)
	}
	return nil
}

// Hold keeps a workspace from being deleted until release is called. An empty name holds nothing.
func (w *Service) Hold(project, name string) (release func()) {
	return w.hold(key{project, name}, true)
}

// hold is [Service.Hold]. A temporary workspace goes after a use, and not after a mere look.
func (w *Service) hold(k key, isUse bool) (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.users[k]++
	if t, found := w.temporary[k]; found && isUse {
		t.used = true
		w.temporary[k] = t
	}
	return sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.users[k]--
		if w.users[k] > 0 {
			return
		}
		delete(w.users, k)
		if isUse || w.temporary[k].used {
			w.dropTemporary(k)
		}
	})
}

// Ensure makes a workspace if it is new, and readies its folder for the project's sandboxes.
func (w *Service) Ensure(ctx context.Context, project, name string) (store.Workspace, error) {
	return w.ensure(ctx, project, name, false)
}

// ensure is [Service.Ensure]. With onlyNew, it refuses a workspace that exists.
func (w *Service) ensure(ctx context.Context, project, name string, onlyNew bool) (store.Workspace, error) {
	if err := CheckName(name); err != nil {
		return store.Workspace{}, err
	}
	owner, err := w.idsOf(ctx, project)
	if err != nil {
		return store.Workspace{}, err
	}
	k := key{project, name}
	defer w.lock(k)()
	record, err := w.Store.Workspace(ctx, project, name)
	if errors.Is(err, store.ErrNotFound) {
		record, err = w.create(k, owner)
	} else if err == nil && onlyNew {
		return store.Workspace{}, api.Errorf(api.Conflict, "the name %s is taken; choose another", name)
	}
	if err == nil && record.Node != w.Store.Node() {
		err = store.ErrRaced
	}
	if err != nil || record.Path != "" {
		return record, err
	}
	if record.Credentials && w.Space.Rootless() {
		owner = ids.Range{} // the server's own id, as in a draft, beside which it is mounted
	}
	return record, w.Trees.ClaimWorkspace(k.tree(), owner)
}

func (w *Service) create(k key, owner ids.Range) (record store.Workspace, err error) {
	err = w.Trees.CreateWorkspace(k.tree(), owner)
	if err == nil {
		record, err = w.Store.CreateWorkspace(store.NewWorkspaceID(), k.project, k.name, store.Folder{})
	}
	if err != nil {
		w.Trees.RemoveIfEmpty(k.tree())
	}
	return record, err
}

func (w *Service) idsOf(ctx context.Context, project string) (ids.Range, error) {
	policy, err := w.Projects.Policy(ctx, project)
	if err != nil {
		return ids.Range{}, err
	}
	return w.Space.Range(policy.Slot), nil
}

// Claim makes a workspace that is new to a cluster. It returns [store.ErrRaced] if another node has it.
func (w *Service) Claim(ctx context.Context, project, name string) error {
	if name == "" || !w.Clustered {
		return nil
	}
	_, err := w.Ensure(ctx, project, name)
	return err
}

// Create makes a workspace, or returns it if it exists.
func (w *Service) Create(
	ctx context.Context, caller project.Caller, r api.CreateWorkspaceRequest,
) (api.Workspace, error) {
	isFolder := r.HostFolder != (api.HostFolder{}) || len(r.Hide)+len(r.Show) > 0
	if isFolder && r.Credentials {
		return api.Workspace{}, api.Errorf(api.InvalidArgument,
			"credentials is for a workspace that the server keeps; leave out path and its options")
	}
	if isFolder && r.OnlyNew {
		return api.Workspace{}, api.Errorf(api.InvalidArgument, "only_new does not go with path and its options")
	}
	if isFolder {
		return w.addFolder(ctx, caller, r)
	}
	record, err := w.ensure(ctx, r.ProjectID, r.Name, r.OnlyNew)
	if err == nil && r.Credentials {
		record, err = w.markCredentials(ctx, key{r.ProjectID, r.Name})
	}
	return w.show(record), err
}

// Get returns one workspace.
func (w *Service) Get(ctx context.Context, project, name string) (api.Workspace, error) {
	record, err := w.Find(ctx, project, name)
	return w.show(record), err
}

// List returns a project's workspaces.
func (w *Service) List(ctx context.Context, project string, page api.Page) (api.List[api.Workspace], error) {
	w.awaitDrops(ctx, project)
	records, err := w.Store.Workspaces(ctx, project, page)
	return store.Show(records, w.show), err
}

// Find returns the record of one of this node's workspaces.
func (w *Service) Find(ctx context.Context, project, name string) (store.Workspace, error) {
	record, err := w.Store.Workspace(ctx, project, name)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			"the project has no workspace of that name; list its workspaces to see which exist")
	} else if err == nil && record.Node != w.Store.Node() {
		err = store.ErrRaced
	}
	return record, err
}

// CheckKept refuses a workspace that is missing, is made of a folder of the host, or lacks the id, if one is given.
func (w *Service) CheckKept(ctx context.Context, at api.InWorkspace, id string) error {
	record, err := w.Find(ctx, at.ProjectID, at.Name)
	switch {
	case err != nil:
		return err
	case id != "" && id != record.ID:
		return api.Errorf(api.NotFound, "the workspace of that name has another id")
	case record.Path != "":
		return api.Errorf(api.Conflict,
			"the workspace is made of a folder of the host; reach its files through a sandbox, or as an archive")
	}
	return nil
}

func (w *Service) show(record store.Workspace) api.Workspace {
	w.mu.Lock()
	defer w.mu.Unlock()
	return showRecord(record, w.users[key{record.Project, record.Name}] > 0)
}

func showRecord(record store.Workspace, inUse bool) api.Workspace {
	record.Live = record.IsLive()
	return api.Workspace{
		WorkspaceID: record.ID, Name: record.Name, HostFolder: record.HostFolder, Hiding: record.Hiding,
		InUse: inUse, Credentials: record.Credentials, CreatedAt: record.CreatedAt,
	}
}
