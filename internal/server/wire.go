package server

import (
	"context"
	"errors"
	"os"

	"github.com/sublet-sh/sublet/internal/core/admin"
	"github.com/sublet-sh/sublet/internal/core/admit"
	"github.com/sublet-sh/sublet/internal/core/audit"
	"github.com/sublet-sh/sublet/internal/core/backup"
	"github.com/sublet-sh/sublet/internal/core/capacity"
	"github.com/sublet-sh/sublet/internal/core/catalog"
	"github.com/sublet-sh/sublet/internal/core/job"
	"github.com/sublet-sh/sublet/internal/core/lease"
	"github.com/sublet-sh/sublet/internal/core/masks"
	"github.com/sublet-sh/sublet/internal/core/meter"
	"github.com/sublet-sh/sublet/internal/core/overview"
	"github.com/sublet-sh/sublet/internal/core/port"
	"github.com/sublet-sh/sublet/internal/core/process"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/recipe"
	"github.com/sublet-sh/sublet/internal/core/repeat"
	"github.com/sublet-sh/sublet/internal/core/retention"
	"github.com/sublet-sh/sublet/internal/core/slots"
	"github.com/sublet-sh/sublet/internal/core/supply"
	"github.com/sublet-sh/sublet/internal/core/uplink"
	"github.com/sublet-sh/sublet/internal/core/workspace"
	"github.com/sublet-sh/sublet/internal/host/pool"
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
	logs, repeats := process.Logs{Folder: config.State.Path("logs"), Cap: config.LogCap}, repeat.NewGuard(s.store)
	unrecorded := process.UnrecordedEnds(config.State.Path("ended"))
	gate := &admit.Gate{Store: s.store, Projects: all.Projects, Vault: all.Vault}
	all.Audit = &audit.Trail{Store: s.store, Vault: all.Vault, Logs: logs, Cluster: all.Cluster}
	s.links = &uplink.Service{Projects: all.Projects, Gate: gate, Audit: all.Audit, Authority: s.keys.authority, ServerPorts: s.listeners.ports()}
	all.Projects.Changed = s.links.Review
	keeper, err := masks.Open(ctx, s.store, all.Vault, all.Projects)
	if err != nil {
		return err
	}
	all.Sandboxes = &lease.Service{
		Store: s.store, Supply: from, Workspaces: all.Workspaces, Gate: gate, Links: s.links, Audit: all.Audit, Repeats: repeats, Logs: logs,
		Slots: slots.New(config.MaxSandboxes), KeepPaused: config.KeepPaused, Unrecorded: unrecorded, Masks: keeper,
	}
	all.Jobs = &job.Service{
		Store: s.store, Supply: from, Workspaces: all.Workspaces, Gate: gate, Links: s.links, Audit: all.Audit, Repeats: repeats, Logs: logs,
		Slots: slots.New(config.MaxJobs), Paused: config.Paused, Unrecorded: unrecorded, Masks: keeper,
	}
	all.Ports = &port.Service{Store: s.store, Projects: all.Projects, Sandboxes: all.Sandboxes, Key: s.keys.links}
	if all.Ports.Site, err = port.ParseSite(config.PortDomain, s.listeners.ports()[0], config.TLSCertificate != ""); err != nil {
		return err
	}
	all.Recipes = &recipe.Book{Store: s.store, Projects: all.Projects, Vault: all.Vault}
	all.Overview = &overview.Service{Store: s.store, Projects: all.Projects, Supply: from, Sandboxes: all.Sandboxes, Jobs: all.Jobs, Recipes: all.Recipes}
	all.Backups = &backup.Service{State: config.State, Store: s.store, Workspaces: all.Workspaces}
	all.Meter = &meter.Meter{Store: s.store, Pool: s.pool, Monitor: all.Monitor, Sandboxes: all.Sandboxes, Jobs: all.Jobs}
	all.Meter.Prepare()
	all.Administration = &admin.Service{
		Store: s.store, Projects: all.Projects, Supply: from, Sandboxes: all.Sandboxes, Jobs: all.Jobs, Workspaces: all.Workspaces,
		Vault: all.Vault, Retention: &retention.Sweeper{Store: s.store, Logs: logs}, Cluster: all.Cluster,
	}
	s.shareSlots()
	return errors.Join(all.Catalog.Prepare(), os.MkdirAll(logs.Folder, 0o700), os.MkdirAll(string(unrecorded), 0o700))
}
