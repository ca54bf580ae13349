package repeat

import (
	"context"
	"errors"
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
	guard *Guard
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
	return &fixture{s, NewGuard(s)}
}

// start returns the id of the job, new or earlier. If prepare fails, no job is made.
func (f *fixture) start(ctx context.Context, project, key string, arguments any, prepare func() error) (string, error) {
	var made string
	earlier, err := f.guard.Once(ctx, project, key, arguments, func(key store.Key) error {
		if err := prepare(); err != nil {
			return err
		}
		made = store.NewID(store.JobPrefix)
		return f.store.CreateJob(store.Job{ID: made, Project: project, CreatedAt: store.Now()}, store.Receipt{Key: key})
	})
	return earlier + made, err
}

func succeed() error { return nil }

func TestSecondCall(t *testing.T) {
	type otherRequest string
	const same, fresh, conflict = "the same job", "a new job", "a conflict"
	for _, c := range []struct {
		name, firstKey, project, key string
		arguments                    any
		after                        time.Duration
		want                         string
	}{
		{"a repeat", "k", "a", "k", "ls", 0, same},
		{"at the end of the key's life", "k", "a", "k", "ls", store.KeyLifetime, same},
		{"after it", "k", "a", "k", "rm", store.KeyLifetime + time.Second, fresh},
		{"other arguments", "k", "a", "k", "rm", 0, conflict},
		{"another operation", "k", "a", "k", otherRequest("ls"), 0, conflict},
		{"another key", "k", "a", "K", "ls", 0, fresh},
		{"another project", "k", "b", "k", "ls", 0, fresh},
		{"no key", "", "a", "", "ls", 0, fresh},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				first, err := f.start(t.Context(), "a", c.firstKey, "ls", succeed)
				if err != nil {
					t.Fatal(err)
				}
				time.Sleep(c.after)
				f.guard = NewGuard(f.store) // as after a restart
				second, err := f.start(t.Context(), c.project, c.key, c.arguments, succeed)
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
				calls.Go(func() { _, _ = f.start(t.Context(), "a", "k", "ls", func() error { return <-finish }) })
				synctest.Wait()
				var ids [3]string
				for i := range ids {
					calls.Go(func() { ids[i], _ = f.start(t.Context(), "a", "k", "ls", succeed) })
				}
				impatient, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				if _, err := f.start(impatient, "a", "k", "ls", succeed); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("a repeat that gave up got %v", err)
				}
				if _, err := f.start(t.Context(), "b", "k", "ls", succeed); err != nil {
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
