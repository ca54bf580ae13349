package workspace

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// markCredentials keeps a workspace out of snapshots and backups from now on.
func (w *Service) markCredentials(ctx context.Context, k key) (store.Workspace, error) {
	defer w.lock(k)()
	record, err := w.Find(ctx, k.project, k.name)
	switch {
	case err != nil || record.Credentials:
		return record, err
	case record.Path != "":
		return record, api.Errorf(api.Conflict,
			"the name %s is taken by a workspace of %s, which cannot hold credentials; remove that first",
			record.Name, record.Path)
	case w.show(record).InUse: // its files may get another owner
		return record, errInUse
	}
	record.Credentials = true
	return record, w.Store.UpdateWorkspace(record)
}
