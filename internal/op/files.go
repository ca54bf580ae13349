package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

const (
	filesPath   = sandboxPath + "/files"
	archivePath = sandboxPath + "/archive"

	packDescription = "A folder gives what is in it, after a first entry `./`; a file gives one entry with its name. " +
		"Files and folders come with their permissions and times, and links within a folder as links. Nothing is masked."
	unpackDescription = "The body is an uncompressed tar archive. The folder is made if it is missing. Entries replace files of the same name, and other files stay. " +
		"Owners, set-id bits and special files are left out, and an entry that leads outside the folder is refused. " +
		"An archive that is refused, breaks off or lacks its end marker changes nothing. It holds at most 1,000,000 entries."
)

func fileOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "rent_read_file", Title: "Read a file", Method: "GET", Path: filesPath, Audit: api.KindFileRead,
			Brief: "Read a file or a range of its lines. If more is true, read on by offset or start_line. A picture " +
				"comes as an image. Secrets are masked. To list or search files, use rent_exec.",
			Description: "Read a regular file in a live sandbox, as text or, if it is binary, as base64. If more is true, pass next_offset as offset to read on, or raise max_bytes. " +
				"Pass start_line and end_line for a range of lines, and read on in one by start_line. " +
				"Over MCP, unless you pass encoding, a part ends with a whole line, and a picture comes as an image. " +
				"To list a folder or search in files, use rent_exec with ls or grep. Secrets that the sandbox was given are masked. It changes nothing.",
		}, readFile),

		declare(Operation{
			Name: "rent_write_file", Title: "Write a file", Method: "PUT", Path: filesPath, Effect: Replaces, Audit: api.KindFileWrite,
			Brief: "Create or replace a file, and make its folders. To change a part, use rent_edit_file.",
			Description: "Create a file in a live sandbox, or replace all of one, making its parent folders. The content is written exactly, with no shell quoting to get wrong. " +
				"To change a part of a file, use rent_edit_file instead. To put a secret in a file, use rent_exec with the secret in env. The file lasts as long as the sandbox, or longer if it is in a workspace.",
		}, func(ctx context.Context, c *Call, r api.WriteFileRequest) (api.FileInfo, error) {
			return writeInSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.FileInfo, error) { return s.Guest.WriteFile(ctx, r) })
		}),

		declare(Operation{
			Name: "rent_edit_file", Title: "Edit a file", Method: "PATCH", Path: filesPath, Effect: Alters, Audit: api.KindFileWrite,
			Brief: "Replace exact text in a file. Unless replace_all is set, old must occur exactly once. For a new " +
				"file, use rent_write_file.",
			Description: "Replace exact text in an existing file of a live sandbox, leaving the rest of its bytes and its permissions alone. " +
				"It is refused, and changes nothing, unless old occurs exactly once or replace_all is set. " +
				"Pass edits to make several at once. " +
				"For a new file or a whole new content, use rent_write_file instead.",
		}, editFile),

		declareStream(Operation{
			Name: "download_file", Title: "Download a file", Method: "GET", Path: filesPath + "/raw", Produces: Bytes, Audit: api.KindFileRead,
			Description: "Get the bytes of a regular file, which are masked only if you ask.",
		}, func(ctx context.Context, c *Call, r api.DownloadFileRequest) error {
			return c.Sandboxes.Use(ctx, c.Project, r.SandboxID, func(s *sandbox.Sandbox) error { return s.Guest.Download(ctx, r, c.Stream) })
		}),

		declare(Operation{
			Name: "upload_file", Title: "Upload a file", Method: "PUT", Path: filesPath + "/raw", Effect: Replaces, Consumes: Bytes, RESTOnly: true, Audit: api.KindFileWrite,
			Description: "Create or replace a file with the bytes of the body, making its parent folders. Nothing changes until the whole body has arrived.",
		}, func(ctx context.Context, c *Call, r api.UploadFileRequest) (api.FileInfo, error) {
			return inSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.FileInfo, error) {
				body := c.Monitor.Guard(s, r.Path, c.Stream)
				defer body.Close()
				return s.Guest.UploadWith(ctx, r, body, guestclient.UploadRules{RefuseMarks: c.Defaults.RefuseMarks})
			})
		}),

		declareStream(Operation{
			Name: "download_archive", Title: "Download a folder", Method: "GET", Path: archivePath, Produces: Tar, Audit: api.KindFileRead,
			Description: "Get a folder or a file of a sandbox as a tar archive. " + packDescription,
		}, func(ctx context.Context, c *Call, r api.DownloadArchiveRequest) error {
			return c.Sandboxes.Use(ctx, c.Project, r.SandboxID, func(s *sandbox.Sandbox) error { return s.Guest.Pack(ctx, r, c.Stream) })
		}),

		declare(Operation{
			Name: "upload_archive", Title: "Upload a folder", Method: "PUT", Path: archivePath, Effect: Replaces, Consumes: Tar, RESTOnly: true, Audit: api.KindFileWrite,
			Description: "Unpack files in a folder of a sandbox. " + unpackDescription,
		}, func(ctx context.Context, c *Call, r api.AtPath) (api.Unpacked, error) {
			return inSandbox(ctx, c, r.InSandbox, func(s *sandbox.Sandbox) (api.Unpacked, error) {
				body := c.Monitor.Guard(s, r.Path, c.Stream)
				defer body.Close()
				return s.Guest.Unpack(ctx, r, body)
			})
		}),
	}
}

func inSandbox[Result any](ctx context.Context, c *Call, at api.InSandbox, f func(*sandbox.Sandbox) (Result, error)) (result Result, err error) {
	err = c.Sandboxes.Use(ctx, c.Project, at.SandboxID, func(s *sandbox.Sandbox) error {
		result, err = f(s)
		return err
	})
	return result, err
}

// writeInSandbox is [inSandbox] for a call that takes disk, and so is refused where there is none to take.
func writeInSandbox[Result any](ctx context.Context, c *Call, at api.InSandbox, f func(*sandbox.Sandbox) (Result, error)) (Result, error) {
	return inSandbox(ctx, c, at, func(s *sandbox.Sandbox) (none Result, err error) {
		if err := c.Monitor.AdmitWrite(s); err != nil {
			return none, err
		}
		defer c.Monitor.Writing(s)()
		return f(s)
	})
}
