// Package overview tells an agent all that it needs for a right first call.
package overview

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/grant"
	"github.com/sublet-sh/sublet/internal/core/job"
	"github.com/sublet-sh/sublet/internal/core/lease"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/supply"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

// The answer goes into a model's context, so it is kept short.
const (
	maxWorkspaces   = 100
	maxJobs         = 5
	maxCommandBytes = 200
)

// A Service writes overviews. It is safe for concurrent use.
type Service struct {
	Store     *store.Store
	Projects  *project.Directory
	Supply    *supply.Supply
	Sandboxes *lease.Service
	Jobs      *job.Service
}

// Describe returns the overview of the caller's project.
func (s *Service) Describe(ctx context.Context, caller project.Caller) (api.Overview, error) {
	policy, err := s.Projects.Policy(ctx, caller.Project)
	if err != nil {
		return api.Overview{}, err
	}
	sandboxes, jobs := s.Sandboxes.Slots.Usage(caller.Project), s.Jobs.Slots.Usage(caller.Project)
	o := api.Overview{
		ProjectID: caller.Project, AllowHosts: append([]string{}, policy.Network.AllowHosts...), Features: s.Supply.Features(), Defaults: caller.Defaults.Defaults,
		Limits: api.Room{
			MaxSandboxes: sandboxes.Limit, Sandboxes: sandboxes.Held,
			MaxJobs: jobs.Limit, RunningJobs: jobs.Held, QueuedJobs: jobs.Waiting, LogCapBytes: s.Jobs.Logs.Cap,
		},
	}
	grants, grantsErr := s.Store.Grants(ctx, caller.Project)
	workspaces, workspacesErr := s.Store.Workspaces(ctx, caller.Project, api.Page{Limit: maxWorkspaces})
	o.Grants = store.Show(api.List[store.Grant]{Data: grants}, grant.Show).Data
	o.Workspaces = store.Show(workspaces, func(w store.Workspace) string { return w.Name }).Data
	var secretsErr, jobsErr, toolsErr error
	o.Secrets, secretsErr = s.usableSecrets(ctx, caller)
	o.Jobs, jobsErr = s.recentJobs(ctx, caller)
	o.Tools, toolsErr = s.Supply.Tools(ctx, caller.Project)
	o.Recipes = recipes(o)
	return o, errors.Join(grantsErr, workspacesErr, secretsErr, jobsErr, toolsErr)
}

func (s *Service) usableSecrets(ctx context.Context, caller project.Caller) ([]string, error) {
	records, err := s.Store.SecretsOf(ctx, caller.Project)
	references := []string{}
	if terms, refusal := caller.Grants.Find(api.GrantSecrets); refusal == nil {
		for _, record := range records {
			if grant.Covers(terms, record.Name) {
				references = append(references, api.VaultScheme+record.Name)
			}
		}
	}
	return references, err
}

func (s *Service) recentJobs(ctx context.Context, caller project.Caller) ([]api.JobSummary, error) {
	if !caller.Grants.Has(api.GrantRun) {
		return []api.JobSummary{}, nil
	}
	list, err := s.Jobs.List(ctx, api.ListJobsRequest{InProject: api.InProject{ProjectID: caller.Project}, Page: api.Page{Limit: maxJobs}})
	for i := range list.Data {
		list.Data[i].Command = text.Start(list.Data[i].Command, maxCommandBytes)
	}
	return list.Data, err
}

var notInName = regexp.MustCompile(`\W`)

func recipes(o api.Overview) []api.Recipe {
	all := []api.Recipe{{
		Name: "look_around", Description: "List what earlier jobs have left in /work.", Needs: []api.GrantName{api.GrantRun},
		Arguments: api.RecipeArguments{ProjectID: o.ProjectID, Command: "ls -la", Wait: 30},
	}}
	if len(o.Secrets) == 0 {
		return all
	}
	variable := "SECRET_" + strings.ToUpper(notInName.ReplaceAllString(strings.TrimPrefix(o.Secrets[0], api.VaultScheme), "_"))
	return append(all, api.Recipe{
		Name: "use_a_secret", Description: "Give a command a secret as a variable. Output shows a mark in place of the value.",
		Needs:     []api.GrantName{api.GrantRun, api.GrantSecrets},
		Arguments: api.RecipeArguments{ProjectID: o.ProjectID, Command: `test -n "$` + variable + `" && echo set`, Env: map[string]string{variable: o.Secrets[0]}, Wait: 30},
	})
}
