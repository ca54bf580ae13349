package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/coder/websocket"

	"github.com/sublet-sh/sublet/api"
)

// maxFrameBytes is well above the most output that a server sends at once.
const maxFrameBytes = 4 << 20

// ResizeTerminal changes the size of a process's terminal. It is safe to repeat.
func (c *Client) ResizeTerminal(ctx context.Context, r api.ResizeRequest) (api.Process, error) {
	return repeat[api.Process](ctx, c, "POST "+processPath+"/resize", r)
}

// DialTerminal opens a WebSocket to the terminal of a process that was started with PTY.
// Binary frames carry keys and output, and text frames an [api.TerminalMessage].
func (c *Client) DialTerminal(ctx context.Context, r api.TerminalRequest) (*websocket.Conn, error) {
	return c.dialTerminal(ctx, &patience{left: c.Retry}, r)
}

func (c *Client) dialTerminal(ctx context.Context, p *patience, r api.TerminalRequest) (*websocket.Conn, error) {
	// The handshake goes the way of every call, to the server that is there now.
	handshake := &http.Client{Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
		return c.open(request.Context(), p, "GET "+processPath+"/terminal", r, request.Header)
	})}
	socket, _, err := websocket.Dial(ctx, "ws://server", &websocket.DialOptions{HTTPClient: handshake}) //nolint:bodyclose // the body is the socket
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	} else if err != nil {
		return nil, err
	}
	socket.SetReadLimit(maxFrameBytes)
	return socket, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A Screen is where [Client.FollowTerminal] shows a terminal. Its methods are called one at a time.
type Screen interface {
	// Write gets the output. An error stops the following, and is returned.
	io.Writer
	// Connected gets each new connection, to send keys and sizes on. It must not read from it.
	Connected(*websocket.Conn)
	// Refused is told why keys or a size were not taken.
	Refused(*api.Error)
}

// FollowTerminal shows a terminal until its process ends, and returns how that did.
func (c *Client) FollowTerminal(ctx context.Context, r api.TerminalRequest, screen Screen) (outcome api.Outcome, err error) {
	err = resume(ctx, c.Retry, func(p *patience) (closingSocket, error) {
		socket, err := c.dialTerminal(ctx, p, r)
		if err == nil {
			screen.Connected(socket)
		}
		return closingSocket{socket}, err
	}, func(socket closingSocket) (step, error) {
		var message api.TerminalMessage
		switch kind, data, err := socket.Read(ctx); {
		case err != nil:
			return stepBroken, nil //nolint:nilerr // the step says it
		case kind == websocket.MessageBinary:
			r.Cursor += int64(len(data))
			_, err := screen.Write(data)
			return stepMore, err
		case json.Unmarshal(data, &message) != nil:
		case message.Cursor != nil:
			r.Cursor = *message.Cursor
		case message.Error != nil:
			screen.Refused(message.Error)
		case message.Outcome != nil:
			outcome = *message.Outcome
			return stepDone, nil
		}
		return stepMore, nil //nolint:nilerr // a newer server may send what we cannot read
	})
	return outcome, err
}

type closingSocket struct{ *websocket.Conn }

func (s closingSocket) Close() error { return s.CloseNow() }
