package server

import (
	"context"
	"errors"
	"os"

	"github.com/sublet-sh/sublet/internal/control/admin"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"

	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/job"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/node/capacity"

	"github.com/sublet-sh/sublet/internal/control/port"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/recipe"
	"github.com/sublet-sh/sublet/internal/node/process"

	"github.com/sublet-sh/sublet/internal/control/supply"
	"github.com/sublet-sh/sublet/internal/control/uplink"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/node/pool"
)

// wire makes the services, and hands each the others that it needs.
func (s *server) wire(ctx context.Context) (err error) {
	config, all := s.config, &s.services
	s.pool, all.Projects = pool.New(s.launcher, config.Spares), &project.Directory{Store: s.store}
	all.Monitor = &capacity.Monitor{Floors: config.Floors, Folder: string(config.State), Cgroups: s.cgroups, Hold: func(hold bool) {
		all.Sandboxes.Slots.Hold(hold)
		all.Jobs.Slots.Hold(hold)
	}}
	all.Catalog = &catalog.Catalog{
		State: config.State, Store: s.store, Projects: all.Projects, Monitor: all.Monitor, Launcher: s.launcher, Pool: s.pool,
		Host: s.image, Space: s.space, NoOverlays: s.noLayersBecause != "", ImagesMB: config.ImagesMB, SnapshotMB: config.SnapshotMB,
	}
	from := &supply.Supply{
		Projects: all.Projects, Pool: s.pool, Catalog: all.Catalog, Space: s.space, Cgroups: s.cgroups, Monitor: all.Monitor, Cluster: all.Cluster,
		Volumes: s.volumes, Standard: config.Resources, StandardWorkspaceMB: config.WorkspaceMB,
	}
	if all.Workspaces, err = workspace.Open(ctx, config.State, s.store, from, s.launcher); err != nil {
		return err
	}
	logs, repeats := process.Logs{Folder: config.State.Path("logs"), Cap: config.LogCap}, admission.NewIdempotency(s.store)
	unrecorded := process.UnrecordedEnds(config.State.Path("ended"))
	gate := &admission.Gate{Store: s.store, Projects: all.Projects, Vault: all.Vault}
	all.Audit = &audit.Trail{Store: s.store, Vault: all.Vault, Logs: logs, Cluster: all.Cluster}
	s.links = &uplink.Service{Projects: all.Projects, Gate: gate, Audit: all.Audit, Authority: s.keys.authority, ServerPorts: s.listeners.ports()}
	all.Projects.Changed = s.links.Review
	keeper, err := masks.Open(ctx, s.store, all.Vault, all.Projects)
	if err != nil {
		return err
	}
	all.Sandboxes = &lease.Service{
		Store: s.store, Supply: from, Workspaces: all.Workspaces, Gate: gate, Links: s.links, Audit: all.Audit, Repeats: repeats, Logs: logs,
		Slots: admission.NewSlots(config.MaxSandboxes), KeepPaused: config.KeepPaused, Unrecorded: unrecorded, Masks: keeper,
	}
	all.Jobs = &job.Service{
		Store: s.store, Supply: from, Workspaces: all.Workspaces, Gate: gate, Links: s.links, Audit: all.Audit, Repeats: repeats, Logs: logs,
		Slots: admission.NewSlots(config.MaxJobs), Paused: config.Paused, Unrecorded: unrecorded, Masks: keeper,
	}
	all.Ports = &port.Service{Store: s.store, Projects: all.Projects, Sandboxes: all.Sandboxes, Key: s.keys.links}
	if all.Ports.Site, err = port.ParseSite(config.PortDomain, s.listeners.ports()[0], config.TLSCertificate != ""); err != nil {
		return err
	}
	all.Recipes = &recipe.Book{Store: s.store, Projects: all.Projects, Vault: all.Vault}
	all.Overview = &admin.Overview{Store: s.store, Projects: all.Projects, Supply: from, Sandboxes: all.Sandboxes, Jobs: all.Jobs, Recipes: all.Recipes}
	all.Backups = &admin.Backups{State: config.State, Store: s.store, Workspaces: all.Workspaces}
	m := &meter{Store: s.store, Pool: s.pool, Monitor: all.Monitor, Sandboxes: all.Sandboxes, Jobs: all.Jobs}
	m.Prepare()
	all.Metrics = m
	all.Administration = &admin.Service{
		Store: s.store, Projects: all.Projects, Supply: from, Sandboxes: all.Sandboxes, Jobs: all.Jobs, Workspaces: all.Workspaces,
		Vault: all.Vault, Retention: &audit.Retention{Store: s.store, Logs: logs}, Cluster: all.Cluster,
	}
	s.shareSlots()
	return errors.Join(all.Catalog.Prepare(), os.MkdirAll(logs.Folder, 0o700), os.MkdirAll(string(unrecorded), 0o700))
}
