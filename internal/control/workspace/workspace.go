// Package workspace keeps the named folders that outlive sandboxes.
//
// A workspace is an ordinary folder, workspaces/PROJECT/NAME in the state
// folder, with a record. It is made when it is first used. The admin can
// instead make one of a folder of the host, which Sublet then never changes or deletes itself.
package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/supply"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// Default is the workspace of a job that names none.
const Default = "default"

// A Service keeps all projects' workspaces. It is safe for concurrent use.
type Service struct {
	store    *store.Store
	supply   *supply.Supply
	launcher *jail.Launcher
	state    state.Folder
	folder   string
	trash    string

	// mu is held while a workspace is made or deleted, so that neither races with a use.
	mu        sync.Mutex
	users     map[key]int
	temporary map[key]temporary
	copies    map[string]int // in progress, by project
}

type key struct{ project, name string }

// Open returns the workspaces below a state folder, and settles deletions that were cut short.
func Open(ctx context.Context, folder state.Folder, s *store.Store, from *supply.Supply, launcher *jail.Launcher) (*Service, error) {
	w := &Service{
		store: s, supply: from, launcher: launcher, state: folder, folder: folder.Path(state.Workspaces), trash: folder.Path(state.Trash),
		users: map[key]int{}, temporary: map[key]temporary{}, copies: map[string]int{},
	}
	if err := errors.Join(os.MkdirAll(w.folder, 0o700), os.MkdirAll(w.trash, 0o700)); err != nil {
		return nil, err
	}
	return w, w.settleTrash(ctx)
}

// CheckName refuses what cannot name a workspace.
func CheckName(name string) error {
	if !project.ValidName(name) {
		return api.Errorf(api.InvalidArgument, "a workspace's name is %s", project.NameRule)
	}
	return nil
}

func (w *Service) path(k key) string { return filepath.Join(w.folder, k.project, k.name) }

// Hold keeps a workspace from being deleted until release is called. An empty name holds nothing.
func (w *Service) Hold(project, name string) (release func()) {
	k := key{project, name}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.users[k]++
	return sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.users[k]--; w.users[k] == 0 {
			delete(w.users, k)
			w.dropTemporary(k)
		}
	})
}

// Sandbox returns a fresh sandbox with a workspace at /work, and the workspace's record, or with
// scratch there if name is empty. The caller holds the workspace, and discards the sandbox.
func (w *Service) Sandbox(ctx context.Context, o supply.Order, name string) (j *jail.Jail, record store.Workspace, err error) {
	if name == "" {
		j, err = w.supply.Take(ctx, o)
		return j, record, err
	}
	k := key{o.Project, name}
	if record, err = w.ensure(ctx, k); err != nil {
		return nil, record, err
	}
	o.AsServer = record.Path != ""
	if j, err = w.supply.Take(ctx, o); err != nil {
		return nil, record, err
	}
	if record.Path == "" {
		err = j.BindWorkspace(w.path(k))
	} else {
		err = explainFolder(api.Unavailable, "the workspace's folder", j.BindFolder(ctx, hostFolder(record.HostFolder)))
	}
	if err != nil {
		w.supply.Discard(j)
		return nil, record, err
	}
	w.watch(j, record)
	return j, record, nil
}

// Adopt goes on measuring the files of a sandbox that an earlier server started, and which may be nil or dead.
// It returns the record of the workspace, if the sandbox lives and has one.
func (w *Service) Adopt(ctx context.Context, j *jail.Jail, project, name string, r api.Resources) (record store.Workspace, err error) {
	if j == nil || !j.Alive() {
		return record, nil
	}
	w.supply.Watch(j, r)
	if record, err = w.store.Workspace(ctx, project, name); err == nil {
		w.watch(j, record)
	} else if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return record, err
}

func (w *Service) watch(j *jail.Jail, record store.Workspace) {
	if record.ReadOnly {
		return
	}
	folder := cmp.Or(record.Path, w.path(key{record.Project, record.Name}))
	limit := func() int64 { return int64(w.supply.WorkspaceMB(record.Project)) << 20 }
	w.supply.Monitor.Watch(j, capacity.Area{Folder: folder, Inside: guestapi.WorkDir + "/", Limit: api.LimitWorkspace, Bytes: limit, Lasting: true})
}

// ensure makes a workspace if it is new, and readies its folder for the project's sandboxes.
func (w *Service) ensure(ctx context.Context, k key) (record store.Workspace, err error) {
	if err := CheckName(k.name); err != nil {
		return record, err
	}
	spec, err := w.supply.Spec(ctx, k.project)
	if err != nil {
		return record, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	record, err = w.store.Workspace(ctx, k.project, k.name)
	if errors.Is(err, store.ErrNotFound) {
		if err = makeFolder(w.path(k), spec.IDs); err == nil {
			record, err = w.store.CreateWorkspace(k.project, k.name, api.HostFolder{})
		}
		if err != nil {
			_ = os.Remove(w.path(k)) // unless the operator has put files there
		}
	}
	if err == nil && record.Node != w.store.Node() {
		err = store.ErrRaced
	}
	if err != nil || record.Path != "" {
		return record, err
	}
	return record, claimFolder(w.path(k), spec.IDs)
}

// Claim makes a workspace that is new to a cluster. It returns [store.ErrRaced] if another node has it.
func (w *Service) Claim(ctx context.Context, project, name string) error {
	if name == "" || w.supply.Cluster == nil {
		return nil
	}
	_, err := w.ensure(ctx, key{project, name})
	return err
}

// Create makes a workspace, or returns it if it exists.
func (w *Service) Create(ctx context.Context, caller project.Caller, r api.CreateWorkspaceRequest) (api.Workspace, error) {
	if r.HostFolder != (api.HostFolder{}) {
		record, err := w.addFolder(ctx, caller, r)
		return w.show(record), err
	}
	record, err := w.ensure(ctx, key{r.ProjectID, r.Name})
	return w.show(record), err
}

// Get returns one workspace.
func (w *Service) Get(ctx context.Context, project, name string) (api.Workspace, error) {
	record, err := w.find(ctx, project, name)
	return w.show(record), err
}

// List returns a project's workspaces.
func (w *Service) List(ctx context.Context, project string, page api.Page) (api.List[api.Workspace], error) {
	records, err := w.store.Workspaces(ctx, project, page)
	return store.Show(records, w.show), err
}

func (w *Service) find(ctx context.Context, project, name string) (store.Workspace, error) {
	record, err := w.store.Workspace(ctx, project, name)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound, "the project has no workspace of that name; list its workspaces to see which exist")
	} else if err == nil && record.Node != w.store.Node() {
		err = store.ErrRaced
	}
	return record, err
}

func (w *Service) show(record store.Workspace) api.Workspace {
	w.mu.Lock()
	defer w.mu.Unlock()
	return api.Workspace{Name: record.Name, HostFolder: record.HostFolder, InUse: w.users[key{record.Project, record.Name}] > 0, CreatedAt: record.CreatedAt}
}
