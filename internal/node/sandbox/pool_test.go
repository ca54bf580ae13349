package sandbox

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func awaitSpares(t *testing.T, m *Manager, count uint64) {
	t.Helper()
	testenv.Eventually(t, "the pool has its spares", func() bool { return m.PoolStats().Ready == count })
}

func TestEachSandboxIsHandedOutOnce(t *testing.T) {
	r := &fake.Runtime{}
	m := newManager(t, r, 3)
	m.Warm(standard.Spec)
	awaitSpares(t, m, 3)
	var taken sync.Map
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 10 {
				s, err := m.Create(t.Context(), standard)
				if err != nil {
					t.Error(err)
					return
				}
				_, again := taken.LoadOrStore(s.Name, true)
				testenv.Equal(t, "it was handed out before", again, false)
				s.Close()
			}
		})
	}
	callers.Wait()
	awaitSpares(t, m, 3)
	stats := m.PoolStats()
	testenv.Equal(t, "takes", stats.Hits+stats.Misses, 80)
	testenv.Equal(t, "the first spares were used", stats.Hits >= 3, true)
	m.Close()
	testenv.Equal(t, "guests after the close", len(r.Guests()), 0)
}

func TestOnlySparesOfTheHostImageStartTheirShell(t *testing.T) {
	snapshot := standard
	snapshot.Spec.Image = standard.Spec.Image.WithSnapshots("snp_1", nil, standard.Spec.IDs)
	r := &fake.Runtime{}
	m := newManager(t, r, 2)
	m.Warm(standard.Spec)
	m.Warm(snapshot.Spec)
	awaitSpares(t, m, 4)
	for _, request := range []Request{standard, snapshot} {
		ran := r.Guest(create(t, m, request).Name).RanShell()
		testenv.Equal(t, "the shell has run", ran, request.Spec == standard.Spec)
	}
}

func TestSparesThatHaveStartedTheirShellAreReplacedOnceIdle(t *testing.T) {
	var launches atomic.Int32
	r := &fake.Runtime{OnStart: func(runtime.Spec) error {
		launches.Add(1)
		return nil
	}}
	m := newManager(t, r, 2)
	m.pool.warmLifetime = time.Second
	testenv.Eventually(t, "a spare has started its shell", func() bool {
		m.Warm(standard.Spec)
		return slices.ContainsFunc(r.Guests(), (*fake.Guest).RanShell) || launches.Load() > 2
	})
	testenv.Eventually(t, "none is left that has", func() bool {
		return m.PoolStats().Ready == 2 && !slices.ContainsFunc(r.Guests(), (*fake.Guest).RanShell)
	})
}

func TestDeadSpareIsNotHandedOut(t *testing.T) {
	r := &fake.Runtime{}
	m := newManager(t, r, 1)
	m.Warm(standard.Spec)
	awaitSpares(t, m, 1)
	m.pool.mu.Lock()
	spare := m.pool.buckets[standard.Spec].spares[0]
	m.pool.mu.Unlock()
	r.Guest(spare.Name).Die()
	<-spare.Guest.Gone()
	testenv.Equal(t, "the sandbox lives", create(t, m, standard).Alive(), true)
	testenv.Eventually(t, "the spare is destroyed", func() bool { return r.Guest(spare.Name) == nil })
}

func TestSpareThatArrivesAfterItsImageWasDroppedIsDestroyed(t *testing.T) {
	launching, proceed := make(chan struct{}), make(chan struct{})
	r := &fake.Runtime{OnStart: func(runtime.Spec) error {
		close(launching)
		<-proceed
		return nil
	}}
	m := newManager(t, r, 2)
	m.pool.pop(poolRequest{Spec: standard.Spec, Standard: true})
	<-launching
	m.DropSpares(standard.Spec.Image)
	close(proceed)
	m.Close()
	testenv.Equal(t, "guests", len(r.Guests()), 0)
	awaitFolders(t, m, 0)
}

func TestHealthFollowsTheLatestLaunch(t *testing.T) {
	var broken atomic.Bool
	m := newManager(t, &fake.Runtime{OnStart: func(runtime.Spec) error {
		if broken.Load() {
			return errors.New("broken")
		}
		return nil
	}}, 0)
	broken.Store(true)
	_, err := m.Create(t.Context(), standard)
	_, isLaunch := errors.AsType[*LaunchError](err)
	testenv.Equal(t, "the launch has failed", isLaunch, true)
	testenv.Equal(t, "it is healthy", m.CheckHealth(t.Context(), standard.Spec) == nil, false)
	broken.Store(false)
	testenv.Check(t, m.CheckHealth(t.Context(), standard.Spec))
	awaitFolders(t, m, 0)
}
