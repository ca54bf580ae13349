package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

// Agents have ls, mv and rm for these, so none is a tool.
func folderOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "stat_file", Title: "Describe a file", Method: "GET", Path: filesPath + "/stat", RESTOnly: true,
			Description: "Describe a file, a folder or a link.",
		}, func(ctx context.Context, c *Call, r api.AtPath) (api.FileInfo, error) {
			return inSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.FileInfo, error) { return s.Guest.Stat(ctx, r) })
		}),

		declare(Operation{
			Name: "list_folder", Title: "List a folder", Method: "GET", Path: filesPath + "/list", RESTOnly: true, Audit: api.KindFileRead,
			Description: "Describe what is in a folder, up to 100,000 entries. Links below it are not followed, and folders that are closed to the user are not entered.",
		}, func(ctx context.Context, c *Call, r api.ListFolderRequest) (api.Listing, error) {
			return inSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.Listing, error) { return s.Guest.ListFolder(ctx, r) })
		}),

		declare(Operation{
			Name: "make_folder", Title: "Make a folder", Method: "POST", Path: filesPath + "/mkdir", Effect: Adjusts, RESTOnly: true, Audit: api.KindFileWrite,
			Description: "Make a folder and its parents, unless it exists.",
		}, func(ctx context.Context, c *Call, r api.AtPath) (api.MadeFolder, error) {
			return writeInSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.MadeFolder, error) { return s.Guest.MakeFolder(ctx, r) })
		}),

		declare(Operation{
			Name: "move_file", Title: "Move a file", Method: "POST", Path: filesPath + "/move", Effect: Alters, RESTOnly: true, Audit: api.KindFileWrite,
			Description: "Give a file or a folder another path. Between mounts, such as `/work` and `/tmp`, that is a copy which belongs to the user.",
		}, func(ctx context.Context, c *Call, r api.MoveRequest) (api.FileInfo, error) {
			return writeInSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.FileInfo, error) { return s.Guest.Move(ctx, r) })
		}),

		declare(Operation{
			Name: "remove_file", Title: "Remove a file", Method: "DELETE", Path: filesPath, Effect: Replaces, RESTOnly: true, Audit: api.KindFileWrite,
			Description: "Remove a file, a link, or a folder with all that is in it. It is safe to repeat.",
		}, func(ctx context.Context, c *Call, r api.AtPath) (api.Removed, error) {
			return inSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.Removed, error) { return s.Guest.Remove(ctx, r) })
		}),

		declareStream(Operation{
			Name: "watch_folder", Title: "Watch a folder", Method: "GET", Path: filesPath + "/watch", Produces: Events, Audit: api.KindFileRead,
			Description: "Follow the changes in a folder as server-sent events: `watching` once it is, then a `change` with `name`, and with a `kind` of " +
				"`create`, `write`, `remove`, `rename` (of the old name, followed by a `create`) or `chmod`. A sandbox has up to 32 watches, each of up to 8,192 folders.",
		}, func(ctx context.Context, c *Call, r api.WatchRequest) error {
			return c.Sandboxes.Use(ctx, c.Project, r.SandboxID, func(s *sandbox.Sandbox) error {
				count := int64(0)
				return s.Guest.WatchFolder(ctx, r, c.Polls, func(event string, change api.Change) error {
					count++
					return c.Stream.Event(event, count, change)
				})
			})
		}),
	}
}
