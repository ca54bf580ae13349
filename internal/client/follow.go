package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const (
	// maxEventBytes has room for an event whose every byte is a chunk of its own.
	maxEventBytes = 32 << 20
	// reconnectPatience is how long a stream waits for a server that is restarting.
	reconnectPatience = 30 * time.Second
)

// FollowProcess calls receive with a process's output as it arrives, and returns how it ended.
func (c *Client) FollowProcess(ctx context.Context, r api.StreamProcessRequest, receive func(api.Output) error) (api.Outcome, error) {
	return follow(ctx, &r.Cursor, receive, func() (io.ReadCloser, error) { return download(ctx, c, "GET "+processPath+"/stream", r) })
}

// FollowJob calls receive with a job's output as it arrives, and returns how it ended.
func (c *Client) FollowJob(ctx context.Context, r api.StreamJobRequest, receive func(api.Output) error) (api.Outcome, error) {
	return follow(ctx, &r.Cursor, receive, func() (io.ReadCloser, error) { return download(ctx, c, "GET "+jobsPath+"/{job_id}/stream", r) })
}

// follow reads a stream to its end, and opens it again from cursor whenever it breaks.
func follow(ctx context.Context, cursor *int64, receive func(api.Output) error, open func() (io.ReadCloser, error)) (outcome api.Outcome, err error) {
	for lastSeen := time.Now(); ; {
		var events io.ReadCloser
		if events, err = open(); err == nil {
			outcome, err = readEvents(events, cursor, receive)
			events.Close()
			lastSeen = time.Now()
		}
		if !errors.Is(err, ErrUnreachable) || time.Since(lastSeen) > reconnectPatience {
			return outcome, err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return outcome, ctx.Err()
		}
	}
}

func readEvents(events io.Reader, cursor *int64, receive func(api.Output) error) (api.Outcome, error) {
	lines, name := bufio.NewScanner(events), ""
	lines.Buffer(make([]byte, 1<<20), maxEventBytes)
	for lines.Scan() {
		// Sublet sends each event's data as its last field, on one line.
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(": "))
		if string(field) == "event" {
			name = string(value)
		}
		if string(field) != "data" {
			continue
		}
		var out api.Output
		if json.Unmarshal(value, &out) != nil {
			break // a broken connection can leave half a line
		}
		if name == api.EventEnd {
			return out.Outcome, nil
		}
		if err := receive(out); err != nil {
			return api.Outcome{}, err
		}
		*cursor = out.Cursor
	}
	return api.Outcome{}, fmt.Errorf("%w: the stream broke off", ErrUnreachable)
}
