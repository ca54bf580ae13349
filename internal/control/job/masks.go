package job

import (
	"context"
	"log/slog"

	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/jail"
)

// joinMasks makes the job's sandbox one to which masks flow.
func (j *job) joinMasks(sandbox *jail.Jail, mounts []masks.Mount) *masks.Member {
	record := j.snapshot()
	tell := func(secrets []guestapi.Secret) error {
		// A lease with no deadline changes nothing else for a job, in a guest of any version.
		_, err := sandbox.Call(context.Background(), guestapi.Request{Lease: &guestapi.Lease{Env: guestapi.Env{Secrets: secrets}}})
		return err
	}
	member := j.service.Masks.Join(masks.Sandbox{Project: record.Project, ID: record.ID, Mounts: mounts, Tell: tell})
	j.masks.Store(member)
	return member
}

// restoreMasks tells an adopted guest what an earlier server may not have.
func (j *job) restoreMasks(ctx context.Context) error {
	err := j.masks.Load().Start(ctx, nil)
	if err != nil && j.process.Ending().Reason == "" {
		slog.Warn("cannot give a job its masks", "job", j.process.ID, "error", err)
	}
	return err
}
