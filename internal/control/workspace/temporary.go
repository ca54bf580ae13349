package workspace

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// temporaryLifetime is how long a temporary workspace waits for its first use. Its maker may have been interrupted.
const temporaryLifetime = 5 * time.Minute

// lookTimeout bounds the search for unapplied work in a temporary draft, which stays if that takes longer.
const lookTimeout = 30 * time.Second

// A temporary is a record to delete when its last user has left, or none has come.
type temporary struct {
	record store.Workspace
	expiry *time.Timer
	// used is set from a use until the look at it that follows.
	used bool
	// timesPassed says that nobody will apply a draft only for the new times of its files.
	timesPassed bool
}

// markTemporary does nothing but forget for a record that is not. It needs mu.
func (w *Service) markTemporary(k key, record store.Workspace) {
	w.forgetTemporary(k)
	if !record.Temporary {
		return
	}
	w.temporary[k] = temporary{record: record, used: w.users[k] > 0, expiry: time.AfterFunc(temporaryLifetime, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if t := w.temporary[k]; t.record.ID == record.ID && w.users[k] == 0 {
			t.timesPassed = true
			w.temporary[k] = t
			w.dropTemporary(k)
		}
	})}
}

func (w *Service) forgetTemporary(k key) {
	if t, found := w.temporary[k]; found {
		t.expiry.Stop()
		delete(w.temporary, k)
	}
}

// Expect keeps a temporary workspace for a call that may wait some time for room,
// or be told to come back for its image.
func (w *Service) Expect(project, name string, wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t, found := w.temporary[key{project, name}]; found {
		t.expiry.Reset(wait + temporaryLifetime)
	}
}

// DropTemporary removes the temporary workspaces of an earlier server, or will once their sandboxes have ended.
func (w *Service) DropTemporary(ctx context.Context) error {
	records, err := w.Store.AllWorkspaces(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, record := range records {
		if k := (key{record.Project, record.Name}); record.Temporary {
			w.markTemporary(k, record)
			if w.users[k] == 0 {
				w.dropTemporary(k)
			}
		}
	}
	return err
}

// dropTemporary removes a workspace if it is temporary, and has no unapplied work. The caller holds mu.
func (w *Service) dropTemporary(k key) {
	t, found := w.temporary[k]
	switch {
	case !found:
	case t.record.Draft:
		t.used = false
		w.temporary[k] = t
		earlier, done := w.dropping[k], make(chan struct{})
		w.dropping[k] = done
		go func() {
			if earlier != nil {
				<-earlier
			}
			w.dropIfApplied(t.record)
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.dropping[k] == done {
				delete(w.dropping, k)
			}
			close(done)
		}()
	default:
		if err := w.Store.DeleteWorkspace(t.record.ID); err != nil {
			slog.Error("cannot remove a temporary workspace", "error", err)
		}
		w.forgetTemporary(k)
	}
}

func (w *Service) dropIfApplied(record store.Workspace) {
	k := key{record.Project, record.Name}
	defer w.lock(k)()
	w.mu.Lock()
	t := w.temporary[k]
	isDue := t.record.ID == record.ID && w.users[k] == 0
	w.mu.Unlock()
	if !isDue || !t.record.Disposable && w.isWanted(t) {
		return
	}
	if err := w.remove(record); err != nil && !errors.Is(err, errInUse) {
		slog.Error("cannot remove a temporary draft", "error", err)
	}
}

// isWanted reports whether a temporary draft has work that is yet to be applied, or may have.
func (w *Service) isWanted(t temporary) bool {
	ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
	defer cancel()
	work, err := w.workOf(ctx, t.record)
	if err != nil || work.Unapplied != (api.Unapplied{}) {
		return true
	}
	// "sublet run" is about to apply it, and make goes by those times.
	if work.Touched && t.record.NoFollow && !t.timesPassed {
		t.expiry.Reset(temporaryLifetime)
		return true
	}
	return false
}

// awaitDrops keeps a list from showing a draft that is about to go.
func (w *Service) awaitDrops(ctx context.Context, project string) {
	w.mu.Lock()
	pending := maps.Clone(w.dropping)
	w.mu.Unlock()
	for k, done := range pending {
		if k.project == project {
			select {
			case <-done:
			case <-ctx.Done():
			}
		}
	}
}
