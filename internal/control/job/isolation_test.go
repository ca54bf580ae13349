package job_test

import (
	"sync/atomic"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestQueuedJobStartsWithItsIsolationOrARaisedMinimum(t *testing.T) {
	for name, c := range map[string]struct {
		standard, laterMinimum api.Isolation
		hasGVisor              bool
		reason                 api.Reason
		launches               int32
	}{
		"its own":        {api.IsolationGVisor, "", true, api.ReasonExited, 1},
		"raised":         {"", api.IsolationGVisor, true, api.ReasonExited, 1},
		"gVisor is gone": {api.IsolationGVisor, "", false, api.ReasonSetupFailed, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var underGVisor atomic.Int32
			s := newServer(t, &fake.Runtime{OnStart: func(spec runtime.Spec) error {
				if spec.Isolation == api.IsolationGVisor {
					underGVisor.Add(1)
				}
				return nil
			}}, 1)
			s.HasGVisor.Store(true)
			first := s.submit(fake.Block)
			s.Configure(func(p *store.Project) { p.Defaults.Isolation = c.standard })
			queued := s.submit("true")
			s.Configure(func(p *store.Project) { p.Defaults.Isolation, p.Limits.MinIsolation = "", c.laterMinimum })
			s.HasGVisor.Store(c.hasGVisor)
			s.Crash()
			s.Start()

			at := api.InJob{InProject: s.project(), JobID: first}
			_, err := s.Jobs.Kill(t.Context(), api.KillJobRequest{InJob: at}, 1)
			testenv.Check(t, err)
			testenv.Equal(t, "its end", s.storedEnd(queued), c.reason)
			testenv.Equal(t, "its record", s.stored(queued).Isolation, api.IsolationGVisor)
			testenv.Equal(t, "launches under gVisor", underGVisor.Load(), c.launches)
		})
	}
}
