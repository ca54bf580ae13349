package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
)

func sessionOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "create_dashboard_link", Title: "Create a link to the dashboard", Method: "POST", Path: "/v1/dashboard/links", Effect: Adjusts,
			Description: "Get a code that signs one browser in to the dashboard, within 5 minutes. " +
				"The session acts as this token, in the dashboard only, for 12 hours or until the token stops working.",
		}, func(_ context.Context, c *Call, _ struct{}) (api.DashboardLink, error) {
			return c.Sessions().Link(c.Caller)
		}),
	}
}

// Sessions returns the dashboard's sessions. They are signed under the master key, which every server of one database has.
func (s *Services) Sessions() project.Sessions {
	return project.Sessions{Directory: s.Projects, Sign: s.Vault.Sign}
}
