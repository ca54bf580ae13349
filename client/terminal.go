package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/sublet-sh/sublet/api"
)

const (
	// maxFrameBytes is well above the most output that a server sends at once.
	maxFrameBytes = 4 << 20

	processTerminalRoute = "GET " + processPath + "/terminal"
	jobTerminalRoute     = "GET " + jobPath + "/terminal"
)

// ResizeTerminal changes the size of a process's terminal. It is safe to repeat.
func (c *Client) ResizeTerminal(ctx context.Context, r api.ResizeRequest) (api.Process, error) {
	return repeat[api.Process](ctx, c, "POST "+processPath+"/resize", r)
}

// ResizeJobTerminal changes the size of a job's terminal, and first waits a while for a queued job to start.
// It is safe to repeat.
func (c *Client) ResizeJobTerminal(ctx context.Context, r api.ResizeJobRequest) (api.JobSummary, error) {
	return repeat[api.JobSummary](ctx, c, "POST "+jobPath+"/resize", r)
}

// A Terminal is one connection to the terminal of a process or a job. Only [Terminal.Receive] is not
// safe for concurrent use. A context that ends during a call closes the connection.
type Terminal struct{ socket *websocket.Conn }

// Send types keys.
func (t *Terminal) Send(ctx context.Context, keys []byte) error {
	return t.socket.Write(ctx, websocket.MessageBinary, keys)
}

// Resize asks for another size. A refusal comes as a message.
func (t *Terminal) Resize(ctx context.Context, size api.TerminalSize) error {
	return wsjson.Write(ctx, t.socket, api.TerminalMessage{Type: api.TerminalResize, TerminalSize: size})
}

// Receive waits for what comes next, which is either output or a message.
func (t *Terminal) Receive(ctx context.Context) (output []byte, message *api.TerminalMessage, err error) {
	for {
		var read api.TerminalMessage
		switch kind, data, err := t.socket.Read(ctx); {
		case err != nil:
			return nil, nil, unreachable(err)
		case kind == websocket.MessageBinary:
			return data, nil, nil
		case json.Unmarshal(data, &read) == nil: // a newer server may send what we cannot read
			return nil, &read, nil
		}
	}
}

// Close hangs up. The process runs on.
func (t *Terminal) Close() error { return t.socket.CloseNow() }

// DialTerminal connects to the terminal of a process that was started with PTY.
// To outlast a broken connection, use [Client.FollowTerminal].
func (c *Client) DialTerminal(ctx context.Context, r api.TerminalRequest) (*Terminal, error) {
	return c.dialTerminal(ctx, &retryBudget{left: c.Retry}, processTerminalRoute, r)
}

// DialJobTerminal is [Client.DialTerminal] for a job.
func (c *Client) DialJobTerminal(ctx context.Context, r api.JobTerminalRequest) (*Terminal, error) {
	return c.dialTerminal(ctx, &retryBudget{left: c.Retry}, jobTerminalRoute, r)
}

func (c *Client) dialTerminal(ctx context.Context, p *retryBudget, route string, fields any) (*Terminal, error) {
	// The handshake goes the way of every call, to the server that is there now.
	handshake := &http.Client{Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
		return c.open(request.Context(), p, route, fields, request.Header)
	})}
	socket, _, err := websocket.Dial(ctx, "ws://server", &websocket.DialOptions{HTTPClient: handshake}) //nolint:bodyclose // the body is the socket
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	} else if err != nil {
		return nil, err
	}
	socket.SetReadLimit(maxFrameBytes)
	return &Terminal{socket}, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A Screen is where [Client.FollowTerminal] shows a terminal. Its methods are called one at a time.
type Screen interface {
	// Write gets the output. An error stops the following, and is returned.
	io.Writer
	// Connected gets each new connection, to send keys and sizes on. It must not receive from it.
	Connected(*Terminal)
	// Refused is told why keys or a size were not taken.
	Refused(*api.Error)
}

// FollowTerminal shows a terminal until its process ends, and returns how that did.
func (c *Client) FollowTerminal(ctx context.Context, r api.TerminalRequest, screen Screen) (api.Outcome, error) {
	outcome, _, err := c.followTerminal(ctx, processTerminalRoute, &r, &r.Cursor, screen)
	return outcome, err
}

// FollowJobTerminal is [Client.FollowTerminal] for a job.
// If the log had a hole, the outcome comes with [ErrOutputDropped].
func (c *Client) FollowJobTerminal(ctx context.Context, r api.JobTerminalRequest, screen Screen) (api.Outcome, error) {
	outcome, dropped, err := c.followTerminal(ctx, jobTerminalRoute, &r, &r.Cursor, screen)
	if err == nil && dropped > 0 {
		err = fmt.Errorf("%w: %d bytes", ErrOutputDropped, dropped)
	}
	return outcome, err
}

// followTerminal moves cursor, which is one of the fields, past what it has shown, and counts the bytes that it skips.
func (c *Client) followTerminal(
	ctx context.Context, route string, fields any, cursor *int64, screen Screen,
) (outcome api.Outcome, dropped int64, err error) {
	err = resume(ctx, c.Retry, func(p *retryBudget) (*Terminal, error) {
		terminal, err := c.dialTerminal(ctx, p, route, fields)
		if err == nil {
			screen.Connected(terminal)
		}
		return terminal, err
	}, func(terminal *Terminal) (step, error) {
		switch output, message, err := terminal.Receive(ctx); {
		case err != nil:
			return stepBroken, nil //nolint:nilerr // the step says it
		case message == nil:
			*cursor += int64(len(output))
			_, err := screen.Write(output)
			return stepMore, err
		case message.Cursor != nil:
			dropped += max(*message.Cursor-*cursor, 0)
			*cursor = *message.Cursor
		case message.Error != nil:
			screen.Refused(message.Error)
		case message.Outcome != nil:
			outcome = *message.Outcome
			return stepDone, nil
		}
		return stepMore, nil
	})
	return outcome, dropped, err
}
