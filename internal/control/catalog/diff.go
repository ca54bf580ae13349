package catalog

import (
	"context"
	"io"
	"path/filepath"

	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/patch"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

// Diff writes a patch from the /work of a snapshot that is held to a sandbox's.
// The sandbox stands still only while its changes are copied.
func (c *Catalog) Diff(ctx context.Context, from Source, since store.Snapshot, o patch.Options, out io.Writer) error {
	room, err := c.reserveFor(ctx, since.Project)
	if err != nil {
		return err
	}
	defer room.release()
	staged, err := c.Trees.Prepare()
	if err != nil {
		return err
	}
	defer staged.Discard()
	taken, err := c.capture(ctx, from, true, func(k *capture) error {
		if err := c.Monitor.AdmitBytes(k.bytes()); err != nil {
			return err
		}
		return k.write(ctx, staged.Path)
	})
	defer taken.release()
	if err != nil {
		return err
	}
	now, err := c.stackerOf(ctx, taken.beneath, from.Sandbox.IDs(), staged.Path)
	if err != nil {
		return err
	}
	old, err := c.stackerOf(ctx, since.Origin(), from.Sandbox.IDs())
	if err != nil {
		return err
	}
	return explainCapture(patch.Write(ctx, out, old.files(since.Work), now.files(from.Work.SavedWork), o))
}

// files returns the stack of what sandboxes saw at /work.
func (s stacker) files(saved store.SavedWork) trees.Stack {
	stack := s.work(saved)
	if !saved.Draft {
		return stack
	}
	homes := stack.Layers
	stack.Layers = nil
	for _, home := range homes {
		stack.Layers = append(stack.Layers, filepath.Join(home, draft.FilesFolder))
		if trees.Replaces(home) {
			break
		}
	}
	return stack
}
