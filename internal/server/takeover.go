package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/node/jail"
)

// checkTakeover refuses to start if the last server has left live work that this one cannot talk to.
// It comes before all that writes, so the version that started the work can still be put back.
func (s *server) checkTakeover(ctx context.Context) error {
	jails, err := jail.Incompatible(string(s.config.State))
	if err != nil || len(jails) == 0 {
		return err
	}
	if s.config.Paused {
		for _, j := range jails {
			err = errors.Join(err, j.Kill())
		}
		return err
	}
	src, err := sourceOf(s.config.State, s.config.NodeName)
	if err != nil {
		return err
	}
	work, _ := src.WorkByJail(ctx) // without the records, their folders name them
	var names []string
	for _, j := range jails {
		names = append(names, cmp.Or(work[j.Name], j.Path("")))
	}
	slices.Sort(names)
	return fmt.Errorf("another version of Sublet started these sandboxes and jobs, and this one cannot take them over: %s. "+
		`Nothing has been changed. Run that version until they have ended, or end them now with "sublet stop --all"`, strings.Join(names, ", "))
}
