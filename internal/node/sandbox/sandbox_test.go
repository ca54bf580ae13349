package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/testenv"
)

var standard = Request{Spec: runtime.Spec{Image: &image.Image{Folder: "images/host"}}, Standard: true}

func newManager(t *testing.T, r *fake.Runtime, spares int) *Manager {
	t.Helper()
	t.Parallel()
	return managerOn(t, state.Folder(t.TempDir()), r, spares)
}

func managerOn(t *testing.T, folder state.Folder, r *fake.Runtime, spares int) *Manager {
	t.Helper()
	m, err := Open(Config{State: folder, Runtime: r, Monitor: &capacity.Monitor{}, Network: &network.Service{}, Spares: spares})
	testenv.Check(t, err)
	t.Cleanup(m.Close)
	return m
}

func create(t *testing.T, m *Manager, r Request) *Sandbox {
	t.Helper()
	s, err := m.Create(t.Context(), r)
	testenv.Check(t, err)
	return s
}

func awaitFolders(t *testing.T, m *Manager, count int) {
	t.Helper()
	testenv.Eventually(t, "the other folders have gone", func() bool {
		folders, _ := os.ReadDir(m.folder)
		return len(folders) == count
	})
}

func TestCloseUndoesEachStepOnceInReverse(t *testing.T) {
	r := &fake.Runtime{}
	m := newManager(t, r, 0)
	s := create(t, m, standard)
	var undone []int
	for step := range 3 {
		s.OnClose(func() { undone = append(undone, step) })
	}
	var closers sync.WaitGroup
	for range 4 {
		closers.Go(s.Close)
	}
	closers.Wait()
	if !slices.Equal(undone, []int{2, 1, 0}) {
		t.Errorf("the steps were undone as %v", undone)
	}
	awaitFolders(t, m, 0)
	testenv.Equal(t, "guests", len(r.Guests()), 0)
}

func TestFailedSetUpLeavesNothing(t *testing.T) {
	r := &fake.Runtime{MountError: errors.New("no mount")}
	m := newManager(t, r, 0)
	request := standard
	request.Workspace = &Workspace{}
	_, err := m.Create(t.Context(), request)
	testenv.Equal(t, "the error", err, r.MountError)
	awaitFolders(t, m, 0)
	testenv.Equal(t, "guests", len(r.Guests()), 0)
}

func TestNextManagerAdoptsWhatIsWantedAndDiscardsTheRest(t *testing.T) {
	r := &fake.Runtime{}
	first := newManager(t, r, 0)
	wanted, dead, orphan := create(t, first, standard), create(t, first, standard), create(t, first, standard)
	r.CrashServer()
	r.Guest(dead.Name).Die()

	m := managerOn(t, first.State, r, 0)
	testenv.Check(t, m.Discover(t.Context()))
	adopted := m.Adopt(t.Context(), wanted.Name, 1, Claim{})
	testenv.Equal(t, "the wanted one lives", adopted.Alive() && adopted.Adopted(), true)
	for _, name := range []string{dead.Name, "missing", ""} {
		s := m.Adopt(t.Context(), name, 1, Claim{})
		testenv.Equal(t, "the guest of "+name+" lives", s.Alive(), false)
		s.Shutdown()
		s.Close()
	}
	m.DiscardOrphans()
	awaitFolders(t, m, 1)
	testenv.Equal(t, "the orphan's guest", r.Guest(orphan.Name), nil)
	testenv.Check(t, adopted.Guest.SetLease(t.Context(), guestapi.Lease{}))
}

func TestSilentGuestIsKeptAndRecoveredWhenItAnswers(t *testing.T) {
	r := &fake.Runtime{}
	first := newManager(t, r, 0)
	name := create(t, first, standard).Name
	r.CrashServer()
	resume := r.Guest(name).Stall()

	m := managerOn(t, first.State, r, 0)
	testenv.Check(t, m.Discover(t.Context()))
	s := m.Adopt(t.Context(), name, 1, Claim{})
	testenv.Equal(t, "it lives", s.Alive(), true)
	steps := make(chan int, 2)
	for step := range 2 {
		s.Guest.Recover(func() error {
			steps <- step
			return nil
		})
	}
	testenv.Equal(t, "steps while it is silent", len(steps), 0)
	resume()
	testenv.Equal(t, "the steps", [2]int{<-steps, <-steps}, [2]int{0, 1})
}

func TestStateSaysWhatASandboxRunsOn(t *testing.T) {
	m := newManager(t, &fake.Runtime{}, 0)
	request := standard
	request.Spec.Image = &image.Image{Folder: "images/new", Needs: []string{"image", "snapshot"}}
	create(t, m, request)
	format1 := filepath.Join(m.folder, "old")
	testenv.Check(t, os.Mkdir(format1, 0o700))
	testenv.Check(t, os.Symlink("old", filepath.Join(format1, "image")))
	testenv.Check(t, os.WriteFile(filepath.Join(format1, "needs"), []byte("older\noldest"), 0o600))

	used, err := m.InUse()
	testenv.Check(t, err)
	testenv.Equal(t, "the host images", used.HostImages["new"] && used.HostImages["old"], true)
	testenv.Equal(t, "the layers", fmt.Sprint(slices.Sorted(maps.Keys(used.Layers))), "[image older oldest snapshot]")
}

func TestAdoptedSandboxKeepsItsPlacesAndGauges(t *testing.T) {
	r := &fake.Runtime{}
	first := newManager(t, r, 0)
	limit := func() int64 { return 1 << 20 }
	request := standard
	request.Spec.Places = runtime.Places{Work: "/app"}.With("/data").With("/free")
	request.Workspace = &Workspace{Folder: runtime.Folder{Path: t.TempDir(), At: "/app"}, MaxBytes: limit}
	request.Mounts = []Workspace{
		{Folder: runtime.Folder{Path: t.TempDir(), At: "/data"}, MaxBytes: limit},
		{Folder: runtime.Folder{Path: t.TempDir(), At: "/free"}},
	}
	name := create(t, first, request).Name
	r.CrashServer()

	m := managerOn(t, first.State, r, 0)
	testenv.Check(t, m.Discover(t.Context()))
	testenv.Equal(t, "where /work leads", m.Adopt(t.Context(), name, 1, request.Claim).WorkDir(), "/app")
	for _, folder := range append(request.Mounts, *request.Workspace) {
		testenv.Equal(t, folder.At+" is watched", m.Monitor.Used(folder.Path) != nil, folder.MaxBytes != nil)
	}
}
