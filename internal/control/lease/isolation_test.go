package lease_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/controltest"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/testenv"
)

const bubblewrap, gVisor = api.IsolationBubblewrap, api.IsolationGVisor

// withGVisor returns a server that has gVisor, and a function that gives the isolation of its latest launch.
func withGVisor(t *testing.T) (s *controltest.Server, launched func() api.Isolation) {
	t.Helper()
	t.Parallel()
	var latest atomic.Pointer[api.Isolation]
	latest.Store(new(api.Isolation))
	s = controltest.New(t, &fake.Runtime{OnStart: func(spec runtime.Spec) error {
		latest.Store(&spec.Isolation)
		return nil
	}}, 8)
	s.HasGVisor.Store(true)
	return s, func() api.Isolation { return *latest.Load() }
}

func demandGVisor(p *store.Project) { p.Limits.MinIsolation = gVisor }

func (b rented) pause(keep api.Keep) {
	b.t.Helper()
	r := api.PauseSandboxRequest{InSandbox: api.InSandbox{SandboxID: b.id}, Keep: keep}
	_, err := b.Leases.Pause(b.t.Context(), b.Caller.Project, r)
	testenv.Check(b.t, err)
}

func (b rented) resume() (api.Sandbox, error) {
	r := api.ResumeSandboxRequest{InSandbox: api.InSandbox{SandboxID: b.id}, TimeoutS: 3600}
	return b.Leases.Resume(b.t.Context(), b.Caller.Project, r)
}

func TestIsolationComesFromTheCallTheDefaultAndTheMinimum(t *testing.T) {
	s, launched := withGVisor(t)
	for _, c := range []struct{ named, standard, least, want api.Isolation }{
		{"", "", "", bubblewrap},
		{gVisor, "", "", gVisor},
		{bubblewrap, gVisor, "", bubblewrap},
		{"", gVisor, "", gVisor},
		{"", "", bubblewrap, bubblewrap},
		{"", bubblewrap, gVisor, gVisor},
	} {
		s.Configure(func(p *store.Project) { p.Defaults.Isolation, p.Limits.MinIsolation = c.standard, c.least })
		record := rentOn(t, s, api.CreateSandboxRequest{Isolation: c.named}).stored()
		if launched() != c.want || record.Isolation != c.want || record.Features.MemorySnapshot != (c.want == gVisor) {
			t.Errorf("%+v: launched %s, and stored %+v", c, launched(), record)
		}
	}
	_, err := s.Leases.Create(t.Context(), s.Caller, api.CreateSandboxRequest{TimeoutS: 60, Isolation: bubblewrap})
	testenv.Equal(t, "a call for less", api.CodeOf(err), api.PermissionDenied)
}

func TestSandboxKeepsItsIsolationOnDiskAndAcrossARestart(t *testing.T) {
	s, launched := withGVisor(t)
	b := rentOn(t, s, api.CreateSandboxRequest{Isolation: gVisor})
	b.pause(api.KeepFiles)
	rentOn(t, s, api.CreateSandboxRequest{})
	s.Crash()
	s.Start()
	s.HasGVisor.Store(false)
	_, err := b.resume()
	testenv.Equal(t, "a wake without gVisor", api.CodeOf(err), api.Unsupported)
	s.HasGVisor.Store(true)
	_, err = b.resume()
	testenv.Check(t, err)
	testenv.Equal(t, "the launch", launched(), gVisor)
}

func TestPausedSandboxWakesUnderARaisedMinimum(t *testing.T) {
	for _, keep := range []api.Keep{api.KeepMemory, api.KeepFiles} {
		t.Run(string(keep), func(t *testing.T) {
			s, launched := withGVisor(t)
			b := rentOn(t, s, api.CreateSandboxRequest{})
			process := b.startBlocking()
			b.pause(keep)
			s.Configure(demandGVisor)

			s.HasGVisor.Store(false)
			_, err := b.resume()
			testenv.Equal(t, "a wake without gVisor", api.CodeOf(err), api.Unsupported)
			testenv.Equal(t, "it is on disk after that", b.stored().OnDisk, keep == api.KeepFiles)

			s.HasGVisor.Store(true)
			woken, err := b.resume()
			testenv.Check(t, err)
			testenv.Equal(t, "the launch", launched(), gVisor)
			testenv.Equal(t, "the record", b.stored().Isolation, gVisor)
			testenv.Equal(t, "the process", b.storedEnd(process), api.ReasonLost)
			testenv.Equal(t, "the note tells", strings.Contains(woken.Note, "isolation gvisor"), true)
		})
	}
}

func TestNamedSandboxIsNotReturnedForAnotherIsolation(t *testing.T) {
	s, _ := withGVisor(t)
	s.Configure(func(p *store.Project) { p.Limits.MaxSnapshotMB = new(64) })
	weak := rentOn(t, s, api.CreateSandboxRequest{Name: "weak"})
	rentOn(t, s, api.CreateSandboxRequest{Name: "strong", Isolation: gVisor})
	ask := func(name string, isolation api.Isolation, want api.Code) {
		t.Helper()
		r := api.CreateSandboxRequest{Name: name, TimeoutS: 60, Isolation: isolation}
		if _, err := s.Leases.Create(t.Context(), s.Caller, r); api.CodeOf(err) != want {
			t.Errorf("%s with %q: got %v, want %q", name, isolation, err, want)
		}
	}
	ask("weak", gVisor, api.Conflict)
	ask("strong", bubblewrap, api.Conflict)
	ask("strong", "", "")
	s.Configure(func(p *store.Project) { p.Defaults.Isolation = gVisor })
	ask("weak", "", api.Conflict)
	ask("weak", bubblewrap, "")
	s.Configure(demandGVisor)
	ask("weak", "", api.Conflict)
	weak.pause(api.KeepMemory)
	ask("weak", "", "") // it wakes under gVisor
}
