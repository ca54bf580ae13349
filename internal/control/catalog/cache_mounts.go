package catalog

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
	"github.com/sublet-sh/sublet/internal/store"
)

// A CacheMount is a folder that the commands of a project's builds keep from one to the next.
// It is stored like a layer, though it changes. One command has it at a time.
type CacheMount struct {
	Folder string

	workshop *Workshop
	record   store.BuiltLayer
	turn     chan struct{}
}

// A CacheAccess says who owns a new cache mount, by ids in the sandbox.
type CacheAccess struct {
	UID, GID int
	Mode     fs.FileMode
}

// TakeCache waits for its turn with a cache mount, and makes it if it is new. Take several in the order of their ids.
// Until it is given back as clean, no other build finds it. So a crash cannot leave one that has a secret in it.
func (w *Workshop) TakeCache(ctx context.Context, id string, access CacheAccess) (_ *CacheMount, err error) {
	c, key := w.catalog, "mount:"+id
	m := &CacheMount{workshop: w, turn: make(chan struct{})}
	if err := m.awaitTurn(ctx, key); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			m.endTurn(key)
		}
	}()
	if m.record, err = w.find(ctx, key); err == nil && m.record.Name == "" {
		m.record, err = w.add(ctx, "", oci.Notes{}, func(folder string, _ *Allowance) error {
			files := trees.CopyIn(folder, w.Owner)
			return errors.Join(os.Mkdir(files, 0o700),
				os.Chown(files, w.Owner.Host(access.UID), w.Owner.Host(access.GID)), os.Chmod(files, access.Mode))
		})
		err = errors.Join(err, w.settle())
	} else if err == nil {
		err = c.Store.HideBuiltLayer(m.record.Name)
	}
	if err != nil {
		return nil, err
	}
	m.record.CacheKey = key
	m.Folder, err = c.Trees.View(trees.Layer(m.record.Name), w.Owner, c.Monitor.AdmitBytes)
	return m, err
}

type cacheTurn struct{ project, key string }

func (m *CacheMount) awaitTurn(ctx context.Context, key string) error {
	w := m.workshop
	for {
		held, isTaken := w.catalog.cacheTurns.LoadOrStore(cacheTurn{w.caller.Project, key}, m.turn)
		if !isTaken {
			return nil
		}
		done, _ := held.(chan struct{})
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *CacheMount) endTurn(key string) {
	m.workshop.catalog.cacheTurns.Delete(cacheTurn{m.workshop.caller.Project, key})
	close(m.turn)
}

// GiveBack keeps the folder for later commands if it is clean, and the project has room for it. Otherwise it goes.
func (m *CacheMount) GiveBack(ctx context.Context, isClean bool) error {
	w, c := m.workshop, m.workshop.catalog
	defer m.endTurn(m.record.CacheKey)
	bytes, err := measure(c.path(m.record.Name), w.Owner)
	room := c.allowanceOf(w.policy)
	defer room.release()
	bytes = max(bytes, minLayerBytes)
	if err != nil || !isClean || bytes > m.record.Bytes && w.admit(ctx, room, bytes-m.record.Bytes) != nil {
		// The sweep would wait for the build's end, and until then nothing would count these files.
		return c.deleteLayer(m.record.Name)
	}
	m.record.Bytes = bytes
	return c.Store.PutBuiltLayer(m.record)
}
