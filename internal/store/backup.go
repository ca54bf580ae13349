package store

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
)

// These make a copy of the database fit the files that a backup has, and ready it for a restore.

// CommandIDs returns the ids of all jobs and processes, which name their logs.
func (s *Store) CommandIDs(ctx context.Context) ([]string, error) {
	return texts(ctx, s, "SELECT id FROM jobs UNION ALL SELECT id FROM processes")
}

// LastRollback returns a text that changes with each rollback of a sandbox.
func (s *Store) LastRollback(ctx context.Context, sandbox string) (string, error) {
	return value[string](ctx, s, "SELECT COALESCE(MAX(id), '') FROM events WHERE subject_id = $1 AND kind = $2",
		sandbox, api.KindSandboxRollback)
}

// SealedOf returns all that is sealed for one owner in a project.
func (s *Store) SealedOf(ctx context.Context, project, owner string) (batch SealedBatch, err error) {
	for _, kind := range []SealedKind{SealedMasks, SealedEnv, SealedRules, SealedMemory} {
		record, err := s.Sealed(ctx, SealedID{Owner: owner, Kind: kind, Project: project})
		if err == nil {
			batch.Records = append(batch.Records, record)
		} else if !errors.Is(err, ErrNotFound) {
			return batch, err
		}
	}
	if batch.Records != nil {
		// Last, so that the records of a newer key never come with the check of an older one.
		batch.KeyCheck, err = s.KeyCheck(ctx)
	}
	return batch, err
}

// SetBackedUp stores what a sandbox's files lie on. A restore puts them in a plain folder, and not in a volume.
func (s *Store) SetBackedUp(b Sandbox) error {
	return s.write(nil, change{
		`UPDATE sandboxes SET image = $2, layer = $3, snapshot_id = $4, writable_system = $5,
			rolling_from = '', hard_disk_limit = FALSE WHERE id = $1`,
		[]any{b.ID, b.Image, b.Layer, b.Snapshot, b.Features.WritableSystem},
	})
}

// ForgetHibernation makes a sandbox one whose processes a restored server finds lost.
func (s *Store) ForgetHibernation(id string) error {
	return s.write(nil,
		change{"UPDATE sandboxes SET hibernated = FALSE, on_disk = FALSE WHERE id = $1 AND hibernated", []any{id}})
}

// AddDeletedSnapshot stores a snapshot that nothing lists, for something else to lie on.
func (s *Store) AddDeletedSnapshot(n Snapshot) error {
	n.Deleted = true
	return s.write(nil, change{snapshots.insert, n.fields()})
}

// ForgetImage deletes a name, with no event.
func (s *Store) ForgetImage(name string) error { return s.write(nil, s.deleteImage(name)) }

// ForgetBuiltImage does so for a project's image.
func (s *Store) ForgetBuiltImage(i BuiltImage) error {
	return s.write(nil, deleteNamed("built_images", i.Project, i.Name))
}

// ForgetSealed deletes all that is sealed for an owner.
func (s *Store) ForgetSealed(owner string) error { return s.write(nil, deleteSealed(owner)) }

// ForgetSealedOfOthers deletes the sealed records of all but folders of the host, workspaces,
// snapshots, and sandboxes that last.
func (s *Store) ForgetSealedOfOthers() error {
	return s.write(nil, change{query: `DELETE FROM sealed WHERE owner NOT LIKE '/%' AND owner NOT IN (
		SELECT id FROM workspaces UNION ALL SELECT id FROM snapshots UNION ALL
		SELECT id FROM sandboxes WHERE ended_at IS NULL AND ` + lasts + ")"})
}

// RevokeAllTokens revokes the tokens of every project, and the admin's.
func (s *Store) RevokeAllTokens(event api.Event) error {
	return s.administer(event,
		change{"UPDATE tokens SET revoked_at = $1 WHERE revoked_at IS NULL", []any{Now().UnixMicro()}})
}
