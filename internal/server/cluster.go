package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os/signal"
	"syscall"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/front/peer"

	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// join makes the server a node of its database's cluster.
func (s *server) join(ctx context.Context) (err error) {
	folder := s.config.State
	name := s.store.Node()
	// With another cluster's records, the node would delete its own snapshots as orphans.
	_, err = s.store.NodeNamed(ctx, name)
	if errors.Is(err, store.ErrNotFound) && exists(folder.Path(state.NodeName)) {
		return fmt.Errorf("%s is the state folder of a node that this database does not know: "+
			"it has been removed, or %s names another database. A new node needs an empty folder",
			folder, state.DatabaseVariable)
	}
	m := &cluster.Member{
		Store: s.store, LostAfter: s.config.LostAfter, Capacity: s.config.NodeCapacity, Work: work{s},
		KeepPaused: s.config.KeepPaused,
		Self:       store.Node{Name: name, Folder: s.keys.folder, URL: s.advertisedURL(), Version: s.config.Version},
	}
	// Any node must be able to check what another has signed.
	s.keys.links = s.services.Vault.Sign("links to ports", "")
	s.keys.ssh = s.services.Vault.Sign("SSH access", "")
	if m.Mesh, err = cluster.NewMesh(s.services.Vault.Sign("mesh", "")); err != nil {
		return err
	}
	if err := m.Join(ctx); err != nil {
		return err
	}
	slog.Info("joined the cluster", "node", name, "advertised", m.Self.URL)
	s.services.Cluster = m
	return folder.WriteLine(state.NodeName, name)
}

func (s *server) advertisedURL() string {
	address := addressOf(s.listeners.public)
	host := address.Addr().Unmap()
	if host.IsUnspecified() {
		host = ownAddress()
	}
	scheme := "http://"
	if s.config.TLSCertificate != "" {
		scheme = "https://"
	}
	return scheme + cmp.Or(s.config.advertised(address.Port()), netip.AddrPortFrom(host, address.Port()).String())
}

// ownAddress returns the first of the machine's that others may be able to reach.
func ownAddress() netip.Addr {
	networks, _ := net.InterfaceAddrs()
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			return prefix.Addr()
		}
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

func (s *server) shareSlots() {
	if m := s.services.Cluster; m != nil {
		s.services.Sandboxes.Slots.Share(admission.SlotSharing{Store: s.store, Kind: peer.SandboxSlots, Wake: m.Wake})
		s.services.Jobs.Slots.Share(admission.SlotSharing{Store: s.store, Kind: peer.JobSlots, Wake: m.Wake})
	}
}

// serveAsNode is [server.serveHTTP] with heartbeats, and a drain between the order to stop and the end.
func (s *server) serveAsNode(stopping context.Context, ready func(url string)) error {
	m := s.services.Cluster
	serving, stop := context.WithCancel(context.WithoutCancel(stopping))
	defer stop()
	beating := make(chan error, 1)
	_ = m.Work.Reopen(serving) // or else the first beat does
	go func() {
		beating <- m.Run(serving)
		stop()
	}()
	defer context.AfterFunc(stopping, func() {
		defer stop()
		slog.Info("draining; a second signal stops at once", "at_most", s.config.DrainTime)
		interrupted, release := signal.NotifyContext(serving, syscall.SIGINT, syscall.SIGTERM)
		defer release()
		draining, cancel := context.WithTimeout(interrupted, s.config.DrainTime)
		defer cancel()
		m.Drain(draining)
	})()
	err := s.serveHTTP(serving, ready)
	stop()
	err = errors.Join(err, <-beating)
	if errors.Is(err, store.ErrKeyChanged) {
		return errors.New("another node has changed the master key; start this one with the new key")
	}
	m.Leave(context.WithoutCancel(serving))
	return err
}

// work is the server as its membership sees it.
type work struct{ *server }

func (w work) Load() (running, waiting int) {
	sandboxes, wanted := w.services.Sandboxes.Slots.Sum()
	jobs, queued := w.services.Jobs.Slots.Sum()
	return sandboxes + jobs, wanted + queued
}

func (w work) Short() bool { return w.services.Monitor.Shortage() != nil }

func (w work) HasGVisor() bool {
	return w.services.Provisioner.CheckIsolation(api.IsolationGVisor) == nil
}

func (w work) Refresh(ctx context.Context) error {
	all := &w.services
	defer all.Catalog.ProjectDeleted() // as one may have been
	// Every refresh runs, even if an earlier one fails.
	projectsErr := all.Projects.Refresh(ctx)
	vaultErr := all.Vault.Refresh(ctx)
	limitsErr := all.Administration.ApplyLimits(ctx)
	return cmp.Or(projectsErr, vaultErr, limitsErr)
}

func (w work) EndAll(ctx context.Context) {
	w.services.Sandboxes.EndProcesses((*store.Sandbox).Lasts)
	_, _ = w.services.Administration.EndHere(ctx, admin.Ending{All: true}) // they end even if that cannot be recorded
}

func (w work) Reopen(ctx context.Context) error {
	return errors.Join(w.services.Sandboxes.Slots.Reopen(ctx), w.services.Jobs.Slots.Reopen(ctx))
}

func (w work) Review() {
	w.services.Sandboxes.Slots.Review()
	w.services.Jobs.Slots.Review()
}
