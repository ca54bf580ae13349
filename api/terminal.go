package api

// TerminalSize is the size of a terminal in characters.
type TerminalSize struct {
	Cols int `json:"cols,omitempty" default:"80" min:"1" max:"10000" brief:"With pty." jsonschema:"Columns of the terminal."`
	Rows int `json:"rows,omitempty" default:"24" min:"1" max:"10000" brief:"With pty." jsonschema:"Rows of the terminal."`
}

// ResizeRequest changes the size of a process's terminal.
type ResizeRequest struct {
	InProcess
	TerminalSize
}

// TerminalRequest attaches a WebSocket to a process's terminal.
type TerminalRequest struct {
	InProcess
	Cursor int64 `json:"cursor,omitempty" default:"0" min:"0" jsonschema:"Byte offset of the output to start at. To reattach, pass the last cursor that was announced plus the bytes received since."`
}

// ResizeJobRequest changes the size of a job's terminal.
type ResizeJobRequest struct {
	InJob
	TerminalSize
}

// JobTerminalRequest attaches a WebSocket to a job's terminal.
type JobTerminalRequest struct {
	InJob
	Cursor int64 `json:"cursor,omitempty" default:"0" min:"0" jsonschema:"Byte offset of the output to start at, as for a process's terminal."`
	Paced
}

// The types of a [TerminalMessage].
const (
	// TerminalCursor says where in the output the next binary frame starts.
	TerminalCursor = "cursor"
	// TerminalResize is the one that a client sends.
	TerminalResize = "resize"
	// TerminalError says why input or a resize was refused. The connection stays open.
	TerminalError = "error"
	// TerminalEnd says how the process ended, and comes last.
	TerminalEnd = "end"
)

// A TerminalMessage is a text frame on a terminal's WebSocket. Keys and output travel in binary frames.
type TerminalMessage struct {
	Type   string `json:"type"`
	Cursor *int64 `json:"cursor,omitempty"`
	TerminalSize
	Error *Error `json:"error,omitempty"`
	*Outcome
}
