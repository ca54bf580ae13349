package server

import (
	"context"
	"errors"
	"os"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/backup"
	"github.com/sublet-sh/sublet/internal/control/provision"

	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/job"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/oauth"

	"github.com/sublet-sh/sublet/internal/control/port"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/recipe"
	"github.com/sublet-sh/sublet/internal/control/sshaccess"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"

	"github.com/sublet-sh/sublet/internal/control/workspace"
)

// wire makes the services, and hands each the others that it needs.
func (s *server) wire(ctx context.Context) error {
	all := &s.services
	all.Projects = &project.Directory{Store: s.store, Changed: s.sandboxes.Network.Review}
	all.Monitor = s.sandboxes.Monitor
	all.Monitor.Hold = func(cause *api.Error) {
		all.Sandboxes.Slots.Hold(cause)
		all.Jobs.Slots.Hold(cause)
	}
	s.sandboxes.Network.ServerPorts = s.listeners.ports()
	if err := s.wireFiles(ctx); err != nil {
		return err
	}
	if err := s.wireWork(ctx); err != nil {
		return err
	}
	s.wireOperator()
	s.shareSlots()
	return nil
}

// wireFiles makes the services that keep images, snapshots and workspaces.
func (s *server) wireFiles(ctx context.Context) error {
	config := s.config
	all := &s.services
	files, err := trees.Open(config.State)
	if err != nil {
		return err
	}
	all.Catalog = &catalog.Catalog{
		Store: s.store, Projects: all.Projects, Trees: files, Monitor: all.Monitor, Sandboxes: s.sandboxes,
		Vault: all.Vault, Mounter: s.mounter, Host: s.Host, Space: s.Space, NoOverlays: s.noLayersBecause != "",
		ImagesMB: config.ImagesMB, SnapshotMB: config.SnapshotMB,
	}
	all.Catalog.Prepare()
	all.Workspaces = &workspace.Service{
		Store: s.store, Projects: all.Projects, Trees: files, State: config.State,
		Space: s.Space, Mounter: s.mounter, Clustered: all.Cluster != nil,
		Drafts:   &draft.Store{State: config.State, Rootless: s.Space.Rootless()},
		MaxBytes: func(project string) int64 { return all.Provisioner.WorkspaceBytes(project) },
	}
	if err := all.Workspaces.Prepare(ctx); err != nil {
		return err
	}
	all.Workspaces.Drafts.Recover(ctx)
	return nil
}

// wireWork makes the services that run leases and jobs.
func (s *server) wireWork(ctx context.Context) error {
	config := s.config
	all := &s.services
	logs := process.Logs{Folder: config.State.Path(state.Logs), Cap: config.LogCap}
	ends := provision.Ends{Store: s.store, Folder: config.State.Path("ended")}
	if err := errors.Join(os.MkdirAll(logs.Folder, 0o700), os.MkdirAll(ends.Folder, 0o700)); err != nil {
		return err
	}
	keeper, err := masks.Open(ctx, s.store, all.Vault, all.Projects)
	if err != nil {
		return err
	}
	gate := &admission.Gate{Store: s.store, Projects: all.Projects, Vault: all.Vault}
	idempotency := admission.NewIdempotency(s.store)
	all.Audit = &audit.Trail{Store: s.store, Vault: all.Vault, Logs: logs, Cluster: all.Cluster}
	all.Provisioner = &provision.Provisioner{
		Machine: s.Machine, Store: s.store, Projects: all.Projects, Catalog: all.Catalog, Workspaces: all.Workspaces,
		Masks: keeper, Gate: gate, Audit: all.Audit, Sandboxes: s.sandboxes,
	}
	all.Sandboxes = &lease.Service{
		Store: s.store, Provisioner: all.Provisioner, Gate: gate, Idempotency: idempotency, Audit: all.Audit,
		Cluster: all.Cluster, Logs: logs, Ends: ends,
		Slots: admission.NewSlots(config.MaxSandboxes), KeepPaused: config.KeepPaused, KeepMemory: config.KeepMemory,
	}
	all.Jobs = &job.Service{
		Store: s.store, Provisioner: all.Provisioner, Gate: gate, Idempotency: idempotency, Audit: all.Audit,
		Cluster: all.Cluster, Logs: logs, Ends: ends,
		Slots: admission.NewSlots(config.MaxJobs), Paused: config.Paused,
	}
	all.SSHAccess = &sshaccess.Service{
		Store: s.store, Projects: all.Projects, Keys: sshaccess.NewKeys(s.keys.ssh), Address: s.sshAddress(),
	}
	all.Ports = &port.Service{Store: s.store, Projects: all.Projects, Sandboxes: all.Sandboxes, Key: s.keys.links}
	all.Ports.Site, err = port.ParseSite(config.PortDomain, s.listeners.ports()[0], config.TLSCertificate != "")
	return err
}

// wireOperator makes the services that describe and administer the others.
func (s *server) wireOperator() {
	all := &s.services
	all.OAuth = &oauth.Service{
		Store: s.store, Projects: all.Projects, Cluster: all.Cluster, Sign: all.Vault.Sign,
		Documents: s.config.OAuthDocuments,
	}
	all.Recipes = &recipe.Book{Store: s.store, Projects: all.Projects, Vault: all.Vault}
	all.Overview = &admin.Overview{
		Store: s.store, Projects: all.Projects, Provisioner: all.Provisioner,
		Sandboxes: all.Sandboxes, Jobs: all.Jobs, Recipes: all.Recipes,
	}
	all.Administration = &admin.Service{
		Store: s.store, Projects: all.Projects, Provisioner: all.Provisioner, Vault: all.Vault, Cluster: all.Cluster,
		Sandboxes: all.Sandboxes, Jobs: all.Jobs, Workspaces: all.Workspaces,
		Retention: &audit.Retention{Store: s.store, Logs: all.Jobs.Logs},
	}
	all.Backups = &backup.Service{
		State: s.config.State, Space: s.Space, Store: s.store, Trees: all.Catalog.Trees, Monitor: all.Monitor,
		Catalog: all.Catalog, Workspaces: all.Workspaces, Sandboxes: all.Sandboxes,
	}
	m := &meter{Store: s.store, Manager: s.sandboxes, Sandboxes: all.Sandboxes, Jobs: all.Jobs}
	m.Prepare()
	all.Metrics = m
}
