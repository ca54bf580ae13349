package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"path"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// stallUpload starts to overwrite the file at a path: by itself, or as the whole first entry of an archive whose second stalls.
func (c *soakClient) stallUpload(b *soakSandbox, at string) stalledUpload {
	part := bytes.Repeat([]byte("!"), 1<<c.random.IntN(19))
	send := func(body io.Reader) error {
		return errorOf(c.project.UploadFile(c.t.Context(), api.UploadFileRequest{AtPath: b.at(at)}, body))
	}
	if c.oneIn(3) {
		archive := tarOf(c.t, tar.Header{Name: path.Base(at), Mode: 0o644, Size: int64(len(part))}, tar.Header{Name: "second", Mode: 0o644, Size: 4096})
		part = must(io.ReadAll(archive))(c.t)
		part = part[:len(part)-3000]
		send = func(body io.Reader) error {
			return errorOf(c.project.UploadArchive(c.t.Context(), b.at(path.Dir(at)), body))
		}
	}
	upload := beginUpload(send)
	_, _ = upload.feed.Write(part) // the server may be down, or have refused it
	time.Sleep(upTo(c.random, 30*time.Millisecond))
	return upload
}

// breakUpload changes nothing in the model, neither for a file that exists nor for a new one.
func (c *soakClient) breakUpload() {
	b := pick(c, c.sandboxes)
	if !b.hasFile() || c.oneIn(2) {
		c.stallUpload(b, filesFolder+"/"+c.newName()).breakOff(c.t)
		return
	}
	file := pick(c, b.work.files)
	c.stallUpload(b, file.path).breakOff(c.t)
	c.checkFile(b, file)
}

// retryUpload has a retry acknowledged while the first try still stalls.
func (c *soakClient) retryUpload() {
	b := pick(c, c.sandboxes)
	file := c.nextVersion(b)
	first := c.stallUpload(b, file.path)
	ask(c, func(ctx context.Context, r api.UploadFileRequest) (api.FileInfo, error) {
		return c.project.UploadFile(ctx, r, strings.NewReader(file.heading+file.filler))
	}, api.UploadFileRequest{AtPath: b.at(file.path)})
	first.breakOff(c.t)
	c.checkFile(b, file)
}
