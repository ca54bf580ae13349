package catalog

import (
	"bytes"
	"context"
	"encoding/gob"
	"log/slog"
	"os"

	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// A checkpoint says what a sandbox's files were when a snapshot had just those.
// It only saves work: without one, the next snapshot copies all that the sandbox has changed since its start.
type checkpoint struct {
	Snapshot string
	// Scratch is not needed if the sandbox has started from that snapshot.
	Scratch, Work *trees.Index
}

func (k checkpoint) saveFor(s *sandbox.Sandbox) {
	var content bytes.Buffer
	file := s.Path(sandbox.CheckpointFile)
	err := gob.NewEncoder(&content).Encode(k)
	if err == nil {
		err = os.WriteFile(file+".new", content.Bytes(), 0o600)
	}
	if err == nil {
		// Not over the old one, which would make ext4 write it to the disk at once.
		_ = os.Remove(file) // there may be none
		err = os.Rename(file+".new", file)
	}
	if err != nil && !os.IsNotExist(err) {
		slog.Warn("cannot note where a sandbox's next snapshot starts", "error", err)
	}
}

type pinnedCheckpoint struct {
	checkpoint
	unpin func()
}

// lastCheckpoint returns the zero checkpoint unless a new snapshot can lie on its snapshot.
func (c *Catalog) lastCheckpoint(ctx context.Context, from Source) pinnedCheckpoint {
	var last checkpoint
	content, err := os.ReadFile(from.Sandbox.Path(sandbox.CheckpointFile))
	if err != nil || gob.NewDecoder(bytes.NewReader(content)).Decode(&last) != nil { // as after a power cut
		return pinnedCheckpoint{unpin: func() {}}
	}
	unpin := c.pin(last.Snapshot)
	record, err := c.Store.SnapshotByID(ctx, last.Snapshot)
	if err != nil || record.Deleted && record.ID != from.Origin.Snapshot {
		unpin() // or it would count against the snapshot that replaces it
		return pinnedCheckpoint{unpin: func() {}}
	}
	return pinnedCheckpoint{last, unpin}
}
