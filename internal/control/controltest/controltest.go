// Package controltest runs the control side on a real database and the fake runtime, for the tests of its policies.
package controltest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/job"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A Server has leases and jobs, and no spares. [Server.Start] replaces all but its runtime.
type Server struct {
	Runtime  *fake.Runtime
	Store    *store.Store
	Projects *project.Directory
	Leases   *lease.Service
	Jobs     *job.Service
	// Caller has every grant of the default project.
	Caller project.Caller
	// HasGVisor says whether the server lets sandboxes ask for gVisor.
	HasGVisor atomic.Bool

	t         *testing.T
	state     state.Folder
	slots     int
	sandboxes *sandbox.Manager
}

// New starts a server whose project has so many slots for leases, and as many for jobs. It stops with the test.
func New(t *testing.T, runtime *fake.Runtime, slots int) *Server {
	t.Helper()
	s := &Server{Runtime: runtime, t: t, state: state.Folder(t.TempDir()), slots: slots}
	s.Start()
	t.Cleanup(func() {
		all := func(string, string) bool { return true }
		_, _ = s.Jobs.CancelWhere(context.Background(), all)
		s.Leases.TerminateWhere(all)
		s.sandboxes.Close()
		s.Store.Close()
	})
	return s
}

// Crash cuts the server off from its guests and its database. Call [Server.Start] next.
func (s *Server) Crash() {
	s.Runtime.CrashServer()
	s.Store.Close()
}

// SandboxFolder returns the path of the sandbox's folder that a record names.
func (s *Server) SandboxFolder(name string) string {
	return filepath.Join(s.state.Path(state.Sandboxes), name)
}

// Start starts a server on the state folder, which takes over from the one before.
func (s *Server) Start() {
	t, ctx := s.t, s.t.Context()
	t.Helper()
	p := s.newProvisioner(s.openRecords())
	logs := process.Logs{Folder: s.state.Path("logs"), Cap: outlog.MinCap}
	ends := provision.Ends{Store: s.Store, Folder: s.state.Path("ended")}
	testenv.Check(t, errors.Join(os.MkdirAll(logs.Folder, 0o700), os.MkdirAll(ends.Folder, 0o700)))
	idempotency := admission.NewIdempotency(s.Store)
	s.Leases = &lease.Service{
		Store: s.Store, Provisioner: p, Gate: p.Gate, Idempotency: idempotency, Audit: p.Audit, Logs: logs, Ends: ends,
		Slots: admission.NewSlots(s.slots), KeepPaused: time.Hour, KeepMemory: time.Hour,
	}
	s.Jobs = &job.Service{
		Store: s.Store, Provisioner: p, Gate: p.Gate, Idempotency: idempotency, Audit: p.Audit, Logs: logs, Ends: ends,
		Slots: admission.NewSlots(s.slots),
	}
	testenv.Check(t, s.sandboxes.Discover(ctx))
	testenv.Check(t, s.Leases.Recover(ctx))
	testenv.Check(t, s.Jobs.Recover(ctx))
	s.sandboxes.DiscardOrphans()
}

func (s *Server) openRecords() *vault.Vault {
	t, ctx := s.t, s.t.Context()
	source := store.Source{File: s.state.Path(state.Database)}
	check, err := source.KeyCheck(ctx)
	testenv.Check(t, err)
	key, err := vault.Keys{State: s.state}.Find(check)
	testenv.Check(t, err)
	s.Store, err = source.Open(ctx)
	testenv.Check(t, err)
	secrets, err := vault.Open(s.Store, key)
	testenv.Check(t, err)
	s.Projects = &project.Directory{Store: s.Store}
	testenv.Check(t, admin.CreateDefault(ctx, s.Projects))
	_, token, err := s.Projects.Issue(store.Token{Project: project.Default}, false, api.Event{})
	testenv.Check(t, err)
	s.Caller, err = s.Projects.Authenticate(ctx, token)
	testenv.Check(t, err)
	s.Caller.Call = api.Event{ProjectID: s.Caller.Project, TokenID: s.Caller.TokenID}
	return secrets
}

func (s *Server) newProvisioner(secrets *vault.Vault) *provision.Provisioner {
	t, ctx := s.t, s.t.Context()
	files, err := trees.Open(s.state)
	testenv.Check(t, err)
	keeper, err := masks.Open(ctx, s.Store, secrets, s.Projects)
	testenv.Check(t, err)
	s.sandboxes, err = sandbox.Open(sandbox.Config{
		State: s.state, Runtime: s.Runtime, Monitor: &capacity.Monitor{}, Network: &network.Service{},
	})
	testenv.Check(t, err)
	workspaces := &workspace.Service{Store: s.Store, Projects: s.Projects, Trees: files}
	testenv.Check(t, workspaces.Prepare(ctx))
	machine := provision.Machine{
		Space: ids.Space{Mode: ids.Single}, Host: &image.Image{}, CanPause: true,
		Standard: api.Resources{CPUCount: 1, MemoryMB: 64, DiskMB: 64, MaxProcesses: 64},
		CheckGVisor: func() error {
			if s.HasGVisor.Load() {
				return nil
			}
			return errors.New("install gVisor")
		},
	}
	return &provision.Provisioner{
		Machine: machine, Store: s.Store, Projects: s.Projects, Sandboxes: s.sandboxes,
		Workspaces: workspaces, Masks: keeper,
		Catalog: &catalog.Catalog{Store: s.Store, Projects: s.Projects, Host: machine.Host, Vault: secrets},
		Gate:    &admission.Gate{Store: s.Store, Projects: s.Projects, Vault: secrets},
		Audit:   &audit.Trail{Store: s.Store, Vault: secrets},
	}
}

// Configure changes the settings of the caller's project.
func (s *Server) Configure(change func(*store.Project)) {
	s.t.Helper()
	testenv.Check(s.t, s.Projects.Change(s.t.Context(), s.Caller.Project, func(*project.Policy) error {
		apply := func(p *store.Project) error { change(p); return nil }
		record, err := s.Store.UpdateProject(s.Caller.Project, apply, api.Event{Kind: api.KindAdminProject})
		s.Caller.Defaults.Defaults = record.Defaults
		return err
	}))
}

// Events returns the events of one kind, newest first.
func (s *Server) Events(kind api.Kind) []api.Event {
	s.t.Helper()
	s.Store.Flush()
	query := store.EventQuery{EventFilter: api.EventFilter{Kind: kind}}
	events, err := s.Store.Events(s.t.Context(), query, api.Page{Limit: 1000})
	testenv.Check(s.t, err)
	return events.Data
}

// AwaitIdle returns when no slot is held, and nothing is left of any sandbox.
func (s *Server) AwaitIdle() {
	s.t.Helper()
	testenv.Eventually(s.t, "all has been given back", func() bool {
		leases, _ := s.Leases.Slots.Sum()
		jobs, _ := s.Jobs.Slots.Sum()
		folders, _ := os.ReadDir(s.state.Path(state.Sandboxes))
		return leases+jobs+len(folders)+len(s.Runtime.Guests()) == 0
	})
}
