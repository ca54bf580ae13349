package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// sourceOf returns where a state folder's records are.
// With the wrong records, the server would delete the folder's sandboxes and snapshots as orphans.
func sourceOf(folder state.Folder, nodeName string) (store.Source, error) {
	src := store.Source{File: folder.Path(state.Database), URL: os.Getenv(state.DatabaseVariable)}
	hasFile := exists(src.File)
	isNode := exists(folder.Path(state.NodeName))
	switch {
	case hasFile && isNode:
		return src, errors.New(`"sublet migrate" was cut short; run it again`)
	case src.URL == "" && isNode:
		return src, fmt.Errorf("%s is the state folder of a node of a cluster; start it with %s and %s",
			folder, state.DatabaseVariable, vault.KeyVariable)
	case src.URL == "":
		return src, nil
	case hasFile:
		return src, fmt.Errorf(`%s has a single machine's records; `+
			`move them with "sublet migrate", or name an empty folder with --state`, folder)
	}
	var err error
	src.Node, err = nameOf(folder, nodeName)
	return src, err
}

var validNodeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// nameOf returns the name that a state folder has, or else is to get.
func nameOf(folder state.Folder, chosen string) (string, error) {
	kept, err := folder.ReadLine(state.NodeName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	host, _ := os.Hostname()
	name := cmp.Or(chosen, kept, host)
	if kept != "" && kept != name {
		return "", fmt.Errorf("%s is the state folder of the node %s, whose name cannot change; leave --node-name out",
			folder, kept)
	} else if len(name) > 253 || !validNodeName.MatchString(name) {
		return "", errors.New(`--node-name must be up to 253 letters, digits, ".", "_" and "-"`)
	}
	return name, nil
}

// openRecords opens the store and the vault, and joins the cluster if there is one.
func (s *server) openRecords(ctx context.Context) (err error) {
	src, err := sourceOf(s.config.State, s.config.NodeName)
	if err != nil {
		return err
	}
	keys := keysOf(s.config.State)
	if src.URL != "" {
		if keys.Given == "" {
			return fmt.Errorf(`all nodes need the same %s; make one with "openssl rand -base64 32"`, vault.KeyVariable)
		}
		lock, err := src.LockStart(ctx)
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	// This comes before all that writes, so that a start with the wrong key changes nothing.
	key, err := findKey(ctx, src, keys)
	if err != nil {
		return err
	}
	if s.store, err = src.Open(ctx); err != nil {
		return err
	}
	s.services.Vault, err = vault.Open(s.store, key)
	if err == nil {
		s.keys, err = loadNodeKeys(s.config.State)
	}
	if err == nil && src.URL != "" {
		err = s.join(ctx)
	}
	if err != nil {
		s.store.Close()
	}
	return err
}

func keysOf(folder state.Folder) vault.Keys {
	return vault.Keys{State: folder, Given: os.Getenv(vault.KeyVariable), Old: os.Getenv(vault.OldKeyVariable)}
}

func findKey(ctx context.Context, src store.Source, keys vault.Keys) (vault.Found, error) {
	check, err := src.KeyCheck(ctx)
	if err != nil && src.URL == "" {
		return vault.Found{}, fmt.Errorf("reading %s: %w", src.File, err)
	} else if err != nil {
		return vault.Found{}, fmt.Errorf("reading the database: %w", err)
	}
	return keys.Find(check)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
