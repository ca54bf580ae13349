package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const sshHostsPath = projectPath + "/ssh-hosts"

func sshHostOperations() []*Operation {
	const path = sshHostsPath + "/{host_ref}"
	return []*Operation{
		declare(Operation{
			Name: "set_ssh_host", Title: "Declare an SSH host", Method: "PUT", Path: path, Effect: Replaces,
			Description: "Let the project run commands on a machine with `executor_ssh_run`, and pin its key in new sandboxes' `known_hosts`. " +
				"The secret becomes `ssh_only`, unless it is `sealed`.",
		}, func(ctx context.Context, c *Call, r api.SetSSHHostRequest) (api.SSHHost, error) {
			return c.Administration.SetSSHHost(ctx, c.Caller, r)
		}),
		declare(Operation{
			Name: "list_ssh_hosts", Title: "List SSH hosts", Method: "GET", Path: sshHostsPath, Description: "List the project's SSH hosts, newest first.",
		}, func(ctx context.Context, c *Call, r api.ListInProjectRequest) (api.List[api.SSHHost], error) {
			return c.Administration.ListSSHHosts(ctx, r)
		}),
		declare(Operation{
			Name: "get_ssh_host", Title: "Get an SSH host", Method: "GET", Path: path, Description: "Get one SSH host.",
		}, func(ctx context.Context, c *Call, r api.InSSHHost) (api.SSHHost, error) {
			return c.Administration.SSHHost(ctx, r)
		}),
		declare(Operation{
			Name: "delete_ssh_host", Title: "Delete an SSH host", Method: "DELETE", Path: path, Effect: Replaces,
			Description: "Delete an SSH host. Its key stays closed to sandboxes, until it is stored again with `plain`.",
		}, func(ctx context.Context, c *Call, r api.InSSHHost) (api.SSHHost, error) {
			return c.Administration.DeleteSSHHost(ctx, c.Caller, r)
		}),
	}
}
