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

// A soakUpload has sent a part of its body, and then stalls until it is broken off.
type soakUpload struct {
	feed  *io.PipeWriter
	ended chan error
}

// stallUpload starts to overwrite the file at a path: by itself, or as the whole first entry of an archive whose second stalls.
func (c *soakClient) stallUpload(b *soakSandbox, at string) soakUpload {
	body, feed := io.Pipe()
	upload := soakUpload{feed, make(chan error, 1)}
	part := bytes.Repeat([]byte("!"), 1<<c.random.IntN(19))
	send := func() error {
		return errorOf(c.project.UploadFile(c.t.Context(), api.UploadFileRequest{AtPath: b.at(at)}, body))
	}
	if c.oneIn(3) {
		archive := tarOf(c.t, tar.Header{Name: path.Base(at), Mode: 0o644, Size: int64(len(part))}, tar.Header{Name: "second", Mode: 0o644, Size: 4096})
		part = must(io.ReadAll(archive))(c.t)
		part = part[:len(part)-3000]
		send = func() error { return errorOf(c.project.UploadArchive(c.t.Context(), b.at(path.Dir(at)), body)) }
	}
	go func() {
		err := send()
		body.Close()
		upload.ended <- err
	}()
	_, _ = feed.Write(part) // the server may be down, or have refused it
	time.Sleep(upTo(c.random, 30*time.Millisecond))
	return upload
}

func (c *soakClient) breakOff(upload soakUpload) {
	upload.feed.CloseWithError(io.ErrUnexpectedEOF)
	if <-upload.ended == nil {
		c.t.Error("a broken upload was acknowledged")
	}
}

// breakUpload changes nothing in the model, neither for a file that exists nor for a new one.
func (c *soakClient) breakUpload() {
	b := pick(c, c.sandboxes)
	if !b.hasFile() || c.oneIn(2) {
		c.breakOff(c.stallUpload(b, filesFolder+"/"+c.newName()))
		return
	}
	file := pick(c, b.work.files)
	c.breakOff(c.stallUpload(b, file.path))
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
	c.breakOff(first)
	c.checkFile(b, file)
}
