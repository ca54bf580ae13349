package workspace

import (
	"context"
	"log/slog"
	"time"
)

// temporaryLifetime is how long a temporary workspace waits for its first use. Its maker may have been interrupted.
const temporaryLifetime = 5 * time.Minute

// A temporary is a record to delete when its last user has left, or none has come.
type temporary struct {
	id     string
	expiry *time.Timer
}

// markTemporary needs mu.
func (w *Service) markTemporary(k key, id string) {
	w.temporary[k] = temporary{id, time.AfterFunc(temporaryLifetime, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.temporary[k].id == id && w.users[k] == 0 {
			w.dropTemporary(k)
		}
	})}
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
			w.markTemporary(k, record.ID)
			if w.users[k] == 0 {
				w.dropTemporary(k)
			}
		}
	}
	return err
}

// dropTemporary removes a workspace if it is temporary. The caller holds mu.
func (w *Service) dropTemporary(k key) {
	if t, found := w.temporary[k]; found {
		if err := w.Store.DeleteWorkspace(t.id); err != nil {
			slog.Error("cannot remove a temporary workspace", "error", err)
		}
		t.expiry.Stop()
		delete(w.temporary, k)
	}
}
