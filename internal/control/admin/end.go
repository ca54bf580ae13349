package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/store"
)

// An Ending selects work to end. The zero Ending selects none.
type Ending struct {
	// All selects the work of every project. Sandboxes that sleep, or are on disk, keep their files.
	All     bool   `json:"all,omitempty"`
	Project string `json:"project,omitempty"`
	// Token also selects the processes that it has started in the sandboxes of others.
	Token string `json:"token,omitempty"`
	// Labels, unless nil, selects only sandboxes, and has them listed.
	Labels map[string]string `json:"labels,omitzero"`
	// Purge deletes the project's workspaces and output afterwards.
	Purge bool `json:"purge,omitempty"`
}

// Ended is what an [Ending] has found.
type Ended struct {
	api.Stopped
	Processes int           `json:"processes"`
	Listed    []api.Sandbox `json:"listed"`
}

func (e *Ended) add(other Ended) {
	e.Sandboxes += other.Sandboxes
	e.Jobs += other.Jobs
	e.Processes += other.Processes
	e.Listed = append(e.Listed, other.Listed...)
}

// End ends work on every node that is not down.
func (s *Service) End(ctx context.Context, e Ending) (Ended, error) {
	all, err := s.EndHere(ctx, e)
	others, othersErr := cluster.AskAll[Ended](ctx, s.Cluster, cluster.End, e)
	for _, other := range others {
		all.add(other)
	}
	slices.SortFunc(all.Listed, func(a, b api.Sandbox) int { return cmp.Compare(b.SandboxID, a.SandboxID) })
	return all, errors.Join(err, othersErr)
}

// EndHere ends work on this node.
func (s *Service) EndHere(ctx context.Context, e Ending) (ended Ended, err error) {
	if !e.All && e.Project == "" && e.Token == "" {
		return Ended{}, errors.New("the ending names no project and no token")
	}
	if e.Labels != nil {
		return Ended{Listed: s.Sandboxes.TerminateMatching(e.Project, e.Labels).Data}, nil
	}
	match := func(project, token string) bool {
		return cmp.Or(e.Project, project) == project && cmp.Or(e.Token, token) == token
	}
	var jobsErr, processesErr error
	ended.Jobs, jobsErr = s.Jobs.CancelWhere(ctx, match)
	if e.All {
		ended.Sandboxes = s.Sandboxes.EndProcesses(func(r *store.Sandbox) bool { return r.Sleeps })
	} else {
		ended.Sandboxes = s.Sandboxes.TerminateWhere(match)
	}
	if e.Token != "" {
		ended.Processes, processesErr = s.Sandboxes.KillProcessesOf(ctx, e.Token)
	}
	if err := errors.Join(jobsErr, processesErr); err != nil || !e.Purge {
		return ended, err
	}
	return ended, errors.Join(s.Workspaces.DeleteFolders(e.Project), s.Retention.DeleteCommandsOf(ctx, e.Project))
}
