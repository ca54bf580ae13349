package catalog

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// cacheLifetime is how long a build's layer that no image needs is kept after its last use.
	cacheLifetime = 7 * 24 * time.Hour
	// minLayerBytes is the least that a build's layer counts as, which bounds their number.
	minLayerBytes = 32 << 10
	builtPrefix   = "lyr_"
)

// A Workshop is where one build makes its layers, and finds those of the project's earlier builds by their cache keys.
// Whatever it has made or found stays until it is closed. It is not safe for concurrent use.
type Workshop struct {
	// Owner has the ids of its layers' files.
	Owner ids.Range

	catalog  *Catalog
	caller   project.Caller
	policy   *project.Policy
	releases []func()
	found    []string
	// A layer is synced, and then recorded, while the build goes on. So a power cut damages no cached one.
	recording sync.WaitGroup
	mu        sync.Mutex
	failure   error
}

// OpenWorkshop returns one for a build of the caller's. Close it afterwards.
func (c *Catalog) OpenWorkshop(ctx context.Context, caller project.Caller) (*Workshop, error) {
	policy, err := c.Projects.Policy(ctx, caller.Project)
	if err == nil {
		err = c.CheckCanBuild()
	}
	if err != nil {
		return nil, err
	}
	return &Workshop{Owner: c.Space.Range(policy.Slot), catalog: c, caller: caller, policy: policy}, nil
}

// CheckCanBuild refuses a build on a server that can have no images.
func (c *Catalog) CheckCanBuild() error {
	if c.Space.Mode == ids.Single {
		return api.Errorf(api.Unsupported,
			`a build needs subordinate ids, and the server has none; `+
				`"sublet doctor" tells the operator how to add them`)
	}
	return c.checkOverlays()
}

// Close leaves the layers to the cache.
func (w *Workshop) Close() {
	if err := errors.Join(w.settle(), w.catalog.Store.TouchBuiltLayers(w.found)); err != nil {
		slog.Warn("cannot keep a build's cache", "project", w.caller.Project, "error", err)
	}
	for _, release := range slices.Backward(w.releases) {
		release()
	}
	w.catalog.wake()
}

// settle returns when all layers so far are on disk and on record.
func (w *Workshop) settle() error {
	w.recording.Wait()
	return w.failure
}

func (w *Workshop) hold(layers ...string) { w.releases = append(w.releases, w.catalog.pin(layers...)) }

// find returns the layer with a cache key, or a record with no name.
func (w *Workshop) find(ctx context.Context, key string) (store.BuiltLayer, error) {
	record, err := w.catalog.Store.FindBuiltLayer(ctx, w.caller.Project, key)
	if errors.Is(err, store.ErrNotFound) {
		return store.BuiltLayer{}, nil
	} else if err != nil {
		return record, err
	}
	w.hold(record.Name)
	if exists, err := w.catalog.Trees.Has(trees.Layer(record.Name)); !exists {
		return store.BuiltLayer{}, err
	}
	w.found = append(w.found, record.Name)
	return record, nil
}

// add makes a layer of the files that fill puts in a folder, which it counts with the meter as far as it can.
func (w *Workshop) add(
	ctx context.Context, key string, notes oci.Notes, fill func(folder string, meter *Allowance) error,
) (record store.BuiltLayer, err error) {
	c := w.catalog
	record = store.BuiltLayer{Name: store.NewID(builtPrefix), Project: w.caller.Project, CacheKey: key}
	staged, err := c.Trees.Prepare()
	if err != nil {
		return record, err
	}
	defer staged.Discard()
	room := c.allowanceOf(w.policy)
	defer func() {
		if err != nil {
			room.release()
		}
	}()
	if err := fill(staged.Path, room); err != nil {
		return record, err
	}
	if notes.Bytes, err = measure(staged.Path, w.Owner); err != nil {
		return record, err
	}
	notes.Project, record.Bytes = record.Project, max(notes.Bytes, minLayerBytes)
	if err := w.admit(ctx, room, record.Bytes); err != nil {
		return record, err
	}
	w.hold(record.Name)
	if err := notes.Write(staged.Path); err != nil {
		return record, err
	}
	if err := staged.CommitUnsynced(trees.Layer(record.Name)); err != nil {
		return record, err
	}
	w.recording.Go(func() {
		defer room.release()
		err := c.Trees.SyncTree(trees.Layer(record.Name))
		if err == nil {
			err = c.Store.PutBuiltLayer(record)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.failure = errors.Join(w.failure, err)
	})
	return record, nil
}

// admit makes an allowance exactly so large, or refuses that.
func (w *Workshop) admit(ctx context.Context, room *Allowance, bytes int64) error {
	c := w.catalog
	room.resize(bytes)
	stored, err := c.Store.TallyKept(ctx, w.policy.ID)
	if err != nil || c.checkRoom(w.policy, "", stored, room.coming()) == nil {
		return err
	}
	// A layer counts twice for a moment as it is recorded.
	if err := w.settle(); err != nil {
		return err
	}
	return c.checkStored(ctx, w.policy, "this step", room.coming())
}

// An Allowance counts a new layer's files toward its project's disk as they are written. It is an [oci.Meter].
type Allowance struct {
	catalog *Catalog
	policy  *project.Policy
	ledger  *ledger
	bytes   int64
}

func (c *Catalog) allowanceOf(policy *project.Policy) *Allowance {
	return &Allowance{catalog: c, policy: policy, ledger: c.ledgerOf(policy.ID)}
}

// Received does nothing.
func (*Allowance) Received(int) {}

// Reserve refuses a file that the project could not keep even with nothing else, or that the disk has no room for.
func (a *Allowance) Reserve(bytes int64) error {
	a.resize(a.bytes + bytes)
	if err := a.catalog.checkRoom(a.policy, "this step", store.Tally{}, a.coming()); err != nil {
		return err
	}
	return a.catalog.Monitor.AdmitBytes(bytes)
}

func (a *Allowance) resize(bytes int64) {
	a.ledger.add(0, bytes-a.bytes)
	a.bytes = bytes
}

func (a *Allowance) coming() store.Tally { return store.Tally{Bytes: a.ledger.add(0, 0).Bytes} }

func (a *Allowance) release() { a.resize(0) }
