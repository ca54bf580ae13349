package gvisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/gvisorapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// socketName is that of the shim's own socket, in the sandbox's folder.
const socketName = "kernel.sock"

// imageTimeout is for writing or reading all of a sandbox's memory.
const imageTimeout = 10 * time.Minute

// A shimConn is a connection to a sandbox's shim.
type shimConn struct{ *guestapi.Conn }

// A refusal is the shim's answer to a request that has failed.
type refusal string

func (r refusal) Error() string { return string(r) }

func (i *instance) connect() (*shimConn, error) {
	conn, err := guestclient.ConnectAt(i.folder, socketName)
	if err != nil {
		return nil, err
	}
	return &shimConn{guestapi.ServerSideTakingFiles(conn)}, nil
}

func (c *shimConn) call(ctx context.Context, r gvisorapi.Request, timeout time.Duration, files ...*os.File) error {
	_ = c.SetDeadline(time.Now().Add(timeout)) // if it is closed, the send says so
	defer context.AfterFunc(ctx, func() { c.Close() })()
	var reply gvisorapi.Reply
	err := c.Send(r, files...)
	if err == nil {
		err = c.Receive(&reply)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return guestclient.ErrStalled
	case err != nil:
		return guestclient.ErrGone
	case reply.Error != "":
		return refusal(reply.Error)
	}
	return nil
}

func (i *instance) Pause(ctx context.Context) (runtime.Paused, error) {
	shim, err := i.connect()
	if err != nil {
		return nil, err
	}
	if err := shim.call(ctx, gvisorapi.Request{Pause: true}, guestclient.CallTimeout); err != nil {
		shim.Close()
		return nil, err
	}
	return shim, nil
}

func (c *shimConn) Save(ctx context.Context, to runtime.MemoryImage, maxBytes int64) error {
	files, err := openImage(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	defer guestapi.CloseAll(files)
	if err != nil {
		return err
	}
	err = c.call(ctx, gvisorapi.Request{Save: &gvisorapi.Image{Key: to.Key, MaxBytes: maxBytes}}, imageTimeout, files...)
	if why, refused := errors.AsType[refusal](err); refused {
		return &runtime.MemoryError{Why: string(why)}
	}
	return err
}

func (c *shimConn) restore(ctx context.Context, from runtime.MemoryImage) error {
	files, err := openImage(from, os.O_RDONLY)
	defer guestapi.CloseAll(files)
	if errors.Is(err, os.ErrNotExist) {
		return &runtime.MemoryError{Why: "its image is gone"}
	} else if err != nil {
		return err
	}
	err = c.call(ctx, gvisorapi.Request{Restore: &gvisorapi.Image{Key: from.Key}}, imageTimeout, files...)
	if why, refused := errors.AsType[refusal](err); refused {
		return &runtime.MemoryError{Why: string(why)}
	} else if errors.Is(err, guestclient.ErrGone) {
		return &runtime.MemoryError{Why: "gVisor has died as it read the image"}
	}
	return err
}

// openImage opens an image's files. The caller closes them, even after an error.
func openImage(image runtime.MemoryImage, flags int) (files []*os.File, err error) {
	for _, name := range gvisorapi.ImageFiles {
		file, err := os.OpenFile(filepath.Join(image.Folder, name), flags, 0o600)
		if err != nil {
			return files, err
		}
		files = append(files, file)
	}
	return files, nil
}
