package store

import (
	"context"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// A SealedKind says what a [Sealed] record holds.
type SealedKind string

// The kinds of sealed records.
const (
	// SealedMasks are the values that may be in the owner's files.
	SealedMasks SealedKind = "masks"
	// SealedRequest is what a queued job is to run.
	SealedRequest SealedKind = "request"
	// SealedEnv is the env of a sandbox or a snapshot, as its caller gave it.
	SealedEnv SealedKind = "env"
	// SealedRules are the header rules of a sandbox.
	SealedRules SealedKind = "rules"
	// SealedMemory is the key of the memory image of a sandbox or a snapshot, and what that image holds.
	SealedMemory SealedKind = "memory"
)

// A SealedID names a sealed record of this node.
type SealedID struct {
	// Owner is the id of a workspace, snapshot, sandbox or job, or the path of a folder of the host.
	Owner   string
	Kind    SealedKind
	Project string
}

// EnvOf names the env of a sandbox or a snapshot.
func EnvOf(project, owner string) SealedID {
	return SealedID{Owner: owner, Kind: SealedEnv, Project: project}
}

// RulesOf names the header rules of a sandbox.
func RulesOf(project, sandbox string) SealedID {
	return SealedID{Owner: sandbox, Kind: SealedRules, Project: project}
}

// MemoryOf names what goes with the memory image of a sandbox or a snapshot.
func MemoryOf(project, owner string) SealedID {
	return SealedID{Owner: owner, Kind: SealedMemory, Project: project}
}

// A Sealed is a text under the master key. It is deleted when its owner is deleted or ends.
type Sealed struct {
	SealedID
	// Ciphertext is empty if the vault has been reset since.
	Ciphertext string
}

// A SealedBatch is a set of records, and the check of the key that sealed them.
type SealedBatch struct {
	KeyCheck string
	Records  []Sealed
}

var sealed = newTable("sealed", "owner", "kind", "project_id", "node", "ciphertext")

const sealedByID = "WHERE owner = $1 AND kind = $2 AND project_id = $3 AND node = $4"

// A sealedKey is the primary key of a sealed record of any node.
type sealedKey struct {
	SealedID
	node string
}

func (k *sealedKey) fields() []any { return []any{&k.Owner, &k.Kind, &k.Project, &k.node} }

func (k *sealedKey) ciphertext(ctx context.Context, q querier) (string, error) {
	return value[string](ctx, q, "SELECT ciphertext FROM sealed "+sealedByID, k.fields()...)
}

func (k *sealedKey) put(ciphertext string) change {
	const orReplace = "ON CONFLICT (owner, kind, project_id, node) DO UPDATE SET ciphertext = excluded.ciphertext"
	return change{sealed.insert + orReplace, append(k.fields(), ciphertext)}
}

// putSealed returns [ErrKeyChanged] if the master key was replaced after the batch was sealed.
func (s *Store) putSealed(tx transaction, batch SealedBatch) error {
	if len(batch.Records) == 0 {
		return nil
	}
	check, err := value[string](context.Background(), tx, selectKeyCheck)
	if err != nil {
		return err
	} else if check != batch.KeyCheck {
		return ErrKeyChanged
	}
	for _, record := range batch.Records {
		key := sealedKey{record.SealedID, s.node}
		if _, err := tx.apply(key.put(record.Ciphertext)); err != nil {
			return err
		}
	}
	return nil
}

// PutSealed stores or replaces records. They survive a power cut once a later durable write has returned.
func (s *Store) PutSealed(batch SealedBatch) error {
	return s.transact(txOptions{}, func(tx transaction) error { return s.putSealed(tx, batch) })
}

// PutSealedDurably is like [Store.PutSealed], and returns when the records would survive a power cut.
func (s *Store) PutSealedDurably(batch SealedBatch) error {
	return s.transact(txOptions{durable: true}, func(tx transaction) error { return s.putSealed(tx, batch) })
}

// Sealed returns one record.
func (s *Store) Sealed(ctx context.Context, id SealedID) (Sealed, error) {
	key := sealedKey{id, s.node}
	ciphertext, err := key.ciphertext(ctx, s)
	return Sealed{id, ciphertext}, err
}

// ProjectsWithMasks returns the projects that have any masks on this node.
func (s *Store) ProjectsWithMasks(ctx context.Context) ([]string, error) {
	return texts(ctx, s, "SELECT DISTINCT project_id FROM sealed WHERE kind = $1 AND node = $2", SealedMasks, s.node)
}

// MaskedFoldersBelow returns the folders of the host below one that have masks of a project.
func (s *Store) MaskedFoldersBelow(ctx context.Context, project, folder string) ([]string, error) {
	folder = strings.TrimSuffix(folder, "/")
	// "0" is the byte after "/".
	return texts(ctx, s, "SELECT owner FROM sealed WHERE owner > $1 AND owner < $2 AND project_id = $3 AND node = $4",
		folder+"/", folder+"0", project, s.node)
}

// HasSealed reports whether any record needs the master key.
func (s *Store) HasSealed(ctx context.Context) (bool, error) {
	return value[bool](ctx, s, "SELECT EXISTS (SELECT 1 FROM sealed WHERE ciphertext <> '')")
}

func deleteSealed(owner string) change {
	return change{"DELETE FROM sealed WHERE owner = $1", []any{owner}}
}

// deleteSealedOfLost deletes the records of the sandboxes and jobs that go down with a node.
func deleteSealedOfLost(node string) change {
	const owners = "SELECT id FROM sandboxes WHERE " + lostWith + " UNION ALL SELECT id FROM jobs WHERE " + liveOn
	return change{"DELETE FROM sealed WHERE owner IN (" + owners + ")", []any{node}}
}

// RewriteSealed replaces the ciphertext of a project's records of one kind, on every node.
func (s *Store) RewriteSealed(
	project string, kind SealedKind, event api.Event, rewrite func(Sealed) (string, error),
) error {
	// Exclusive, so that no other node writes a record between its read and its rewrite.
	return s.commit(txOptions{durable: true, exclusive: true}, []api.Event{event}, func(tx transaction) error {
		return rewriteEach(tx, rewrite, "WHERE project_id = $1 AND kind = $2", project, kind)
	})
}

// resealAll replaces the ciphertext of every record. Masks that reseal leaves empty are deleted.
// Other kinds keep their row, which tells their owner of the loss.
func resealAll(tx transaction, reseal func(Sealed) string) error {
	if err := rewriteEach(tx, func(record Sealed) (string, error) { return reseal(record), nil }, ""); err != nil {
		return err
	}
	return applyAll(tx, change{"DELETE FROM sealed WHERE kind = $1 AND ciphertext = ''", []any{SealedMasks}})
}

// rewriteEach reads one record at a time, since together they can be large.
func rewriteEach(tx transaction, rewrite func(Sealed) (string, error), where string, args ...any) error {
	ctx := context.Background()
	keys, err := all[sealedKey](ctx, tx, "SELECT owner, kind, project_id, node FROM sealed "+where, args...)
	if err != nil {
		return err
	}
	for _, key := range keys {
		ciphertext, err := key.ciphertext(ctx, tx)
		if err == nil {
			ciphertext, err = rewrite(Sealed{key.SealedID, ciphertext})
		}
		if err == nil {
			_, err = tx.apply(key.put(ciphertext))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Backfilled reports whether this node has given masks to what it had before masks were stored.
func (s *Store) Backfilled(ctx context.Context) (bool, error) {
	return value[bool](ctx, s, "SELECT EXISTS (SELECT 1 FROM backfilled_nodes WHERE node = $1)", s.node)
}

// SetBackfilled records that it has, and returns when that and all earlier writes would survive a power cut.
func (s *Store) SetBackfilled() error {
	return s.transact(txOptions{durable: true}, func(tx transaction) error {
		return applyAll(tx, change{
			"INSERT INTO backfilled_nodes (node) VALUES ($1) ON CONFLICT DO NOTHING", []any{s.node},
		})
	})
}

func texts(ctx context.Context, q querier, query string, args ...any) (found []string, err error) {
	err = scan(ctx, q, func(text scalar[string]) bool {
		found = append(found, text.value)
		return true
	}, query, args...)
	return found, err
}
