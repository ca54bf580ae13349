package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"
)

var errNoBackup = errors.New(`it is not a whole archive from "sublet backup"`)

// These are the names of an archive's files, and of its trees by their kind. None can lie within another.
var (
	filePatterns = []string{
		manifestFile, state.Database, state.Logs + "/*", state.Layers + "/*/*",
		state.Sandboxes + "/*/" + network.StandInsFile,
	}
	treePatterns = map[kind][]string{
		plainKind:   {state.Workspaces + "/*/*", secondCopies + "/*/*/*"},
		draftKind:   {state.Workspaces + "/*/*", secondCopies + "/*/*/*", state.Layers + "/*/" + catalog.DraftTree},
		scratchKind: {state.Layers + "/*/" + layerFiles, state.Sandboxes + "/*/" + rootfs.Scratch},
		imageKind:   {state.Layers + "/*/" + layerFiles},
	}
)

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // the patterns are well formed
		return matches
	})
}

// A move takes a tree from its name in the archive to its place in a state folder.
type move struct{ from, to string }

func (r *restorer) unpack(ctx context.Context, compressed io.Reader) error {
	decompressed, err := gzip.NewReader(compressed)
	if err != nil {
		return err
	}
	m, entries, err := peekManifest(decompressed)
	if err != nil {
		return err
	}
	r.result.CreatedAt = m.CreatedAt
	root, err := os.OpenRoot(r.folder)
	if err != nil {
		return err
	}
	defer root.Close()
	switch {
	case m.Format > format:
		err = fmt.Errorf("a newer Sublet wrote it (format %d, where this one knows %d); upgrade", m.Format, format)
	case m.Format == format:
		err = r.unpackParts(ctx, trees.NewUnpacker(entries, root))
	default:
		err = unpackFormat1(entries, root)
	}
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, decompressed) // its checksum is at the very end
	return errors.Join(err, catalog.MarkBackedUpMemory(root))
}

// peekManifest reads an archive's first entry, and returns a reader of the whole archive.
func peekManifest(r io.Reader) (m manifest, whole io.Reader, err error) {
	var read bytes.Buffer
	entries := tar.NewReader(io.TeeReader(io.LimitReader(r, 1<<20), &read))
	header, err := entries.Next()
	if err != nil || header.Name != manifestFile || json.NewDecoder(entries).Decode(&m) != nil {
		return m, nil, errors.Join(errNoBackup, err)
	}
	return m, io.MultiReader(&read, r), nil
}

// unpackFormat1 leaves the files to the server's own user. A workspace's first use gives them to the sandbox's.
func unpackFormat1(entries io.Reader, root *os.Root) error {
	if err := root.Mkdir(state.Workspaces, 0o700); err != nil { // so that it is no link
		return err
	}
	if _, err := archive.Unpack(entries, root); err != nil {
		return err
	}
	top, err := os.ReadDir(root.Name())
	for _, entry := range top {
		if !slices.Contains([]string{manifestFile, state.Database, state.Workspaces}, entry.Name()) {
			return errNoBackup
		}
	}
	return err
}

func (r *restorer) unpackParts(ctx context.Context, parts *trees.Unpacker) error {
	titles := map[string]string{} // of the trees so far, by their folder
	for {
		name, encoded, err := parts.Next()
		if errors.Is(err, io.EOF) {
			return r.moveAll()
		} else if err != nil {
			return err
		}
		var n note
		switch {
		case encoded == "" && matchesAny(filePatterns, name):
			if err = parts.File(ctx); err == nil && path.Base(name) == catalog.DraftNotes {
				err = r.compareDraftNotes(titles[path.Dir(name)], name)
			}
		case json.Unmarshal([]byte(encoded), &n) == nil && n.Slot >= 0 && matchesAny(treePatterns[n.Kind], name):
			titles[path.Dir(name)] = n.Title
			err = r.unpackTree(ctx, parts, name, n)
		default:
			err = fmt.Errorf("no backup has an entry %.300q", name)
		}
		if err != nil {
			return err
		}
	}
}

func (r *restorer) unpackTree(ctx context.Context, parts *trees.Unpacker, name string, n note) error {
	owner := n.ownerIn(r.Space)
	found, err := parts.Tree(ctx, n.layoutIn(r.Space, owner))
	if err != nil {
		return err
	}
	r.compare(n, found)
	switch names := strings.Split(name, "/"); {
	case names[0] == state.Sandboxes:
		r.result.Sandboxes++
		return sandbox.MarkRestored(r.path(path.Dir(name)), owner)
	case names[0] == state.Workspaces:
		r.workspaces = append(r.workspaces, trees.Key(name))
	case names[0] == secondCopies:
		r.moves = append(r.moves, move{name, string(trees.Workspace(names[2], names[3]))})
	case names[2] == layerFiles:
		r.moves = append(r.moves, move{name, trees.CopyIn(path.Dir(name), owner)})
	}
	return nil
}

func (r *restorer) moveAll() error {
	for _, m := range r.moves {
		if err := os.RemoveAll(r.path(m.to)); err != nil {
			return err
		}
		if err := os.Rename(r.path(m.from), r.path(m.to)); err != nil {
			return err
		}
	}
	return nil
}
