// Package catalog keeps what sandboxes start from: the machine's images, and projects' images and snapshots.
//
// [Catalog.Resolve] turns what a call names into an origin, and [Catalog.Open]
// that into an image to launch. The files of each are a chain of layers, which are folders that never
// change. Deleting only takes a name away; a sweep deletes the layers that nothing needs.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Catalog is one machine's. It is safe for concurrent use. Call [Catalog.Prepare], then [Catalog.Run].
type Catalog struct {
	Trees     *trees.Store
	Store     *store.Store
	Projects  *project.Directory
	Vault     *vault.Vault
	Monitor   *capacity.Monitor
	Sandboxes *sandbox.Manager
	Mounter   *rootfs.Mounter
	Host      *image.Image
	Space     ids.Space
	// NoOverlays says that no sandbox can start from a layer on this machine.
	NoOverlays bool
	// ImagesMB bounds all images together, and SnapshotMB a project's snapshots unless it has its own limit.
	ImagesMB, SnapshotMB int

	unpacking singleflight.Group
	room      room
	woken     chan struct{} // asks for a sweep
	puller
	// syncing has, by snapshot, a channel that is closed when its files are on disk, until then.
	syncing sync.Map
	// notes has those of images' layers, and cacheTurns a channel for each cache mount that a command has.
	notes, cacheTurns sync.Map

	// mu is held through a sweep's decision, so that what is pinned before it cannot be lost.
	mu      sync.Mutex
	pins    map[string]int // by layer
	opened  map[opening]*image.Image
	ledgers map[string]*ledger // by project
}

type opening struct {
	store.Origin
	ids.Range
}

// Prepare makes the catalog ready for calls.
func (c *Catalog) Prepare() {
	c.woken = make(chan struct{}, 1)
	c.pulls = map[string]*pull{}
	c.pulling = map[string]int{}
	c.pins = map[string]int{}
	c.opened = map[opening]*image.Image{}
	c.ledgers = map[string]*ledger{}
}

// A Choice is what a call says to start from.
type Choice struct {
	Image, Snapshot string
	// Temporary says that Snapshot is from [Catalog.SaveTemporary], and not from a caller.
	Temporary bool
}

// Resolve returns the origin of a choice, if the caller may use it.
// It pulls an image that is new, or says to try again.
func (c *Catalog) Resolve(ctx context.Context, caller project.Caller, choice Choice) (origin store.Origin, err error) {
	policy, err := c.Projects.Policy(ctx, caller.Project)
	if err != nil {
		return origin, err
	}
	if origin.Image, err = NameOf(choice.Image); err != nil {
		return origin, err
	}
	if choice.Snapshot != "" {
		snapshot, err := c.chosenSnapshot(ctx, caller.Project, choice)
		if err != nil {
			return origin, err
		}
		if snapshot.Node != c.Store.Node() {
			return origin, store.ErrRaced
		}
		// A call that names no image has the default one, which must not count as a conflict.
		if choice.Image != cmp.Or(policy.Defaults.Image, image.Host) && origin.Image != snapshot.Beneath.Image {
			return origin, api.Errorf(api.InvalidArgument, "the snapshot was taken on another image; leave image out")
		}
		origin = snapshot.Origin()
	}
	if origin.Image == image.Host || origin.Layer != "" {
		return origin, c.permitOrigin(policy, origin)
	}
	// A project's own image comes before the machine's of that name.
	switch built, err := c.Store.BuiltImage(ctx, caller.Project, origin.Image); {
	case err == nil && built.Node != c.Store.Node():
		return origin, store.ErrRaced
	case err == nil:
		origin.Layer = built.Layer
		return origin, c.permitOrigin(policy, origin)
	case !errors.Is(err, store.ErrNotFound):
		return origin, err
	}
	if err := c.permit(policy, origin.Image); err != nil {
		return origin, err
	}
	record, err := c.Store.Image(ctx, origin.Image)
	if errors.Is(err, store.ErrNotFound) {
		record, err = c.pullFor(ctx, caller, policy, origin.Image)
	}
	origin.Layer = record.Layer
	return origin, err
}

// Permit refuses an origin whose image a project may not use.
func (c *Catalog) Permit(ctx context.Context, project string, origin store.Origin) error {
	policy, err := c.Projects.Policy(ctx, project)
	if err != nil {
		return err
	}
	return c.permitOrigin(policy, origin)
}

// Default returns the origin of a project's default image, or the host image while the default is not on the machine.
func (c *Catalog) Default(ctx context.Context, policy *project.Policy) store.Origin {
	name, _ := NameOf(policy.Defaults.Image)
	if name == image.Host {
		return store.Origin{Image: name}
	}
	if built, err := c.Store.BuiltImage(ctx, policy.ID, name); err == nil && built.Node == c.Store.Node() {
		return store.Origin{Image: name, Layer: built.Layer}
	}
	if record, err := c.Store.Image(ctx, name); err == nil {
		return store.Origin{Image: name, Layer: record.Layer}
	}
	return store.Origin{Image: image.Host}
}

// NotesOf returns the defaults and the configuration of an origin's image. They are empty for the host's.
func (c *Catalog) NotesOf(origin store.Origin) (notes oci.Notes) {
	if origin.Layer != "" {
		notes, _ = c.notesOf(origin.Layer) // a launch says so if its files are gone
	}
	return notes
}

var errSwept = api.Errorf(api.NotFound, "the files of the image or the snapshot are gone: "+
	"it was deleted just now, or its node has been started with another state folder")

// Open returns the image of an origin, for sandboxes with the given ids. Call release once one has been launched.
func (c *Catalog) Open(
	ctx context.Context, origin store.Origin, owner ids.Range,
) (_ *image.Image, release func(), err error) {
	if origin.Layer == "" && origin.Snapshot == "" {
		return c.Host, func() {}, nil
	}
	key := opening{origin, owner}
	release = c.pin(origin.Layer, origin.Snapshot)
	c.mu.Lock()
	known := c.opened[key]
	c.mu.Unlock()
	if known != nil {
		return known, release, nil
	}
	built, err := c.build(ctx, origin, owner)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrNotFound) {
		err = errSwept
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// The pool knows an image by its address, so all must get the same.
	c.opened[key] = cmp.Or(c.opened[key], built)
	return c.opened[key], release, nil
}

func (c *Catalog) build(ctx context.Context, origin store.Origin, owner ids.Range) (_ *image.Image, err error) {
	built := c.Host
	if origin.Layer != "" {
		if built, err = c.furnished(origin.Image, origin.Layer, owner); err != nil {
			return nil, err
		}
	}
	if origin.Snapshot == "" {
		return built, nil
	}
	chain, err := c.Chain(ctx, origin.Snapshot)
	if err != nil {
		return nil, err
	}
	areas := make([]string, len(chain))
	for i, record := range chain {
		if areas[i], err = c.Trees.View(trees.Layer(record.ID), owner, c.Monitor.AdmitBytes); err != nil {
			return nil, err
		}
	}
	return built.WithSnapshots(origin.Snapshot, areas, owner), nil
}

func (c *Catalog) path(name string) string { return c.Trees.Path(trees.Layer(name)) }

// makeLayer calls fill with an empty folder, which becomes the layer only if that succeeds, and all at once.
func (c *Catalog) makeLayer(name string, fill func(folder string) error) error {
	staged, err := c.Trees.Prepare()
	if err != nil {
		return err
	}
	defer staged.Discard()
	if err := fill(staged.Path); err != nil {
		return err
	}
	return staged.Commit(trees.Layer(name))
}
