package admin

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"

	"github.com/sublet-sh/sublet/internal/control/job"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/control/recipe"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

// The answer goes into a model's context, so it is kept short.
const (
	maxWorkspaces   = 100
	maxJobs         = 5
	maxSnapshots    = 10
	maxImages       = 20
	maxCommandBytes = 200
)

// An Overview tells an agent all that it needs for a right first call. It is safe for concurrent use.
type Overview struct {
	Store       *store.Store
	Projects    *project.Directory
	Provisioner *provision.Provisioner
	Sandboxes   *lease.Service
	Jobs        *job.Service
	Recipes     *recipe.Book
}

// Describe returns the overview of the caller's project.
func (s *Overview) Describe(ctx context.Context, caller project.Caller) (api.Overview, error) {
	policy, err := s.Projects.Policy(ctx, caller.Project)
	if err != nil {
		return api.Overview{}, err
	}
	sandboxes, sandboxesErr := s.Sandboxes.Slots.Overall(ctx, caller.Project)
	jobs, queueErr := s.Jobs.Slots.Overall(ctx, caller.Project)
	origin := s.Provisioner.Catalog.Default(ctx, policy)
	isolation := caller.Defaults.Isolation.AtLeast(policy.Limits.MinIsolation)
	o := api.Overview{
		ProjectID: caller.Project, Network: policy.Grants.Has(api.GrantEgress),
		AllowHosts: append([]string{}, policy.Network.AllowHosts...),
		SSHHosts:   []api.SSHHost{}, Features: s.Provisioner.Features(origin, isolation),
		AllowImages: policy.Limits.AllowImages, Defaults: caller.Defaults.Defaults,
		Limits: api.Room{
			MaxSandboxes: sandboxes.Limit, Sandboxes: sandboxes.Held,
			MaxJobs: jobs.Limit, RunningJobs: jobs.Held, QueuedJobs: jobs.Waiting, LogCapBytes: s.Jobs.Logs.Cap,
			MinIsolation: policy.Limits.MinIsolation,
		},
	}
	o.Limits.Default, o.Limits.Ceiling = s.Provisioner.Bounds(policy.Limits)
	o.Limits.Enforced = s.Provisioner.Enforced()
	o.Limits.WorkspaceMB = s.Provisioner.WorkspaceMB(caller.Project)
	grants, grantsErr := s.Store.Grants(ctx, caller.Project)
	workspaces, workspacesErr := s.Store.Workspaces(ctx, caller.Project, api.Page{Limit: maxWorkspaces})
	o.Grants = store.Show(api.List[store.Grant]{Data: grants}, project.ShowGrant).Data
	o.Workspaces = store.Show(workspaces, func(w store.Workspace) string { return w.Name }).Data
	for _, host := range policy.SSHHosts {
		o.SSHHosts = append(o.SSHHosts, api.SSHHost{
			HostRef: host.HostRef, Address: host.Address, User: host.User, Secret: host.Secret,
		})
	}
	secretsErr := s.addSecrets(ctx, policy, &o)
	var jobsErr, toolsErr, recipesErr error
	o.Jobs, jobsErr = s.recentJobs(ctx, caller)
	o.Tools, toolsErr = s.Provisioner.Tools(ctx, caller.Project, origin)
	o.Recipes, recipesErr = s.Recipes.For(ctx, o)
	snapshotsErr := s.addKept(ctx, policy, &o)
	return o, errors.Join(
		sandboxesErr, queueErr, grantsErr, workspacesErr, secretsErr, jobsErr, toolsErr, recipesErr, snapshotsErr)
}

func (s *Overview) addKept(ctx context.Context, policy *project.Policy, o *api.Overview) error {
	newest, listErr := s.Provisioner.Catalog.Snapshots(ctx, api.ListSnapshotsRequest{
		InProject: api.InProject{ProjectID: policy.ID}, Page: api.Page{Limit: maxSnapshots},
	})
	built, builtErr := s.Store.BuiltImages(ctx, policy.ID, "", api.Page{Limit: maxImages})
	o.Images = store.Show(built, func(i store.BuiltImage) string { return i.Name }).Data
	all, tallyErr := s.Store.TallyKept(ctx, policy.ID)
	o.Snapshots = newest.Data
	o.Limits.SnapshotBytes = all.Bytes
	o.Limits.MaxSnapshotMB = s.Provisioner.Catalog.LimitMB(policy.Limits)
	return errors.Join(listErr, builtErr, tallyErr)
}

// addSecrets lists the secrets that the project's grant covers.
func (s *Overview) addSecrets(ctx context.Context, policy *project.Policy, o *api.Overview) error {
	o.Secrets = []string{}
	o.SecretHosts = map[string][]string{}
	terms, refusal := policy.Grants.Find(api.GrantSecrets)
	records, err := s.Store.SecretsOf(ctx, policy.ID)
	for _, record := range records {
		switch reference := api.VaultScheme + record.Name; {
		case refusal != nil || !project.GrantCovers(terms, record.Name):
		case record.ProjectOwned: // which no variable can refer to
		case admission.IsSSHOnly(policy, record):
			o.SSHOnlySecrets = append(o.SSHOnlySecrets, record.Name)
		case record.Sealed:
			o.Secrets = append(o.Secrets, api.AgentScheme+record.Name)
		default:
			o.Secrets = append(o.Secrets, reference)
			if record.Hosts != nil {
				o.SecretHosts[reference] = record.Hosts
			} else if !record.Masked {
				o.UnmaskedSecrets = append(o.UnmaskedSecrets, reference)
			}
		}
	}
	return err
}

func (s *Overview) recentJobs(ctx context.Context, caller project.Caller) ([]api.JobSummary, error) {
	if !caller.Grants.Has(api.GrantRun) {
		return []api.JobSummary{}, nil
	}
	list, err := s.Jobs.List(ctx, api.ListJobsRequest{
		InProject: api.InProject{ProjectID: caller.Project}, Page: api.Page{Limit: maxJobs},
	})
	for i := range list.Data {
		list.Data[i].Command = text.Start(list.Data[i].Command, maxCommandBytes)
	}
	return list.Data, err
}
