package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Sandbox is the record of a lease.
type Sandbox struct {
	ID        string
	Project   string
	Name      string
	Node      string
	Folder    string
	State     api.State
	EndReason api.EndReason
	Isolation api.Isolation
	Origin
	Workspace             string
	Mounts                []api.Mount
	Metadata              Labels
	Features              api.Features
	Renew, Entrypoint     bool
	AutoPause, AutoResume bool
	Ports                 api.PortSettings
	TimeoutS              int
	CreatedBy             string
	CreatedAt             time.Time
	TimeoutAt             time.Time
	PausedAt              time.Time
	EndedAt               time.Time
	Reach
	Resources api.Resources
	Enforced  []api.Limit
	Rest
	// These are as of its end.
	Blocked []string
	Usage   api.Usage
}

// Rest is how a sandbox outlasts its processes.
type Rest struct {
	// Sleeps says that it pauses when its lease runs out, and resumes when it is wanted.
	Sleeps bool
	// Idle says that it has fallen asleep so, with no port open. Its memory is then not kept for long.
	Idle bool
	// OnDisk says that it has files, and no guest. If its state is running, it is about to be restarted.
	OnDisk bool
	// Hibernated says that it is on disk with an image of its memory, from which its processes carry on.
	Hibernated bool
	// KeptBytes is what its files count toward its project's disk.
	KeptBytes int64
	// Untold is what its caller has yet to be told of the processes that it has lost.
	Untold string
	// RollingFrom is set until a rollback is complete. It is the snapshot of the files that are being replaced.
	RollingFrom string
}

// Forever is how long a sandbox that has a name may stay paused. Timers take it, and so does any format of a date.
const Forever = 100 * 365 * 24 * time.Hour

// Lasts reports whether a live sandbox keeps its files if its processes die, as in a reboot.
func (b *Sandbox) Lasts() bool {
	return b.State == api.StatePaused || b.AutoPause || b.Sleeps || b.OnDisk
}

// lasts is [Sandbox.Lasts] in SQL.
const lasts = "(state = 'paused' OR auto_pause OR sleeps OR on_disk)"

// An Origin is what a sandbox's files start as. The zero Origin is the host image.
type Origin struct {
	// Image is its name, and Layer the folder of an unpacked one.
	Image, Layer string
	Snapshot     string
}

// A Reach is what a sandbox or a job may connect to.
type Reach struct {
	Network    bool
	AllowHosts []string // nil for all that its project allows
	DenyHosts  []string
}

var sandboxes = newTable("sandboxes",
	"id", "project_id", "node", "jail", "state", "end_reason", "image", "workspace", "metadata",
	"root_user", "writable_system", "renew", "timeout_s", "created_by", "created_at", "timeout_at", "ended_at",
	"network", "allow_hosts", "blocked", "resources", "enforced", "hard_disk_limit", "final_usage",
	"layer", "snapshot_id", "sudo", "can_pause", "auto_pause", "paused_at", "auto_resume", "ports", "deny_hosts",
	"mounts", "name", "sleeps", "idle", "on_disk", "kept_bytes", "untold", "rolling_from", "entrypoint",
	"isolation", "memory_snapshot", "hibernated")

func (b *Sandbox) fields() []any {
	return []any{
		&b.ID, &b.Project, &b.Node, &b.Folder, &b.State, &b.EndReason, &b.Image, &b.Workspace, asJSON(&b.Metadata),
		&b.Features.RootUser, &b.Features.WritableSystem, &b.Renew, &b.TimeoutS, &b.CreatedBy,
		instant{&b.CreatedAt}, instant{&b.TimeoutAt}, instant{&b.EndedAt},
		&b.Network, asJSON(&b.AllowHosts), asJSON(&b.Blocked),
		asJSON(&b.Resources), asJSON(&b.Enforced), &b.Features.HardDiskLimit, asJSON(&b.Usage),
		&b.Layer, &b.Snapshot, &b.Features.Sudo, &b.Features.Pause, &b.AutoPause, instant{&b.PausedAt},
		&b.AutoResume, asJSON(&b.Ports), asJSON(&b.DenyHosts), asJSON(&b.Mounts),
		&b.Name, &b.Sleeps, &b.Idle, &b.OnDisk, &b.KeptBytes, &b.Untold, &b.RollingFrom, &b.Entrypoint,
		&b.Isolation, &b.Features.MemorySnapshot, &b.Hibernated,
	}
}

func (b *Sandbox) key() string { return b.ID }

// CreateSandbox stores a new sandbox of this node.
func (s *Store) CreateSandbox(b Sandbox, receipt Receipt, inherited ...Process) error {
	b.Node = s.node
	remove := change{"DELETE FROM sandboxes WHERE id = $1", []any{b.ID}}
	more := append(sandboxLabels.add(b.Project, b.ID, b.Metadata), insertProcesses(inherited...)...)
	return s.create(change{sandboxes.insert, b.fields()}, remove, b.ID, receipt, more...)
}

// SandboxUpdate returns the write that stores what can change about a sandbox.
func SandboxUpdate(b Sandbox, events ...api.Event) Write {
	return update(change{
		`UPDATE sandboxes SET state = $2, end_reason = $3, timeout_s = $4, timeout_at = $5, ended_at = $6,
			blocked = $7, final_usage = $8, paused_at = $9, ports = $10,
			idle = $11, on_disk = $12, kept_bytes = $13, untold = $14, rolling_from = $15,
			root_user = $16, writable_system = $17, sudo = $18, can_pause = $19, hard_disk_limit = $20, enforced = $21,
			isolation = $22, memory_snapshot = $23, hibernated = $24
			WHERE id = $1 AND ended_at IS NULL`,
		[]any{
			b.ID, b.State, b.EndReason, b.TimeoutS, instant{&b.TimeoutAt}, instant{&b.EndedAt},
			asJSON(&b.Blocked), asJSON(&b.Usage), instant{&b.PausedAt}, asJSON(&b.Ports),
			b.Idle, b.OnDisk, b.KeptBytes, b.Untold, b.RollingFrom,
			b.Features.RootUser, b.Features.WritableSystem, b.Features.Sudo, b.Features.Pause, b.Features.HardDiskLimit,
			asJSON(&b.Enforced), b.Isolation, b.Features.MemorySnapshot, b.Hibernated,
		},
	}, !b.EndedAt.IsZero(), events, deleteSealed(b.ID))
}

// RollBack durably stores, in one transaction, the snapshot of a sandbox's present and the sandbox's new origin.
// The receipt's key comes to stand for that snapshot, and its sealed env replaces the sandbox's.
func (s *Store) RollBack(present Snapshot, b Sandbox, receipt Receipt, inherited ...Process) error {
	present.Node = s.node
	origin := change{
		"UPDATE sandboxes SET image = $2, layer = $3, snapshot_id = $4 WHERE id = $1",
		[]any{b.ID, b.Image, b.Layer, b.Snapshot},
	}
	more := append(insertProcesses(inherited...), origin)
	write := s.withReceipt(change{snapshots.insert, present.fields()}, present.ID, receipt, more...)
	return s.commitAfterDeferred(txOptions{fenced: true, durable: true}, inOrder(SandboxUpdate(b), write))
}

// SetReach stores what a sandbox may connect to.
func (s *Store) SetReach(id string, r Reach, receipt Receipt) error {
	return s.writeWithReceipt(change{
		"UPDATE sandboxes SET network = $2, allow_hosts = $3, deny_hosts = $4 WHERE id = $1",
		[]any{id, r.Network, asJSON(&r.AllowHosts), asJSON(&r.DenyHosts)},
	}, id, receipt)
}

// Sandbox returns one of a project's sandboxes.
func (s *Store) Sandbox(ctx context.Context, project, id string) (Sandbox, error) {
	return one[Sandbox](ctx, s, sandboxes.selectAll+"WHERE id = $1 AND project_id = $2", id, project)
}

// SandboxNamed returns the project's live sandbox of a name, or else the last that had it.
func (s *Store) SandboxNamed(ctx context.Context, project, name string) (Sandbox, error) {
	return one[Sandbox](ctx, s, sandboxes.selectAll+sandboxNamed, project, name)
}

// sandboxNamed repeats the condition of its index.
const sandboxNamed = `WHERE project_id = $1 AND name = $2 AND name <> ''
	ORDER BY ended_at IS NULL DESC, id DESC LIMIT 1`

// ProjectOfSandbox returns whose a sandbox is.
func (s *Store) ProjectOfSandbox(ctx context.Context, id string) (string, error) {
	return value[string](ctx, s, "SELECT project_id FROM sandboxes WHERE id = $1", id)
}

// Sandboxes lists a project's sandboxes.
func (s *Store) Sandboxes(ctx context.Context, project string, r api.ListSandboxesRequest) (api.List[Sandbox], error) {
	q := search{table: sandboxes, index: sandboxLabels, project: project, column: "state", labels: r.Metadata}
	switch r.State {
	case "", api.StateRunning, api.StatePaused:
		q.live = true
		q.state = string(r.State)
	case api.StateTerminated, api.StateFailed:
		q.ended = true
		q.state = string(r.State)
	}
	return find(ctx, s, q, r.Page, func(b Sandbox) Labels { return b.Metadata })
}

// LiveSandboxes returns this node's sandboxes that have no end on record.
func (s *Store) LiveSandboxes(ctx context.Context) ([]Sandbox, error) {
	return all[Sandbox](ctx, s, sandboxes.selectAll+"WHERE "+liveOn, s.node)
}

// liveOn finds the sandboxes, or the jobs, that are live on a node.
const liveOn = "ended_at IS NULL AND node = $1"
