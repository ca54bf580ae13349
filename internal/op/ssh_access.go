package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

// An SSHServer is the front that speaks SSH.
type SSHServer interface {
	// Serve serves the connection that is a call's stream, until that ends.
	Serve(ctx context.Context, call Call, sandboxID string) error
}

func sshAccessOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "executor_ssh_access", Title: "Get SSH access", Method: "POST", Path: projectPath + "/ssh-access",
			Effect: Adjusts, Audit: api.KindSSHAccess,
			Brief: "Let a person or an editor into a sandbox by SSH. To run a command yourself, use rent_exec.",
			Description: "Let a person or an editor into a sandbox by SSH: ssh -i KEY -p port user@host, " +
				"and likewise sftp, scp, rsync and -L. To run a command yourself, use rent_exec instead.",
		}, func(ctx context.Context, c *Call, r api.SSHAccessRequest) (api.SSHAccess, error) {
			if r.SandboxID != "" {
				found, err := c.Sandboxes.Get(ctx, c.Project, r.SandboxID)
				if err != nil {
					return api.SSHAccess{}, err
				}
				if found.EndedAt != nil {
					return api.SSHAccess{}, api.Errorf(api.SandboxEnded,
						"the sandbox has ended; create another with rent_create_sandbox")
				}
				r.SandboxID = found.SandboxID
				c.Call.SandboxID = found.SandboxID
			}
			return c.SSHAccess.Issue(ctx, &c.Caller, r)
		}),
		declareStream(Operation{
			Name: "connect_by_ssh", Title: "Connect by SSH", Method: "GET", Path: sandboxPath + "/ssh",
			Produces: Bytes, Audit: api.KindSSHConnect,
			Description: "Speak SSH to a sandbox, for up to 24 hours. Send `Connection: Upgrade` and `Upgrade: " +
				api.SSHProtocol + "`. After the status 101, log in as one of the sandbox's accounts, with no key.",
		}, func(ctx context.Context, c *Call, r api.InSandbox) error {
			// This wakes a sandbox that can be woken, and refuses any other that does not run.
			nothing := func(*sandbox.Sandbox) error { return nil }
			if err := c.Sandboxes.Use(ctx, c.Project, r.SandboxID, nothing); err != nil {
				return err
			}
			return c.SSH.Serve(ctx, *c, r.SandboxID)
		}),
	}
}
