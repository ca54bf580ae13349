package e2e

import (
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestOneProjectCannotTakeAllSpares(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "1")
	spares := func() float64 { return figure(t, s.asAdmin(t, "GET", "/metrics", "").body, "sublet_pool_spares") }
	greedy := s.newProject(t, allGrants...)
	for size := range 70 {
		greedy.job(t, api.RunJobRequest{Argv: []string{"true"}, Resources: api.Resources{MaxProcesses: 100 + size}})
	}
	eventually(t, "only the first project has a spare", func() bool { return spares() == 1 })

	// Its own ceiling gives it a specification of its own, even where projects share their ids.
	other := s.newProject(t, allGrants...)
	other.limit(t, api.Limits{MaxProcesses: new(99)})
	other.job(t, command("true"))
	eventually(t, "the other project has a spare", func() bool { return spares() == 2 })
}
