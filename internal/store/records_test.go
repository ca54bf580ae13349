package store

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestMain(m *testing.M) {
	defer testenv.StopPostgres()
	m.Run()
}

// newFile returns a name with the characters that mean something in a URL.
func newFile(t *testing.T) Source { return Source{File: filepath.Join(t.TempDir(), "a b?c#d%20.db")} }

func newShared(t *testing.T) Source { return Source{URL: testenv.NewDatabase(t).URL(), Node: onlyNode} }

// onBoth runs a test on a new database of each kind.
func onBoth(t *testing.T, test func(*testing.T, Source)) {
	t.Run("sqlite", func(t *testing.T) { test(t, newFile(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, newShared(t)) })
}

// open returns a store that has the projects "mine" and "theirs".
func open(t *testing.T, src Source) *Store {
	t.Helper()
	s, err := src.Open(t.Context())
	must(t, err)
	t.Cleanup(func() { s.Close() })
	if src.URL != "" {
		must(t, s.Join(Node{Folder: src.Node, Health: Health{State: api.NodeUp}, StartedAt: Now()}, api.Event{}))
	}
	for _, id := range []string{"mine", "theirs"} {
		if _, err := s.Project(t.Context(), id); err != nil {
			must(t, s.CreateProject(Project{ID: id, CreatedAt: Now()}, api.Event{}))
		}
	}
	return s
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// got is used as got(call())(t).
func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func TestRecordsReadTheSameAfterReopening(t *testing.T) {
	onBoth(t, func(t *testing.T, src Source) {
		at := func(hours time.Duration) time.Time { return Now().Add(hours * time.Hour) }
		ending := Ending{outlog.Ending{Reason: api.ReasonSignaled, ExitCode: 3, Signal: syscall.SIGINT, At: at(1)}, 9, []string{"a.test"}}
		box := Sandbox{
			ID: NewID("sbx_"), Project: "mine", Node: onlyNode, Folder: "jail", State: api.StateRunning, Origin: Origin{Image: "host", Snapshot: "snp_1"}, Workspace: "w", Metadata: Labels{"é": `"`},
			Features: api.Features{RootUser: true}, Renew: true, TimeoutS: 5, CreatedBy: "tok", CreatedAt: at(2), TimeoutAt: at(3),
		}
		process := Process{Sandbox: box.ID, ID: NewID("prc_"), Cmd: "ls", StartedAt: at(4)}
		job := Job{ID: NewID(JobPrefix), Project: "mine", Node: onlyNode, Status: api.StatusQueued, Command: "ls", Request: "{}", Workspace: "w", CreatedBy: "tok", CreatedAt: at(5)}
		s := open(t, src)
		must(t, s.CreateSandbox(box, Receipt{}), s.CreateProcess(process, Receipt{}), s.CreateJob(job, Receipt{}))
		box.State, box.EndReason, box.TimeoutS, box.TimeoutAt, box.EndedAt = api.StateFailed, api.EndLost, 6, at(6), at(7)
		job.Folder, job.Status, job.Request, job.StartedAt, job.Detail = "jail", api.StatusFailed, "", at(8), "detail"
		process.Ending, job.Ending = ending, ending
		must(t, s.Commit(SandboxUpdate(box)), s.Commit(ProcessEnd(process)), s.Commit(JobUpdate(job)), s.Close())

		s = open(t, src)
		gotBox, boxErr := s.Sandbox(t.Context(), "mine", box.ID)
		gotProcess, processErr := s.Process(t.Context(), box.ID, process.ID)
		gotJob, jobErr := s.Job(t.Context(), "mine", job.ID)
		must(t, boxErr, processErr, jobErr)
		if diff := cmp.Diff([]any{box, process, job}, []any{gotBox, gotProcess, gotJob}); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		_, boxErr = s.Sandbox(t.Context(), "theirs", box.ID)
		_, jobErr = s.Job(t.Context(), "theirs", job.ID)
		if !errors.Is(boxErr, ErrNotFound) || !errors.Is(jobErr, ErrNotFound) {
			t.Errorf("another project got %v and %v, want ErrNotFound", boxErr, jobErr)
		}
	})
}

func TestObjectAndKeyAreWrittenTogether(t *testing.T) {
	onBoth(t, func(t *testing.T, src Source) {
		s, job := open(t, src), Job{ID: NewID(JobPrefix), Project: "mine", CreatedAt: Now()}
		if s.CreateJob(job, Receipt{Key: Key{Project: "missing", Name: "k"}}) == nil {
			t.Error("a key of no project was stored")
		}
		if _, err := s.Job(t.Context(), "mine", job.ID); !errors.Is(err, ErrNotFound) {
			t.Errorf("the job whose key failed: got %v, want ErrNotFound", err)
		}
	})
}

func TestNewerSchemaIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, src Source) {
		s := open(t, src)
		must(t, s.write(nil, change{query: "INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)"}), s.Close())
		if _, err := src.Open(t.Context()); err == nil || !strings.Contains(err.Error(), "a newer Sublet") {
			t.Errorf("got %v", err)
		}
	})
}
