package op

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
)

func serverOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "whoami", Title: "Identify the token", Method: "GET", Path: "/v1/whoami", Audience: Anyone, RESTOnly: true,
			Description: "Get the project that the token acts in.",
		}, func(_ context.Context, c *Call, _ struct{}) (api.Identity, error) {
			return api.Identity{TokenID: c.TokenID, ProjectID: c.Project, Admin: c.Admin()}, nil
		}),

		declare(Operation{
			Name: "stop_server", Title: "Stop the server", Method: "POST", Path: "/v1/server/stop", Effect: Replaces, Audience: Admins, RESTOnly: true,
			Description: "Stop the server once it has answered. It needs the admin token.",
		}, func(ctx context.Context, c *Call, r api.StopRequest) (stopped api.Stopped, err error) {
			if r.All {
				var jobsErr, sandboxesErr error
				stopped.Jobs, jobsErr = c.Jobs.CancelAll(ctx)
				stopped.Sandboxes, sandboxesErr = c.Sandboxes.TerminateAll()
				err = errors.Join(jobsErr, sandboxesErr)
			}
			if err == nil {
				c.Stop()
			}
			return stopped, err
		}),
	}
}
