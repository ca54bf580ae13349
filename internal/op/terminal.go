package op

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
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
				return c.processTerminal(r.InProcess).serve(ctx, c, p, api.StreamQuery{Cursor: r.Cursor})
			})
		}),
	}
}

func jobTerminalOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "resize_job_terminal", Title: "Resize a job's terminal", Method: "POST", Path: jobPath + "/resize",
			Effect: Adjusts, RESTOnly: true,
			Description: "Change the size of the terminal of a job that was started with `pty`. " +
				"It waits up to 30 seconds for a queued job to start, and leaves an ended job as it is.",
		}, func(ctx context.Context, c *Call, r api.ResizeJobRequest) (api.JobSummary, error) {
			return c.Jobs.Resize(ctx, r)
		}),

		declareStream(Operation{
			Name: "attach_job_terminal", Title: "Attach to a job's terminal", Method: "GET", Path: jobPath + "/terminal",
			Produces: Bytes, Audit: api.KindCommandTerminal,
			Description: "Open a WebSocket to the terminal of a job that was started with `pty`. " +
				"Its frames are those of a process's terminal.",
		}, func(ctx context.Context, c *Call, r api.JobTerminalRequest) error {
			p, err := c.Jobs.Terminal(ctx, r.InJob)
			if err != nil {
				return err
			}
			return c.jobTerminal(r.InJob, p).serve(ctx, c, p, api.StreamQuery{Cursor: r.Cursor, Paced: r.Paced})
		}),
	}
}

// A terminal is one client's connection to the terminal of a process or a job.
type terminal struct {
	operation string
	// write returns how many of the keys were taken.
	write   func(ctx context.Context, keys []byte) (int, error)
	setSize func(context.Context, api.TerminalSize) error

	socket *websocket.Conn
	// next is the cursor at which the client expects the next output, or -1 before it has been told one.
	next int64
}

func (c *Call) processTerminal(at api.InProcess) *terminal {
	return &terminal{
		operation: "attach_terminal",
		write: func(ctx context.Context, keys []byte) (int, error) {
			return c.Sandboxes.Type(ctx, c.Project, at, keys)
		},
		setSize: func(ctx context.Context, size api.TerminalSize) error {
			_, err := c.Sandboxes.Resize(ctx, c.Project, api.ResizeRequest{InProcess: at, TerminalSize: size})
			return err
		},
	}
}

func (c *Call) jobTerminal(at api.InJob, p *process.Process) *terminal {
	return &terminal{
		operation: "attach_job_terminal",
		write: func(ctx context.Context, keys []byte) (int, error) {
			return p.Send(ctx, guestapi.Stdin{Data: keys})
		},
		setSize: func(ctx context.Context, size api.TerminalSize) error {
			_, err := c.Jobs.Resize(ctx, api.ResizeJobRequest{InJob: at, TerminalSize: size})
			return err
		},
	}
}

// serve returns when the command has ended or the client has left. Its only error is that of the handshake.
func (t *terminal) serve(ctx context.Context, c *Call, p *process.Process, query api.StreamQuery) error {
	socket, err := c.Stream.WebSocket()
	if err != nil {
		return err
	}
	defer func() { _ = socket.CloseNow() }()
	socket.SetReadLimit(maxKeysBytes)
	t.socket = socket
	t.next = -1
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	go func() {
		defer leave()
		for {
			if t.takeInput(ctx) != nil {
				return
			}
		}
	}()
	query.Encoding = api.Base64
	if p.Stream(ctx, query, func(out api.Output) error { return t.show(ctx, out) }) == nil {
		_ = socket.Close(websocket.StatusNormalClosure, "")
	}
	return nil
}

// show sends one part of the output, and after the last one the end.
func (t *terminal) show(ctx context.Context, out api.Output) error {
	ctx, cancel := context.WithTimeout(ctx, viewerTimeout)
	defer cancel()
	// Silence is answered with the cursor too, which keeps proxies from closing the connection.
	if len(out.Chunks) == 0 {
		if err := t.announce(ctx, out.Cursor); err != nil {
			return err
		}
	}
	for _, chunk := range out.Chunks {
		if err := t.showChunk(ctx, chunk); err != nil {
			return err
		}
	}
	if out.Running || out.More {
		return nil
	}
	return wsjson.Write(ctx, t.socket, api.TerminalMessage{Type: api.TerminalEnd, Outcome: &out.Outcome})
}

func (t *terminal) showChunk(ctx context.Context, chunk api.Chunk) error {
	data, err := base64.StdEncoding.DecodeString(chunk.Data)
	if err == nil && chunk.Offset != t.next {
		err = t.announce(ctx, chunk.Offset)
	}
	if err != nil {
		return err
	}
	t.next += int64(len(data))
	return t.socket.Write(ctx, websocket.MessageBinary, data)
}

func (t *terminal) announce(ctx context.Context, cursor int64) error {
	t.next = cursor
	return wsjson.Write(ctx, t.socket, api.TerminalMessage{Type: api.TerminalCursor, Cursor: &cursor})
}

// takeInput carries out one frame of the client's. Its error is the connection's.
func (t *terminal) takeInput(ctx context.Context) error {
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
		taken, err = t.write(ctx, keys)
		keys = keys[taken:]
	}
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	refusal := api.TerminalMessage{Type: api.TerminalError, Error: Public(ctx, t.operation, err)}
	return wsjson.Write(ctx, t.socket, refusal)
}

func (t *terminal) resize(ctx context.Context, size api.TerminalSize) error {
	const most = 10000
	if size.Cols < 1 || size.Cols > most || size.Rows < 1 || size.Rows > most {
		return api.Errorf(api.InvalidArgument, "cols and rows must be from 1 to %d", most)
	}
	return t.setSize(ctx, size)
}
