package admission

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// A fixture starts jobs behind a guard.
type fixture struct {
	store *store.Store
	guard *Idempotency
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	if err := errors.Join(s.CreateProject(store.Project{ID: "a", CreatedAt: store.Now()}, api.Event{}), s.CreateProject(store.Project{ID: "b", CreatedAt: store.Now()}, api.Event{})); err != nil {
		t.Fatal(err)
	}
	return &fixture{s, NewIdempotency(s)}
}

// start returns the id of the job, new or earlier. If prepare fails, no job is made.
func (f *fixture) start(ctx context.Context, project, key string, request Request, prepare func() error) (string, error) {
	var made string
	earlier, err := f.guard.Once(WithRequest(ctx, request), project, key, func(key store.Key) error {
		if err := prepare(); err != nil {
			return err
		}
		made = store.NewID(store.JobPrefix)
		return f.store.CreateJob(store.Job{ID: made, Project: project, CreatedAt: store.Now()}, store.Receipt{Key: key})
	})
	return earlier + made, err
}

func succeed() error { return nil }

// run returns a request that has a command, and any more arguments.
func run(command string, more map[string]Argument) Request {
	r := Request{Operation: "run", Arguments: map[string]Argument{"command": {Value: []byte(command), Given: true}, "timeout": {Value: []byte("600")}}}
	maps.Copy(r.Arguments, more)
	return r
}

var ls, rm = run("ls", nil), run("rm", nil)

func lsWith(name, value string, given bool) Request {
	return run("ls", map[string]Argument{name: {Value: []byte(value), Given: given, Zero: value == "false"}})
}

func TestSecondCall(t *testing.T) {
	const same, fresh, conflict = "the same job", "a new job", "a conflict"
	for _, c := range []struct {
		name, firstKey, project, key string
		request                      Request
		after                        time.Duration
		want                         string
	}{
		{"a repeat", "k", "a", "k", ls, 0, same},
		{"at the end of the key's life", "k", "a", "k", ls, store.KeyLifetime, same},
		{"after it", "k", "a", "k", rm, store.KeyLifetime + time.Second, fresh},
		{"other arguments", "k", "a", "k", rm, 0, conflict},
		{"another operation", "k", "a", "k", Request{Operation: "other", Arguments: ls.Arguments}, 0, conflict},
		{"a new argument with a default", "k", "a", "k", lsWith("shell", "bash", false), 0, same},
		{"a new argument that is given", "k", "a", "k", lsWith("shell", "zsh", true), 0, conflict},
		{"a new argument that is switched off", "k", "a", "k", lsWith("trace", "false", true), 0, same},
		{"a changed default", "k", "a", "k", lsWith("timeout", "900", false), 0, same},
		{"a default that is spelled out", "k", "a", "k", lsWith("timeout", "600", true), 0, same},
		{"a default that is overridden", "k", "a", "k", lsWith("timeout", "900", true), 0, conflict},
		{"another key", "k", "a", "K", ls, 0, fresh},
		{"another project", "k", "b", "k", ls, 0, fresh},
		{"no key", "", "a", "", ls, 0, fresh},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				first, err := f.start(t.Context(), "a", c.firstKey, ls, succeed)
				if err != nil {
					t.Fatal(err)
				}
				time.Sleep(c.after)
				f.guard = NewIdempotency(f.store) // as after a restart
				second, err := f.start(t.Context(), c.project, c.key, c.request, succeed)
				outcomes := map[string]bool{same: err == nil && second == first, fresh: err == nil && second != first, conflict: api.CodeOf(err) == api.Conflict && second == ""}
				if !outcomes[c.want] {
					t.Errorf("after %s came %q and %v, want %s", first, second, err, c.want)
				}
			})
		})
	}
}

func TestRepeatsWaitForTheFirstCall(t *testing.T) {
	for name, outcome := range map[string]error{"which succeeds": nil, "which fails": errors.New("no room")} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, finish := newFixture(t), make(chan error)
				var calls sync.WaitGroup
				calls.Go(func() { _, _ = f.start(t.Context(), "a", "k", ls, func() error { return <-finish }) })
				synctest.Wait()
				var ids [3]string
				for i := range ids {
					calls.Go(func() { ids[i], _ = f.start(t.Context(), "a", "k", ls, succeed) })
				}
				short, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				if _, err := f.start(short, "a", "k", ls, succeed); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("a repeat that gave up got %v", err)
				}
				if _, err := f.start(t.Context(), "b", "k", ls, succeed); err != nil {
					t.Errorf("another project got %v", err)
				}
				finish <- outcome
				calls.Wait()
				jobs, err := f.store.Jobs(t.Context(), "a", api.ListJobsRequest{Page: api.Page{Limit: 10}})
				if err != nil || len(jobs.Data) != 1 || ids != [3]string{jobs.Data[0].ID, jobs.Data[0].ID, jobs.Data[0].ID} {
					t.Errorf("the repeats got %q, and the store has %d jobs, or the error %v", ids, len(jobs.Data), err)
				}
			})
		})
	}
}
