package server

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// Migrated says what a migration has done.
type Migrated struct {
	Node    string `json:"node"`
	Records int64  `json:"records"`
	// OldDatabase is where the file now is, unchanged.
	OldDatabase string `json:"old_database"`
}

// Migrate moves the records of a stopped server to PostgreSQL, and makes its state folder a node's.
// It is safe to repeat.
func Migrate(ctx context.Context, folder state.Folder, nodeName string) (done Migrated, err error) {
	src := store.Source{File: folder.Path(state.Database), URL: os.Getenv(state.DatabaseVariable)}
	if src.URL == "" {
		return done, fmt.Errorf("set %s to the database that is to have the records", state.DatabaseVariable)
	} else if !exists(src.File) {
		return done, fmt.Errorf("%s has no records of its own to move", folder)
	}
	lock, err := folder.Lock()
	if err != nil {
		return done, err
	}
	defer lock.Close()
	keys, err := loadNodeKeys(folder)
	if err == nil {
		src.Node, err = nameOf(folder, nodeName)
	}
	if err != nil {
		return done, err
	}
	start, err := src.LockStart(ctx)
	if err != nil {
		return done, err
	}
	defer start.Close()
	// With both files no server starts, so nothing can be written to the old records while the new ones may exist.
	if err := folder.WriteLine(state.NodeName, src.Node); err != nil {
		return done, err
	}
	const old = state.Database + ".migrated"
	done = Migrated{Node: src.Node, OldDatabase: folder.Path(old)}
	done.Records, err = src.Move(ctx, keys.folder)
	if errors.Is(err, store.ErrNotEmpty) {
		return done, errors.Join(err, os.Remove(folder.Path(state.NodeName)))
	} else if err != nil {
		return done, fmt.Errorf("%w. Run it again; or, to stay a single machine, delete %s",
			err, folder.Path(state.NodeName))
	}
	return done, folder.Rename(state.Database, old)
}
