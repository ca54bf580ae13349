package sandbox

import (
	"context"
	"encoding/json"
	"os"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// missing is the instance of a sandbox whose folder is gone.
type missing struct{}

func (missing) State() json.RawMessage                     { return nil }
func (missing) Start(runtime.Launch) error                 { return guestclient.ErrGone }
func (missing) Kill() error                                { return nil }
func (missing) FinishDying()                               {}
func (missing) Stop() error                                { return nil }
func (missing) Destroy() error                             { return nil }
func (missing) Mount(runtime.Folder) error                 { return guestclient.ErrGone }
func (missing) Cover(string, runtime.Covers) error         { return nil }
func (missing) HoldMounts() func()                         { return func() {} }
func (missing) InNetwork(func() error) error               { return guestclient.ErrGone }
func (missing) OpenScratch() (*os.File, error)             { return nil, guestclient.ErrGone }
func (missing) AwaitFrozen(context.Context) error          { return guestclient.ErrGone }
func (missing) Features() runtime.Features                 { return runtime.Features{} }
func (missing) Usage() api.Usage                           { return api.Usage{} }
func (missing) Written() int64                             { return 0 }
func (missing) Unlinked(string, []string) map[uint64]int64 { return nil }
