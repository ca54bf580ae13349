package job

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/store"
)

// view waits as long as v says, and returns the job with its output.
func (s *Service) view(ctx context.Context, j *job, v api.JobView) (api.Job, error) {
	if v.Wait > 0 {
		j.process.Wait(ctx, seconds(v.Wait))
	}
	// The record is read first, so that an ended job's output is complete.
	shown := api.Job{JobSummary: summarize(j.Record())}
	tailBytes := 0
	if shown.Reason != "" {
		<-j.process.Done()
		if j.process.Size()-v.ResultOffset > int64(v.MaxBytes) {
			tailBytes = v.MaxBytes / 4
		}
	}
	query := api.OutputQuery{Cursor: v.ResultOffset, Bounded: api.Bounded{MaxBytes: v.MaxBytes - tailBytes}}
	out, err := j.process.Output(ctx, query)
	if err != nil {
		return api.Job{}, err
	}
	shown.Output = process.Join(out.Chunks, "")
	shown.NextOffset = out.Cursor
	shown.More = out.More
	shown.DroppedBytes = out.DroppedBytes
	shown.Lossy = out.Lossy
	shown.Blocked = out.Blocked
	shown.Note = out.Note
	if shown.Reason == "" {
		shown.Note = "The job has not ended. Call executor_job with wait, and with next_offset as result_offset."
	}
	if shown.Reason == api.ReasonTimeout {
		shown.Note = "The job was killed at its timeout. Run it again with a larger timeout."
		if shown.Workspace != "" {
			shown.Note += " What it wrote to /work is still in the workspace."
		}
	}
	if shortage := s.Provisioner.Sandboxes.Monitor.Shortage(); shortage != nil && shown.Status == api.StatusQueued {
		shown.Note += " It is queued because " + shortage.Message + "."
	}
	if node := j.Record().Node; node != "" && node != s.Store.Node() {
		shown.Note = "Its output is on the node " + node + ", which is down."
	}
	if out.More && tailBytes > 0 {
		var lossy bool
		shown.Tail, lossy, err = j.process.Tail(out.Cursor, tailBytes)
		shown.Lossy = shown.Lossy || lossy
	}
	if !shown.Network && shown.HostRef == "" && network.WantedNetwork(shown.Outcome, shown.Output+shown.Tail) {
		shown.Note = network.OfflineHint
	}
	return shown, err
}

func summarize(r store.Job) api.JobSummary {
	if r.HostRef != "" {
		r.Isolation = ""
	}
	return api.JobSummary{
		JobID: r.ID, Status: r.Status, Outcome: process.Outcome(r.Ending.Ending), Detail: r.Detail,
		Command: r.Command, Workspace: r.Workspace, Mounts: r.Mounts, Metadata: r.Metadata, CreatedBy: r.CreatedBy,
		HostRef: r.HostRef, Build: r.Build, Network: r.Network, PTY: r.PTY, Isolation: r.Isolation,
		Blocked:   api.Blocked{BlockedHosts: r.Blocked},
		CreatedAt: r.CreatedAt, StartedAt: store.Optional(r.StartedAt), EndedAt: store.Optional(r.At),
	}
}
