package guestclient

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

const maxTransferBytes = 64 << 30

var errTooLarge = api.Errorf(api.TooLarge, "one transfer holds at most %d GiB; copy it in parts", maxTransferBytes>>30)

// download makes a call that is answered with a body, and copies up to limit bytes of it to w.
func (c *Client) download(
	ctx context.Context, request guestapi.Request, w io.Writer, limit int64,
) (guestapi.Reply, error) {
	conn, err := c.open(request)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	first, err := await(ctx, conn, CallTimeout)
	if err != nil {
		return guestapi.Reply{}, err
	}
	body := conn.BodyReader()
	buffer := make([]byte, min(limit+1, guestapi.CopyBytes))
	for {
		_ = conn.SetReadDeadline(time.Now().Add(CallTimeout)) // if it is closed, the read says so
		n, err := body.Read(buffer)
		if errors.Is(err, io.EOF) {
			_, err = await(ctx, conn, CallTimeout)
			return first, err
		} else if err != nil {
			return guestapi.Reply{}, explain(err)
		}
		limit -= int64(n)
		if limit < 0 {
			return guestapi.Reply{}, errTooLarge
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return guestapi.Reply{}, err
		}
	}
}

// upload makes a call whose request is followed by what r yields.
func (c *Client) upload(ctx context.Context, request guestapi.Request, r io.Reader) (guestapi.Reply, error) {
	conn, err := c.open(request)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	body := conn.BodyWriter()
	buffer := make([]byte, guestapi.CopyBytes)
	for total := int64(0); ; {
		n, readErr := r.Read(buffer)
		total += int64(n)
		if total > maxTransferBytes {
			return guestapi.Reply{}, errTooLarge
		}
		_ = conn.SetWriteDeadline(time.Now().Add(CallTimeout))
		if _, err := body.Write(buffer[:n]); err != nil {
			break // the guest has refused, and its reply says why
		}
		if readErr == io.EOF { //nolint:errorlint // an error that wraps EOF is one of a body that broke off
			_ = body.Close() // likewise
			break
		}
		if api.CodeOf(readErr) != "" {
			return guestapi.Reply{}, readErr
		}
		if readErr != nil {
			return guestapi.Reply{}, api.Errorf(api.InvalidArgument, "the body of the request broke off; send it again")
		}
	}
	// Only now does the guest put the files in place, which takes a while for a large archive.
	return await(ctx, conn, bulkTimeout)
}
