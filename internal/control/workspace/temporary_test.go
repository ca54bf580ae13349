package workspace

import (
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

func TestTemporaryWorkspaceExpiresUnlessItIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		records, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "records"))
		check(err)
		defer records.Close()
		check(records.CreateProject(store.Project{ID: "p", CreatedAt: store.Now()}, api.Event{}))
		files, err := trees.Open(state.Folder(t.TempDir()))
		check(err)
		w := &Service{Store: records, Trees: files}
		check(w.Prepare(t.Context()))
		source := store.Folder{HostFolder: api.HostFolder{Path: "/src", Temporary: true}}
		for _, name := range []string{"abandoned", "expected", "held"} {
			record, err := records.CreateWorkspace(store.NewWorkspaceID(), "p", name, source)
			check(err)
			w.mu.Lock()
			w.markTemporary(key{"p", name}, record)
			w.mu.Unlock()
		}
		leftAfter := func(wait time.Duration, want ...string) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			all, err := records.AllWorkspaces(t.Context())
			check(err)
			var names []string
			for _, record := range all {
				names = append(names, record.Name)
			}
			if slices.Sort(names); !slices.Equal(names, want) {
				t.Errorf("there are %v, not %v", names, want)
			}
		}
		release := w.Hold("p", "held")
		leftAfter(temporaryLifetime-time.Second, "abandoned", "expected", "held")
		w.Expect("p", "expected", 0)
		leftAfter(time.Second, "expected", "held")
		leftAfter(temporaryLifetime, "held")
		release()
		leftAfter(0)
	})
}
