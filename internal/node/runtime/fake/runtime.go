// Package fake is a runtime for tests. Its guests are goroutines that speak the real protocol on the real socket and
// write real logs, but isolate nothing and run no program. A test needs no root, and decides when each thing happens.
package fake

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// A Runtime keeps its guests across the servers of a test. The zero Runtime is ready for use.
type Runtime struct {
	// OnStart, if set, is called as each instance starts, and its error is the start's. Set it before any use.
	OnStart func(runtime.Spec) error
	// MountError is the result of every Mount. Set it before any use.
	MountError error

	// server counts the crashes. What an earlier server still does then has no effect.
	server atomic.Int64

	mu     sync.Mutex
	guests map[string]*Guest // by the name of their folder, until they are destroyed
}

// Guest returns the guest of a sandbox's folder, or nil if that has been destroyed.
func (r *Runtime) Guest(name string) *Guest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.guests[name]
}

// Guests returns those that have not been destroyed.
func (r *Runtime) Guests() []*Guest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.guests))
}

// CrashServer cuts the present server off from all guests, without its noticing. The guests run on.
func (r *Runtime) CrashServer() {
	r.server.Add(1)
	for _, g := range r.Guests() {
		g.forgetConnections()
	}
}

// New implements [runtime.Runtime].
func (r *Runtime) New(folder string, spec runtime.Spec) runtime.Instance {
	return &instance{runtime: r, server: r.server.Load(), folder: folder, spec: spec}
}

// Load implements [runtime.Runtime].
func (r *Runtime) Load(folder string, _ json.RawMessage) runtime.Instance {
	return r.New(folder, runtime.Spec{})
}

type instance struct {
	runtime *Runtime
	server  int64
	folder  string
	spec    runtime.Spec
}

func (i *instance) Start(launch runtime.Launch) error {
	r := i.runtime
	defer launch.Listener.Close()
	if r.OnStart != nil {
		if err := r.OnStart(i.spec); err != nil {
			return err
		}
	}
	g, err := startGuest(launch)
	if err != nil {
		return err
	}
	r.mu.Lock()
	if r.guests == nil {
		r.guests = map[string]*Guest{}
	}
	r.guests[filepath.Base(i.folder)] = g
	r.mu.Unlock()
	return launch.Greet(guestapi.Limits{}, nil)
}

func (i *instance) Kill() error {
	if i.server != i.runtime.server.Load() {
		return errors.New("this server has crashed")
	}
	if g := i.runtime.Guest(filepath.Base(i.folder)); g != nil {
		g.Die()
	}
	return nil
}

func (i *instance) Destroy() error { return i.Stop() }

func (i *instance) HoldMounts() (release func()) { return func() {} }

func (i *instance) Stop() error {
	if err := i.Kill(); err != nil {
		return err
	}
	i.runtime.mu.Lock()
	defer i.runtime.mu.Unlock()
	delete(i.runtime.guests, filepath.Base(i.folder))
	return nil
}

func (i *instance) State() json.RawMessage                     { return json.RawMessage("{}") }
func (i *instance) FinishDying()                               {}
func (i *instance) Mount(runtime.Folder) error                 { return i.runtime.MountError }
func (i *instance) Cover(string, runtime.Covers) error         { return nil }
func (i *instance) InNetwork(func() error) error               { return errors.ErrUnsupported }
func (i *instance) OpenScratch() (*os.File, error)             { return nil, errors.ErrUnsupported }
func (i *instance) AwaitFrozen(context.Context) error          { return nil }
func (i *instance) Features() runtime.Features                 { return runtime.Features{Freezer: true} }
func (i *instance) Usage() api.Usage                           { return api.Usage{MemoryBytes: new(int64)} }
func (i *instance) Written() int64                             { return 0 }
func (i *instance) Unlinked(string, []string) map[uint64]int64 { return nil }
