package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

func identityOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "whoami", Title: "Identify the token", Method: "GET", Path: "/v1/whoami",
			Description: "Get the project that the token acts in.",
		}, func(_ context.Context, c *Call, _ struct{}) (api.Identity, error) {
			return api.Identity{TokenID: c.TokenID, ProjectID: c.Project, Admin: c.Admin()}, nil
		}),
	}
}

func overviewOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "executor_sandbox", Title: "Describe what you can use", Method: "GET", Path: projectPath + "/executor",
			Brief: "Call this first. It lists grants, secrets, allowed hosts, SSH hosts, workspaces, programs, " +
				"limits, and recipes: arguments for executor_run to clone, push or deploy. Pass a secret's " +
				"reference as a whole value in env, and a vault-agent:// one as SSH_AUTH_SOCK. One in " +
				"secret_hosts arrives as a placeholder, which works in HTTPS headers to those hosts. In a " +
				"sandbox, localhost is the sandbox; the server's machine is host.sublet.internal, if that is " +
				"allowed.",
			Description: "Call this first. It tells the project's grants and what is left of each, the secrets that you can pass in env (as references, never values), " +
				"the hosts that it may reach, its SSH hosts, workspaces, installed programs, limits and latest jobs, and recipes for tasks such as clone, push and deploy. " +
				"A recipe's arguments are for executor_run; in rent_exec, pass its command as cmd, with its env. " +
				"A vault:// reference must be a variable's whole value, so add any prefix such as Bearer in the command. " +
				"A secret in secret_hosts arrives as a placeholder: use it as you would the value, which it becomes in the headers of HTTPS requests to those hosts, Basic auth included. " +
				"In a sandbox, 127.0.0.1 and localhost are the sandbox itself; the server's machine is host.sublet.internal, if allow_hosts has that. " +
				"It starts nothing and consumes nothing; " +
				"to run a command, use executor_run or rent_exec. It needs the grant executor.run or sandbox.rent.",
		}, func(ctx context.Context, c *Call, _ api.OverviewRequest) (api.Overview, error) {
			return c.Overview.Describe(ctx, c.Caller)
		}),
	}
}
