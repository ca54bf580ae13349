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

// ExportEvents calls receive with audit events in order of time.
func (c *Client) ExportEvents(ctx context.Context, r api.ExportEventsRequest, receive func(api.Event) error) error {
	open := func() (io.ReadCloser, error) { return download(ctx, c, "GET /v1/audit", r) }
	return resume(ctx, open, func(body io.ReadCloser) error {
		for lines := json.NewDecoder(body); ; {
			var event api.Event
			if err := lines.Decode(&event); errors.Is(err, io.EOF) && !r.Follow {
				return nil
			} else if err != nil {
				return errBrokeOff
			}
			if err := receive(event); err != nil {
				return err
			}
			r.After, r.Last = event.EventID, 0
		}
	})
}

func follow(ctx context.Context, cursor *int64, receive func(api.Output) error, open func() (io.ReadCloser, error)) (outcome api.Outcome, err error) {
	err = resume(ctx, open, func(events io.ReadCloser) (err error) {
		outcome, err = readEvents(events, cursor, receive)
		return err
	})
	return outcome, err
}

var errBrokeOff = fmt.Errorf("%w: the stream broke off", ErrUnreachable)

// resume reads a stream to its end, and opens it again whenever it breaks.
func resume[Stream io.Closer](ctx context.Context, open func() (Stream, error), read func(Stream) error) error {
	for lastSeen := time.Now(); ; {
		body, err := open()
		if err == nil {
			err = read(body)
			body.Close()
			lastSeen = time.Now()
		}
		if !errors.Is(err, ErrUnreachable) || time.Since(lastSeen) > reconnectPatience {
			return err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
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
		if err := receive(out); err != nil || name == api.EventEnd {
			return out.Outcome, err
		}
		*cursor = out.Cursor
	}
	return api.Outcome{}, errBrokeOff
}
