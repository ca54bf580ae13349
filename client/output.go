package client

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/sublet-sh/sublet/api"
)

// ErrOutputDropped marks output that was passed on with a hole, because the
// command's log, past its cap or its retention, no longer held all of it.
var ErrOutputDropped = errors.New("a part of the output is missing")

// exactAndPaced is the query that loses nothing from here on.
var exactAndPaced = api.StreamQuery{Encoding: api.Base64, Paced: api.Paced{Hold: true}}

// CopyProcessOutput writes a process's exact output, from its start, as it arrives, and
// returns how it ended. Slow writers hold the process up, as a pipe would, and nil ones
// discard. If the log had a hole, the outcome comes with [ErrOutputDropped].
func (c *Client) CopyProcessOutput(ctx context.Context, r api.InProcess, stdout, stderr io.Writer) (api.Outcome, error) {
	to := copier{stdout: stdout, stderr: stderr}
	return to.finish(c.FollowProcess(ctx, api.StreamProcessRequest{InProcess: r, StreamQuery: exactAndPaced}, to.write))
}

// CopyJobOutput is [Client.CopyProcessOutput] for a job.
func (c *Client) CopyJobOutput(ctx context.Context, r api.InJob, stdout, stderr io.Writer) (api.Outcome, error) {
	to := copier{stdout: stdout, stderr: stderr}
	return to.finish(c.FollowJob(ctx, api.StreamJobRequest{InJob: r, StreamQuery: exactAndPaced}, to.write))
}

type copier struct {
	stdout, stderr io.Writer
	dropped        int64
}

func (c *copier) write(out api.Output) error {
	c.dropped += out.DroppedBytes
	for _, chunk := range out.Chunks {
		to := c.stdout
		if chunk.Stream == api.Stderr {
			to = c.stderr
		}
		data, err := base64.StdEncoding.DecodeString(chunk.Data)
		if err == nil && to != nil {
			_, err = to.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) finish(outcome api.Outcome, err error) (api.Outcome, error) {
	if err == nil && c.dropped > 0 {
		err = fmt.Errorf("%w: %d bytes", ErrOutputDropped, c.dropped)
	}
	return outcome, err
}

// FollowProcess calls receive with each part of a process's output as it arrives, and returns
// how it ended. The last part has no chunks. An error from receive stops it, and is returned.
func (c *Client) FollowProcess(ctx context.Context, r api.StreamProcessRequest, receive func(api.Output) error) (api.Outcome, error) {
	return c.follow(ctx, "GET "+processPath+"/stream", &r, &r.Cursor, receive)
}

// FollowJob is [Client.FollowProcess] for a job.
func (c *Client) FollowJob(ctx context.Context, r api.StreamJobRequest, receive func(api.Output) error) (api.Outcome, error) {
	return c.follow(ctx, "GET "+jobPath+"/stream", &r, &r.Cursor, receive)
}

// follow moves cursor, which is one of the fields, past what it has passed on.
func (c *Client) follow(ctx context.Context, route string, fields any, cursor *int64, receive func(api.Output) error) (outcome api.Outcome, err error) {
	open := func(p *retryBudget) (eventStream, error) { return c.openEvents(ctx, p, route, fields) }
	err = resume(ctx, c.Retry, open, func(events eventStream) (step, error) {
		name, data, err := events.next()
		if errors.Is(err, ErrUnreachable) {
			return stepBroken, nil
		} else if err != nil || name != api.EventOutput && name != api.EventEnd {
			return stepMore, err
		}
		var out api.Output
		if err := json.Unmarshal(data, &out); err != nil {
			return stepDone, err
		}
		if *cursor, outcome = out.Cursor, out.Outcome; name == api.EventEnd {
			return stepDone, receive(out)
		}
		return stepMore, receive(out)
	})
	return outcome, err
}

// RawProcessOutput returns the plain bytes of a process's output, until it ends. That is
// the fastest way to read much of it, but unlike [Client.CopyProcessOutput] it does not
// outlast a broken connection. If the log had a hole, it ends in [ErrOutputDropped].
func (c *Client) RawProcessOutput(ctx context.Context, r api.RawProcessRequest) (io.ReadCloser, error) {
	return c.raw(ctx, "GET "+processPath+"/raw", r)
}

// RawJobOutput is [Client.RawProcessOutput] for a job.
func (c *Client) RawJobOutput(ctx context.Context, r api.RawJobRequest) (io.ReadCloser, error) {
	return c.raw(ctx, "GET "+jobPath+"/raw", r)
}

func (c *Client) raw(ctx context.Context, route string, fields any) (io.ReadCloser, error) {
	response, err := c.open(ctx, &retryBudget{left: c.Retry}, route, fields, nil) //nolint:bodyclose // it is returned
	if err != nil {
		return nil, err
	}
	return rawOutput{downloaded{response.Body}, response}, nil
}

type rawOutput struct {
	downloaded
	response *http.Response
}

func (r rawOutput) Read(p []byte) (int, error) {
	n, err := r.downloaded.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if dropped := r.response.Trailer.Get("Sublet-Dropped-Bytes"); dropped != "" {
		err = fmt.Errorf("%w: %s bytes", ErrOutputDropped, dropped)
	}
	return n, err
}
