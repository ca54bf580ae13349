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

// SetAccess changes those of a file's owner, group and permissions that are given.
func (c *Client) SetAccess(ctx context.Context, at api.AtPath, access api.FileAccess) (api.FileInfo, error) {
	mode, err := ParseMode(access.Mode)
	if err != nil {
		return api.FileInfo{}, err
	}
	request := &guestapi.SetAccess{Path: pathOf(at), UID: access.UID, GID: access.GID, Mode: mode}
	reply, err := c.call(ctx, guestapi.Request{SetAccess: request})
	return reply.File, err
}

// CheckWithinWork refuses a path of /work on which a link is absolute, or leads out of there.
func (c *Client) CheckWithinWork(ctx context.Context, at api.AtPath) error {
	_, err := c.call(ctx, guestapi.Request{WithinWork: new(pathOf(at))})
	return err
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

// A Poll is closed once a watch has sent all the changes from before it.
type Poll chan struct{}

// WatchFolder calls send with the events of a watch, and with none now and then, until ctx ends or something fails.
// polls may be nil.
func (c *Client) WatchFolder(
	ctx context.Context, r api.WatchRequest, polls <-chan Poll, send func(event string, change api.Change) error,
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
	changes := make(chan *api.Change) // with nil for the answer to a poll
	go func() {
		for ctx.Err() == nil {
			reply, err := await(ctx, conn, noTimeout)
			if err != nil {
				fail(err)
				return
			}
			select {
			case changes <- reply.Change:
			case <-ctx.Done():
			}
		}
	}()
	var open Poll
	next := polls // nil while one is open
	for err = send(api.EventWatching, api.Change{}); err == nil; {
		select {
		case poll := <-next:
			if c.version < 5 { // which would take the byte for the end of the watch
				close(poll)
				continue
			}
			open, next = poll, nil
			_, _ = conn.Write([]byte{0}) // if the guest has gone, the reader says so
		case change := <-changes:
			if change != nil {
				err = send(api.EventChange, *change)
			} else if open != nil {
				close(open)
				open, next = nil, polls
			}
		case <-time.After(heartbeat):
			err = send("", api.Change{})
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}
