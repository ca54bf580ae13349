package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

// maxEditsBytes bounds the texts of one call's edits, which the guest holds in memory.
const maxEditsBytes = 2 << 20

func readFile(ctx context.Context, c *Call, r api.ReadFileRequest) (api.FileContent, error) {
	return inSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.FileContent, error) {
		switch {
		case r.StartLine != 0 || r.EndLine != 0:
			return s.Guest.ReadLineRange(ctx, r)
		case c.ForModel && r.Encoding == "":
			return s.Guest.ReadWholeLines(ctx, r)
		}
		return s.Guest.ReadFile(ctx, r)
	})
}

func editFile(ctx context.Context, c *Call, r api.EditFileRequest) (api.Edited, error) {
	edits, err := editsOf(r, c.gave("new"))
	if err != nil {
		return api.Edited{}, err
	}
	size, grows := 0, false
	for _, e := range edits {
		size += len(e.Old) + len(e.New)
		grows = grows || len(e.New) > len(e.Old)
	}
	if size > maxEditsBytes {
		return api.Edited{}, api.Errorf(api.TooLarge,
			"the texts of edits are longer than their limit of %d MiB in all; use several calls", maxEditsBytes>>20)
	}
	return inSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.Edited, error) {
		if err := c.Monitor.AdmitWrite(s); err != nil && grows {
			return api.Edited{}, err
		}
		done, err := c.takeTurnToEdit(ctx, r.SandboxID)
		if err != nil {
			return api.Edited{}, err
		}
		defer done()
		return s.Guest.EditFile(ctx, r.AtPath, edits)
	})
}

// takeTurnToEdit stands in for the guests' locks on files, which under gVisor no other sandbox sees.
func (c *Call) takeTurnToEdit(ctx context.Context, sandboxID string) (done func(), err error) {
	record, _ := c.Sandboxes.Live(sandboxID)
	if record.Isolation != api.IsolationGVisor || record.Workspace == "" && len(record.Mounts) == 0 {
		return func() {}, nil
	}
	return c.edits.Lock(ctx, c.Project, "")
}

// editsOf returns a request's edits, in whichever form it has them.
func editsOf(r api.EditFileRequest, gaveNew bool) ([]api.Edit, error) {
	single := api.Edit{Old: r.Old, New: r.New, ReplaceAll: r.ReplaceAll}
	switch {
	case r.Edits != nil && single != (api.Edit{}):
		return nil, api.Errorf(api.InvalidArgument, "give either edits, or old, new and replace_all")
	case r.Edits != nil:
		return r.Edits, nil
	case r.Old == "":
		return nil, api.Errorf(api.InvalidArgument, "old is required, unless you pass edits")
	case !gaveNew:
		return nil, api.Errorf(api.InvalidArgument, `new is required; pass "" to delete old`)
	}
	return []api.Edit{single}, nil
}
