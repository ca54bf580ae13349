package op

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/process"
)

const (
	maxKeysBytes = 1 << 20
	// viewerTimeout is how long a terminal's client may leave its output unread.
	viewerTimeout = 2 * time.Minute
)

func terminalOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "resize_terminal", Title: "Resize a terminal", Method: "POST", Path: processPath + "/resize", Effect: Adjusts, RESTOnly: true,
			Description: "Change the size of the terminal of a process that was started with `pty`.",
		}, func(ctx context.Context, c *Call, r api.ResizeRequest) (api.Process, error) {
			return c.Sandboxes.Resize(ctx, c.Project, r)
		}),

		declareStream(Operation{
			Name: "attach_terminal", Title: "Attach to a terminal", Method: "GET", Path: processPath + "/terminal", Produces: Bytes, Audit: api.KindCommandTerminal,
			Description: "Open a WebSocket to the terminal of a process that was started with `pty`. Binary frames carry keys one way and output the other. " +
				"Text frames are JSON: you send `{\"type\":\"resize\",\"cols\":80,\"rows\":24}`, and get the types `cursor` (where the next output starts), " +
				"`error` (why keys were refused) and `end` (how the process ended). Any other text that you send is keys. " +
				"Closing it ends nothing, and several can be open at once.",
		}, func(ctx context.Context, c *Call, r api.TerminalRequest) error {
			if shown, err := c.Sandboxes.GetProcess(ctx, c.Project, r.InProcess); err != nil {
				return err
			} else if !shown.PTY {
				return api.Errorf(api.Conflict, "the process has no terminal; start it with pty: true")
			}
			return c.Sandboxes.ReadProcess(ctx, c.Project, r.InProcess, func(p *process.Process) error {
				socket, err := c.Stream.WebSocket()
				if err == nil {
					terminal{c, socket, r.InProcess}.serve(ctx, p, r.Cursor)
				}
				return err
			})
		}),
	}
}

// A terminal is one client's connection to a process's terminal.
type terminal struct {
	call   *Call
	socket *websocket.Conn
	at     api.InProcess
}

// serve returns when the process has ended or the client has left.
func (t terminal) serve(ctx context.Context, p *process.Process, cursor int64) {
	defer func() { _ = t.socket.CloseNow() }()
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	t.socket.SetReadLimit(maxKeysBytes)
	go func() {
		defer leave()
		for {
			if t.takeInput(ctx) != nil {
				return
			}
		}
	}()
	next := int64(-1)
	err := p.Follow(ctx, cursor, func(at int64, data []byte) error {
		ctx, cancel := context.WithTimeout(ctx, viewerTimeout)
		defer cancel()
		// Silence is answered with the cursor too, which keeps proxies from closing the connection.
		if at != next || len(data) == 0 {
			if err := wsjson.Write(ctx, t.socket, api.TerminalMessage{Type: api.TerminalCursor, Cursor: &at}); err != nil {
				return err
			}
		}
		if next = at + int64(len(data)); len(data) == 0 {
			return nil
		}
		return t.socket.Write(ctx, websocket.MessageBinary, data)
	})
	if err == nil && wsjson.Write(ctx, t.socket, api.TerminalMessage{Type: api.TerminalEnd, Outcome: new(process.Outcome(p.Ending()))}) == nil {
		_ = t.socket.Close(websocket.StatusNormalClosure, "")
	}
}

// takeInput carries out one frame of the client's. Its error is the connection's.
func (t terminal) takeInput(ctx context.Context) error {
	kind, keys, err := t.socket.Read(ctx)
	if err != nil {
		return err
	}
	var message api.TerminalMessage
	if kind == websocket.MessageText && json.Unmarshal(keys, &message) == nil && message.Type == api.TerminalResize {
		keys, err = nil, t.resize(ctx, message.TerminalSize)
	}
	for len(keys) > 0 && err == nil {
		var taken int
		taken, err = t.call.Sandboxes.Type(ctx, t.call.Project, t.at, keys)
		keys = keys[taken:]
	}
	if err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), wsjson.Write(ctx, t.socket, api.TerminalMessage{Type: api.TerminalError, Error: Public(ctx, "attach_terminal", err)}))
}

func (t terminal) resize(ctx context.Context, size api.TerminalSize) error {
	const most = 10000
	if size.Cols < 1 || size.Cols > most || size.Rows < 1 || size.Rows > most {
		return api.Errorf(api.InvalidArgument, "cols and rows must be from 1 to %d", most)
	}
	_, err := t.call.Sandboxes.Resize(ctx, t.call.Project, api.ResizeRequest{InProcess: t.at, TerminalSize: size})
	return err
}
