package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Workspace is the record of a named folder.
type Workspace struct {
	ID        string
	Project   string
	Name      string
	Node      string
	CreatedAt time.Time
	Folder
}

// A Folder is the folder of the host, if any, that a workspace is made of.
type Folder struct {
	api.HostFolder
	api.Hiding
	// Draft is what counts, and Live is not stored. So a folder from before there were drafts is a live one.
	Draft bool `json:"draft,omitempty"`
	// Disposable marks a temporary draft that goes even with unapplied work, since a snapshot has that.
	Disposable bool `json:"disposable,omitempty"`
	// Detached marks the copy of a draft whose folder the project no longer had. It borrows nothing from there.
	Detached bool `json:"detached,omitempty"`
	// Credentials marks a workspace that holds logins, and so is in no snapshot and no backup.
	Credentials bool `json:"credentials,omitempty"`
}

// IsLive reports whether sandboxes work on the folder itself.
func (f Folder) IsLive() bool { return f.Path != "" && !f.Draft }

// WorkspacePrefix starts the id of every workspace.
const WorkspacePrefix = "wsp_"

// NewWorkspaceID returns the id for a workspace that is yet to be stored.
func NewWorkspaceID() string { return NewID(WorkspacePrefix) }

var workspaces = newTable("workspaces", "id", "project_id", "name", "node", "created_at", "host_folder")

func (w *Workspace) fields() []any {
	return []any{&w.ID, &w.Project, &w.Name, &w.Node, instant{&w.CreatedAt}, asJSON(&w.Folder)}
}

func (w *Workspace) key() string { return w.ID }

// CreateWorkspace stores a new workspace of this node.
func (s *Store) CreateWorkspace(id, project, name string, folder Folder) (Workspace, error) {
	w := Workspace{Folder: folder, ID: id, Project: project, Name: name, Node: s.node, CreatedAt: Now()}
	return w, s.write(nil, change{workspaces.insert, w.fields()})
}

// UpdateWorkspace stores the changes to a workspace's folder.
func (s *Store) UpdateWorkspace(w Workspace) error {
	return s.write(nil, change{"UPDATE workspaces SET host_folder = $2 WHERE id = $1", []any{w.ID, asJSON(&w.Folder)}})
}

// DeleteWorkspace forgets a workspace and its masks. Those of a folder of the host stay, as its files do.
// With an event, it returns when that would survive a power cut, so that the files can go.
func (s *Store) DeleteWorkspace(id string, events ...api.Event) error {
	return s.commit(txOptions{durable: len(events) > 0}, events, func(tx transaction) error {
		return applyAll(tx, change{"DELETE FROM workspaces WHERE id = $1", []any{id}}, deleteSealed(id))
	})
}

// Workspace returns one of a project's workspaces.
func (s *Store) Workspace(ctx context.Context, project, name string) (Workspace, error) {
	return one[Workspace](ctx, s, workspaces.selectAll+"WHERE project_id = $1 AND name = $2", project, name)
}

// WorkspaceWithID is [Store.Workspace] by id.
func (s *Store) WorkspaceWithID(ctx context.Context, project, id string) (Workspace, error) {
	return one[Workspace](ctx, s, workspaces.selectAll+"WHERE project_id = $1 AND id = $2", project, id)
}

// Workspaces lists a project's workspaces.
func (s *Store) Workspaces(ctx context.Context, project string, p api.Page) (api.List[Workspace], error) {
	return page[Workspace](ctx, s, p, nil, workspaces.selectAll+"WHERE project_id = $1", project)
}

// AllWorkspaces returns every project's workspaces on this node.
func (s *Store) AllWorkspaces(ctx context.Context) ([]Workspace, error) {
	return all[Workspace](ctx, s, workspaces.selectAll+"WHERE node = $1 ORDER BY project_id, name", s.node)
}
