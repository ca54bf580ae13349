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

	"github.com/sublet-sh/sublet/api"
)

// maxFrameBytes is well above the most output that a server sends at once.
const maxFrameBytes = 4 << 20

// ResizeTerminal changes the size of a process's terminal.
func (c *Client) ResizeTerminal(ctx context.Context, r api.ResizeRequest) (api.Process, error) {
	return call[api.Process](ctx, c, "POST "+processPath+"/resize", r)
}

// DialTerminal opens a WebSocket to a process's terminal.
func (c *Client) DialTerminal(ctx context.Context, r api.TerminalRequest) (*websocket.Conn, error) {
	target := fmt.Sprintf("/v1/sandboxes/%s/processes/%s/terminal?cursor=%d", url.PathEscape(r.SandboxID), url.PathEscape(r.ProcessID), r.Cursor)
	// The handshake goes the way of every call, to the server that is there now.
	handshake := &http.Client{Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
		return c.Send(request.Context(), request.Method, target, request.Header, nil)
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

// A Screen is where a terminal is shown.
type Screen interface {
	io.Writer
	// Connected gets each new connection, to send keys on.
	Connected(*websocket.Conn)
	// Refused is told why keys were not taken.
	Refused(*api.Error)
}

// FollowTerminal shows a terminal until its process ends, and connects again when the server restarts.
func (c *Client) FollowTerminal(ctx context.Context, r api.TerminalRequest, screen Screen) (outcome api.Outcome, err error) {
	err = resume(ctx, func() (closingSocket, error) {
		socket, err := c.DialTerminal(ctx, r)
		return closingSocket{socket}, err
	}, func(socket closingSocket) error {
		for screen.Connected(socket.Conn); ; {
			kind, data, err := socket.Read(ctx)
			var message api.TerminalMessage
			switch {
			case err != nil:
				return errBrokeOff
			case kind == websocket.MessageBinary:
				if _, err := screen.Write(data); err != nil {
					return err
				}
				r.Cursor += int64(len(data))
			case json.Unmarshal(data, &message) != nil:
			case message.Cursor != nil:
				r.Cursor = *message.Cursor
			case message.Error != nil:
				screen.Refused(message.Error)
			case message.Outcome != nil:
				outcome = *message.Outcome
				return nil
			}
		}
	})
	return outcome, err
}

type closingSocket struct{ *websocket.Conn }

func (s closingSocket) Close() error { return s.CloseNow() }
