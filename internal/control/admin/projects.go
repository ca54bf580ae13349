// Package admin carries out an operator's changes of projects, tokens, grants, SSH hosts and
// nodes, and ends work on every node. Each change is on disk, with its audit event,
// before it is acknowledged.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/node/network"

	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/job"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Service administers all projects. It is safe for concurrent use.
type Service struct {
	Store       *store.Store
	Projects    *project.Directory
	Provisioner *provision.Provisioner
	Sandboxes   *lease.Service
	Jobs        *job.Service
	Workspaces  *workspace.Service
	Vault       *vault.Vault
	Retention   *audit.Retention
	Cluster     *cluster.Member
}

// A project's id names a folder and a token file.
var validID = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

// CreateProject makes a project that has no grants and no allowed hosts.
func (s *Service) CreateProject(ctx context.Context, caller project.Caller, id string) (api.Project, error) {
	if !validID.MatchString(id) || id == state.AdminToken {
		return api.Project{}, api.Errorf(api.InvalidArgument,
			`project_id is lower-case letters, digits, "-" and "_", starts with a letter or digit, and is not %q`,
			state.AdminToken)
	}
	record := store.Project{ID: id, CreatedAt: store.Now()}
	if err := s.Projects.Create(ctx, record, caller.Event(api.KindAdminProject)); err != nil {
		return api.Project{}, err
	}
	created := showProject(record)
	all, err := s.Store.AllProjects(ctx)
	if own := slices.IndexFunc(all, func(p store.Project) bool { return p.ID == id }); own >= 0 {
		created.Warning = s.sharingWarning(all[own], all)
	}
	return created, err
}

func (s *Service) sharingWarning(p store.Project, all []store.Project) string {
	for _, other := range all {
		if other.ID != p.ID && s.Provisioner.Space.Range(other.Slot) == s.Provisioner.Space.Range(p.Slot) {
			return fmt.Sprintf("its sandboxes run on the same host ids as those of the project %s, "+
				"so only namespaces keep the two apart; for ids of its own, give the server more ids: "+
				"run it as the machine's root, or give its user or its container 65536 more", other.ID)
		}
	}
	return ""
}

// CreateDefault makes the project that a server starts out with, unless it exists.
func CreateDefault(ctx context.Context, projects *project.Directory) error {
	record := store.Project{
		ID: project.Default, Network: api.Network{AllowHosts: []string{"*"}}, CreatedAt: store.Now(),
	}
	var grants []store.Grant
	for _, name := range project.GrantNames {
		grants = append(grants, store.Grant{Project: record.ID, Name: name, Period: api.PeriodTotal})
	}
	event := api.Event{
		Kind: api.KindAdminProject, Outcome: api.OutcomeOK, ProjectID: record.ID, Operation: "create_project",
	}
	err := projects.Create(ctx, record, event, grants...)
	if api.CodeOf(err) != api.Conflict && !errors.Is(err, store.ErrRaced) {
		return err
	}
	return nil
}

// Project returns one project.
func (s *Service) Project(ctx context.Context, id string) (api.Project, error) {
	policy, err := s.Projects.Policy(ctx, id)
	if err != nil {
		return api.Project{}, err
	}
	return showProject(policy.Project), nil
}

// ListProjects returns the projects.
func (s *Service) ListProjects(ctx context.Context, page api.Page) (api.List[api.Project], error) {
	records, err := s.Store.Projects(ctx, page)
	return store.Show(records, showProject), err
}

// SetDefaults replaces a project's defaults.
func (s *Service) SetDefaults(
	ctx context.Context, caller project.Caller, id string, d api.Defaults,
) (api.Defaults, error) {
	_, err := catalog.NameOf(d.Image)
	if err != nil {
		return d, err
	}
	if err := admission.CheckEnv(d.Env); err != nil {
		return d, err
	}
	if err := workspace.CheckName(cmp.Or(d.Workspace, workspace.Default)); err != nil {
		return d, err
	}
	policy, err := s.Projects.Policy(ctx, id)
	if err != nil {
		return d, err
	}
	if err := s.checkIsolation(ctx, policy.Defaults.Isolation, d.Isolation); err != nil {
		return d, err
	}
	return d, s.update(ctx, caller, id, func(p *store.Project) error { p.Defaults = d; return nil })
}

// SetLimits replaces all of a project's limits.
func (s *Service) SetLimits(ctx context.Context, caller project.Caller, id string, l api.Limits) (api.Limits, error) {
	request := api.SetLimitsRequest{InProject: api.InProject{ProjectID: id}, Limits: l, Clear: true}
	return s.UpdateLimits(ctx, caller, request)
}

// UpdateLimits changes the limits that a request names, and with Clear lifts the others.
// What is past them already runs on.
func (s *Service) UpdateLimits(
	ctx context.Context, caller project.Caller, r api.SetLimitsRequest,
) (updated api.Limits, err error) {
	if err := catalog.CheckPatterns(r.AllowImages); err != nil {
		return updated, err
	}
	policy, err := s.Projects.Policy(ctx, r.ProjectID)
	if err != nil {
		return updated, err
	}
	if err := s.checkIsolation(ctx, policy.Limits.MinIsolation, r.MinIsolation); err != nil {
		return updated, err
	}
	err = s.update(ctx, caller, r.ProjectID, func(p *store.Project) error {
		stored := p.Limits
		if r.Clear {
			p.Limits = api.Limits{}
		}
		overlayLimits(&p.Limits, r.Limits)
		updated = p.Limits
		return s.Provisioner.CheckCeilings(stored, updated)
	})
	return updated, err
}

// overlayLimits copies the limits that are set. It goes by reflection so that a new limit cannot be missed.
func overlayLimits(onto *api.Limits, given api.Limits) {
	for field, value := range reflect.ValueOf(given).Fields() {
		if !value.IsZero() {
			reflect.ValueOf(onto).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
}

// UpdateNetwork changes the parts of a project's network policy that a request names.
func (s *Service) UpdateNetwork(
	ctx context.Context, caller project.Caller, r api.UpdateNetworkRequest,
) (updated api.Network, err error) {
	if err := network.CheckHosts(r.AllowHosts); err != nil {
		return updated, err
	}
	err = s.update(ctx, caller, r.ProjectID, func(p *store.Project) error {
		if r.AllowHosts != nil {
			p.Network.AllowHosts = r.AllowHosts
		}
		if r.PublicPorts != nil {
			p.Network.PublicPorts = *r.PublicPorts
		}
		updated = showNetwork(p.Network)
		return nil
	})
	return updated, err
}

// SetNetwork replaces a project's network policy. What a request leaves out is then at its narrowest.
func (s *Service) SetNetwork(
	ctx context.Context, caller project.Caller, id string, n api.Network,
) (api.Network, error) {
	if err := network.CheckHosts(n.AllowHosts); err != nil {
		return n, err
	}
	return showNetwork(n), s.update(ctx, caller, id, func(p *store.Project) error { p.Network = n; return nil })
}

func (s *Service) update(
	ctx context.Context, caller project.Caller, id string, apply func(*store.Project) error,
) error {
	return s.Projects.Change(ctx, id, func(*project.Policy) error {
		record, err := s.Store.UpdateProject(id, apply, caller.Event(api.KindAdminProject))
		if err == nil {
			s.applyLimits(id, record.Limits)
		}
		return err
	})
}

// ApplyLimits puts the stored limits in force. Call it before anything is admitted.
func (s *Service) ApplyLimits(ctx context.Context) error {
	records, err := s.Store.AllProjects(ctx)
	for _, record := range records {
		s.applyLimits(record.ID, record.Limits)
	}
	return err
}

func (s *Service) applyLimits(id string, l api.Limits) {
	s.Sandboxes.Slots.SetLimit(id, l.MaxSandboxes)
	s.Jobs.Slots.SetLimit(id, l.MaxJobs)
}

// DeleteProject deletes a project with all that it owns, apart from its audit
// trail. The record goes last, so a deletion that was cut short can be repeated.
func (s *Service) DeleteProject(
	ctx context.Context, caller project.Caller, r api.DeleteProjectRequest,
) (api.Project, error) {
	id := r.ProjectID
	ctx = context.WithoutCancel(ctx)
	deleted, err := s.Project(ctx, id)
	if err != nil {
		return deleted, err
	}
	sandboxes, sandboxesErr := s.Store.Sandboxes(ctx, id, api.ListSandboxesRequest{Page: api.Page{Limit: 1}})
	jobs, jobsErr := s.Jobs.Slots.Overall(ctx, id)
	if err := errors.Join(sandboxesErr, jobsErr, s.checkWorkspacesReachable(ctx, id)); err != nil {
		return deleted, err
	}
	if !r.Terminate && len(sandboxes.Data)+jobs.Held+jobs.Waiting > 0 {
		return deleted, api.Errorf(api.Conflict,
			"the project has live sandboxes or jobs; end them first, or pass terminate")
	}
	if err := s.Workspaces.CheckAllApplied(ctx, id); err != nil {
		return deleted, err
	}
	if err := s.Projects.Revoke(id, "", caller.Event(api.KindAdminToken)); err != nil {
		return deleted, err
	}
	if err := s.purge(ctx, caller, id); err != nil {
		slog.ErrorContext(ctx, "cannot finish deleting a project", "project", id, "error", err)
		return deleted, api.Doubtf("the project's tokens are revoked and its deletion has begun, " +
			"but the server could not finish it; repeat the call. Its log tells the operator why")
	}
	return deleted, nil
}

// purge ends a project's work, and deletes its files and then its records.
func (s *Service) purge(ctx context.Context, caller project.Caller, id string) error {
	if _, err := s.End(ctx, Ending{Project: id, Purge: true}); err != nil {
		return err
	}
	s.applyLimits(id, api.Limits{})
	defer s.Vault.Forget(id)
	defer s.Provisioner.Catalog.ProjectDeleted()
	return s.Projects.Delete(ctx, id, caller.Event(api.KindAdminProject))
}

func showProject(p store.Project) api.Project {
	return api.Project{
		ProjectID: p.ID, Defaults: p.Defaults, Limits: p.Limits,
		Network: showNetwork(p.Network), CreatedAt: p.CreatedAt,
	}
}

func showNetwork(n api.Network) api.Network {
	n.AllowHosts = append([]string{}, n.AllowHosts...)
	return n
}
