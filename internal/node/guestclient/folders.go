package guestclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	maxListingBytes = 64 << 20
	heartbeat       = 15 * time.Second
)

// Stat describes a file, a folder or a link.
func (c *Client) Stat(ctx context.Context, r api.AtPath) (api.FileInfo, error) {
	reply, err := c.call(ctx, guestapi.Request{Stat: new(pathOf(r))})
	return reply.File, err
}

// ListFolder describes what is in a folder.
func (c *Client) ListFolder(ctx context.Context, r api.ListFolderRequest) (api.Listing, error) {
	var lines bytes.Buffer
	listing := api.Listing{Entries: []api.FileInfo{}}
	request := guestapi.Request{List: &guestapi.List{Path: pathOf(r.AtPath), Depth: r.Depth}}
	if _, err := c.download(ctx, request, &lines, maxListingBytes); errors.Is(err, errTooLarge) {
		return listing, api.Errorf(api.TooLarge,
			"the listing is larger than %d MiB; list less of the folder", maxListingBytes>>20)
	} else if err != nil {
		return listing, err
	}
	for line := range bytes.Lines(lines.Bytes()) {
		var entry api.FileInfo
		// The guest is not trusted to keep to its own bound.
		if len(listing.Entries) == guestapi.MaxListed || json.Unmarshal(line, &entry) != nil {
			return listing, ErrStalled
		}
		listing.Entries = append(listing.Entries, entry)
	}
	return listing, nil
}

// MakeFolder makes a folder and its parents.
func (c *Client) MakeFolder(ctx context.Context, r api.AtPath) (api.MadeFolder, error) {
	reply, err := c.call(ctx, guestapi.Request{MakeFolder: new(pathOf(r))})
	return api.MadeFolder{FileInfo: reply.File, Created: reply.Count > 0}, err
}

// Move gives a file or folder another path.
func (c *Client) Move(ctx context.Context, r api.MoveRequest) (api.FileInfo, error) {
	reply, err := c.callInBulk(ctx, guestapi.Request{Move: &guestapi.Move{Path: pathOf(r.AtPath), To: r.To}})
	return reply.File, err
}

// Remove removes a file, or a folder with all that is in it.
func (c *Client) Remove(ctx context.Context, r api.AtPath) (api.Removed, error) {
	reply, err := c.callInBulk(ctx, guestapi.Request{Remove: new(pathOf(r))})
	return api.Removed{Existed: reply.Count > 0}, err
}

func (c *Client) callInBulk(ctx context.Context, request guestapi.Request) (guestapi.Reply, error) {
	conn, err := c.open(request)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer conn.Close()
	return await(ctx, conn, bulkTimeout)
}

// WatchFolder calls send with the events of a watch, and with none now and then, until ctx ends or something fails.
func (c *Client) WatchFolder(
	ctx context.Context, r api.WatchRequest, send func(event string, change api.Change) error,
) error {
	notify := &guestapi.Notify{Path: pathOf(r.AtPath), Recursive: r.Recursive, WithInfo: r.WithInfo}
	conn, err := c.open(guestapi.Request{Notify: notify})
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err = await(ctx, conn, CallTimeout); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	changes := make(chan api.Change)
	go func() {
		for ctx.Err() == nil {
			if reply, err := await(ctx, conn, noTimeout); err != nil {
				fail(err)
			} else if reply.Change != nil {
				select {
				case changes <- *reply.Change:
				case <-ctx.Done():
				}
			}
		}
	}()
	for err = send(api.EventWatching, api.Change{}); err == nil; {
		select {
		case change := <-changes:
			err = send(api.EventChange, change)
		case <-time.After(heartbeat):
			err = send("", api.Change{})
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}
