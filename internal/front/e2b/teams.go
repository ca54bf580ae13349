package e2b

import (
	"context"
	"net/http"

	"github.com/sublet-sh/sublet/api"
)

var teamRoutes = family{"GET /teams": (*order).listTeams}

// A team is a project. E2B adds its key, which the caller has already, and which no reply here repeats.
type team struct {
	TeamID    string `json:"teamID"`
	Name      string `json:"name"`
	IsDefault bool   `json:"isDefault"`
}

func (o *order) listTeams(context.Context) (int, any, error) {
	if o.Admin() {
		return 0, nil, api.Errorf(api.PermissionDenied, "the admin token acts in no project; use a project's token")
	}
	return http.StatusOK, []team{{TeamID: o.Project, Name: o.Project, IsDefault: true}}, nil
}
