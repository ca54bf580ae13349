package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Job is the record of a job.
type Job struct {
	ID      string
	Project string
	Node    string
	Folder  string
	Status  api.Status
	Command string
	// Request is empty, unless an earlier version queued the job and kept what to run here, in clear.
	Request   string
	Workspace string
	Mounts    []api.Mount
	Metadata  Labels
	CreatedBy string
	CreatedAt time.Time
	StartedAt time.Time
	TimeoutS  int
	Detail    string
	HostRef   string
	PTY       bool
	// Build is nil unless it builds an image.
	Build *api.Build
	// Isolation means nothing for a job on an SSH host.
	Isolation api.Isolation
	Reach
	Resources api.Resources
	Ending
}

var jobs = newTable("jobs",
	"id", "project_id", "node", "jail", "status", "command", "request", "workspace", "metadata",
	"created_by", "created_at", "started_at", "timeout_s", "detail",
	"host_ref", "network", "allow_hosts", "deny_hosts", "resources", "pty", "mounts", "build", "isolation",
	"reason", "exit_code", "signal", "ended_at", "printed", "blocked", "limit_reached")

func (j *Job) fields() []any {
	return append([]any{
		&j.ID, &j.Project, &j.Node, &j.Folder, &j.Status, &j.Command, &j.Request, &j.Workspace, asJSON(&j.Metadata),
		&j.CreatedBy, instant{&j.CreatedAt}, instant{&j.StartedAt}, &j.TimeoutS, &j.Detail,
		&j.HostRef, &j.Network, asJSON(&j.AllowHosts), asJSON(&j.DenyHosts), asJSON(&j.Resources),
		&j.PTY, asJSON(&j.Mounts), asJSON(&j.Build), &j.Isolation,
	}, j.Ending.fields()...)
}

func (j *Job) key() string { return j.ID }

// CreateJob stores a new job of this node.
func (s *Store) CreateJob(j Job, receipt Receipt) error {
	j.Node = s.node
	remove := change{"DELETE FROM jobs WHERE id = $1", []any{j.ID}}
	labels := jobLabels.add(j.Project, j.ID, j.Metadata)
	return s.create(change{jobs.insert, j.fields()}, remove, j.ID, receipt, labels...)
}

// JobUpdate returns the write that stores what can change about a job.
func JobUpdate(j Job, events ...api.Event) Write {
	return update(change{`UPDATE jobs SET jail = $2, status = $3, request = $4, started_at = $5, detail = $6,
		build = $7, isolation = $8, reason = $9, exit_code = $10, signal = $11, ended_at = $12, printed = $13,
		blocked = $14, limit_reached = $15 WHERE id = $1 AND ended_at IS NULL`,
		append([]any{
			j.ID, j.Folder, j.Status, j.Request, instant{&j.StartedAt}, j.Detail, asJSON(&j.Build), j.Isolation,
		}, j.Ending.fields()...)},
		!j.At.IsZero(), events, deleteSealed(j.ID))
}

// Job returns one of a project's jobs.
func (s *Store) Job(ctx context.Context, project, id string) (Job, error) {
	return one[Job](ctx, s, jobs.selectAll+"WHERE id = $1 AND project_id = $2", id, project)
}

// Jobs lists a project's jobs.
func (s *Store) Jobs(ctx context.Context, project string, r api.ListJobsRequest) (api.List[Job], error) {
	q := search{
		table: jobs, index: jobLabels, project: project, column: "status", state: string(r.Status), labels: r.Metadata,
	}
	q.live = r.Status == api.StatusQueued || r.Status == api.StatusRunning
	q.ended = r.Status == api.StatusDone || r.Status == api.StatusFailed
	return find(ctx, s, q, r.Page, func(j Job) Labels { return j.Metadata })
}

// LiveJobs returns this node's jobs that have no end on record, each project's oldest first.
func (s *Store) LiveJobs(ctx context.Context) ([]Job, error) {
	return all[Job](ctx, s, jobs.selectAll+"WHERE "+liveOn+" ORDER BY project_id, id", s.node)
}

// ReplaceClearRequests stores the sealed requests of jobs, and leaves no trace of the ones in their records.
func (s *Store) ReplaceClearRequests(batch SealedBatch) error {
	err := s.transact(txOptions{durable: true}, func(tx transaction) error {
		for _, request := range batch.Records {
			erase := change{"UPDATE jobs SET request = '' WHERE id = $1", []any{request.Owner}}
			if _, err := tx.apply(erase); err != nil {
				return err
			}
		}
		return s.putSealed(tx, batch)
	})
	if err == nil {
		s.dropOldVersions()
	}
	return err
}

// AbandonQueues makes every queued job one that a server will find to be lost.
func (s *Store) AbandonQueues() error {
	return s.write(nil, change{query: "UPDATE jobs SET status = 'running' WHERE status = 'queued'"})
}
