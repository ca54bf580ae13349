package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"
	"github.com/sublet-sh/sublet/internal/control/project"
)

const hostsPath = projectPath + "/network/hosts"

func defaultsOperations() []*Operation {
	return append(setting("defaults", "defaults", func(p api.Project) api.Defaults { return p.Defaults }, (*admin.Service).SetDefaults),
		declare(Operation{
			Name: "set_defaults", Title: "Set a project's defaults", Method: "PUT", Path: projectPath + "/defaults", Effect: Replaces,
			Description: "Replace what the project's calls get when they are silent.",
		}, func(ctx context.Context, c *Call, r api.SetDefaultsRequest) (api.Defaults, error) {
			return c.Administration.SetDefaults(ctx, c.Caller, r.ProjectID, r.Defaults)
		}))
}

func limitsOperations() []*Operation {
	return append(setting("limits", "limits", func(p api.Project) api.Limits { return p.Limits }, (*admin.Service).SetLimits),
		declare(Operation{
			Name: "set_limits", Title: "Set a project's limits", Method: "PUT", Path: projectPath + "/limits", Effect: Replaces,
			Description: "Change how much the project may have at once, and the ceilings of one sandbox. " +
				"The limits that you leave out stay as they are, unless you pass `clear`. What is past a new limit runs on.",
		}, func(ctx context.Context, c *Call, r api.SetLimitsRequest) (api.Limits, error) {
			return c.Administration.UpdateLimits(ctx, c.Caller, r)
		}))
}

func networkPolicyOperations() []*Operation {
	return append(setting("network", "network policy", func(p api.Project) api.Network { return p.Network }, (*admin.Service).SetNetwork),
		declare(Operation{
			Name: "set_network", Title: "Set a project's network policy", Method: "PUT", Path: projectPath + "/network", Effect: Replaces,
			Description: "Replace what the project's sandboxes may reach. It holds at once for those that run, and cuts the connections that it no longer allows.",
		}, func(ctx context.Context, c *Call, r api.SetNetworkRequest) (api.Network, error) {
			return c.Administration.SetNetwork(ctx, c.Caller, r.ProjectID, r.Network)
		}),

		declare(Operation{
			Name: "update_network", Title: "Change a part of a project's network policy", Method: "PATCH", Path: projectPath + "/network", Effect: Replaces,
			Description: "Replace the parts of the project's network policy that you name, and leave the others as they are. It holds at once.",
		}, func(ctx context.Context, c *Call, r api.UpdateNetworkRequest) (api.Network, error) {
			return c.Administration.UpdateNetwork(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "allow_host", Title: "Allow a host", Method: "POST", Path: hostsPath, Effect: Adjusts,
			Description: "Add one entry to the project's `allow_hosts`, and leave the others as they are. It holds at once, and is safe to repeat.",
		}, func(ctx context.Context, c *Call, r api.HostRequest) (api.Network, error) {
			return c.Administration.AllowHost(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "remove_host", Title: "Remove an allowed host", Method: "DELETE", Path: hostsPath, Effect: Replaces,
			Description: "Take one entry out of the project's `allow_hosts`, and cut the connections that only it allowed. An entry that is not there is `not_found`.",
		}, func(ctx context.Context, c *Call, r api.HostRequest) (api.Network, error) {
			return c.Administration.RemoveHost(ctx, c.Caller, r)
		}))
}

// setting declares how to get and to clear one of a project's settings.
func setting[T any](name, noun string, of func(api.Project) T, set func(*admin.Service, context.Context, project.Caller, string, T) (T, error)) []*Operation {
	path := projectPath + "/" + name
	return []*Operation{
		declare(Operation{
			Name: "get_" + name, Title: "Get a project's " + noun, Method: "GET", Path: path, Description: "Get the project's " + noun + ".",
		}, func(ctx context.Context, c *Call, r api.InProject) (T, error) {
			p, err := c.Administration.Project(ctx, r.ProjectID)
			return of(p), err
		}),

		declare(Operation{
			Name: "clear_" + name, Title: "Clear a project's " + noun, Method: "DELETE", Path: path, Effect: Replaces,
			Description: "Give the project the " + noun + " of a new one.",
		}, func(ctx context.Context, c *Call, r api.InProject) (cleared T, err error) {
			return set(c.Administration, ctx, c.Caller, r.ProjectID, cleared)
		}),
	}
}
