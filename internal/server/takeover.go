package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/node/runtime/bwrap"
	"github.com/sublet-sh/sublet/internal/node/runtime/gvisor"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/state"
)

// checkTakeover refuses to start if the last server has left live work that this one cannot talk to.
// It comes before all that writes, so the version that started the work can still be put back.
func (s *server) checkTakeover(ctx context.Context) error {
	found, err := sandbox.Incompatible(s.config.State, runtimes(&gvisor.Runtime{Jails: &bwrap.Runtime{}}))
	if err != nil || len(found) == 0 {
		return err
	}
	if s.config.Paused {
		for _, instance := range found {
			err = errors.Join(err, instance.Kill())
		}
		return err
	}
	src, err := sourceOf(s.config.State, s.config.NodeName)
	if err != nil {
		return err
	}
	work, _ := src.WorkByFolder(ctx) // without the records, their folders name them
	var names []string
	for name := range found {
		names = append(names, cmp.Or(work[name], filepath.Join(s.config.State.Path(state.Sandboxes), name)))
	}
	slices.Sort(names)
	return fmt.Errorf("another version of Sublet started these sandboxes and jobs, "+
		"and this one cannot take them over: %s. "+
		`Nothing has been changed. Run that version until they have ended, or end them now with "sublet stop --all"`,
		strings.Join(names, ", "))
}
