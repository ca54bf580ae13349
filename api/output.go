package api

// The streams of a command's output.
const (
	Stdout = "stdout"
	Stderr = "stderr"
	// BothStreams selects the two together in a [RawQuery].
	BothStreams = "both"
)

// Await says what output to wait for, and how to show it.
type Await struct {
	WaitMS    int    `json:"wait_ms,omitempty" default:"0" min:"0" max:"120000" brief:"Milliseconds to wait, by default for any output." jsonschema:"Milliseconds to wait. The call returns early at the first new output, or at the match of wait_for, or when the process ends."`
	WaitFor   string `json:"wait_for,omitempty" max:"1024" brief:"A regex to wait for." jsonschema:"A regular expression (RE2; ^ and $ match at each line) to wait for, for up to wait_ms. Default: any output."`
	StripANSI bool   `json:"strip_ansi,omitempty" default:"false" brief:"Remove terminal escapes." jsonschema:"Remove colours and other terminal escapes from text."`
}

// OutputQuery selects a part of a command's output.
type OutputQuery struct {
	Cursor int64 `json:"cursor,omitempty" default:"0" min:"0" brief:"Byte offset: the last cursor." jsonschema:"Byte offset to read from: the cursor of the previous reply. Reading consumes nothing."`
	Await
	WaitForExit bool   `json:"wait_for_exit,omitempty" default:"false" brief:"Wait for its end." jsonschema:"Wait for the process to end, whatever it prints: for wait_ms, or without that for 50 seconds."`
	WaitForPort int    `json:"wait_for_port,omitempty" min:"0" max:"65535" brief:"Wait until this port answers." jsonschema:"Wait until this TCP port of the sandbox's localhost takes a connection, or the process fails: for wait_ms, or without that for 50 seconds. Default: none."`
	TailBytes   int64  `json:"tail_bytes,omitempty" min:"0" brief:"Only the last bytes." jsonschema:"Read only this many bytes from the end of the output. Default: read from cursor."`
	Grep        string `json:"grep,omitempty" max:"1024" brief:"Only lines that match this regex." jsonschema:"A regular expression (RE2). Return only the lines that match, one chunk each. Default: all output."`
	Encoding    string `json:"encoding,omitempty" default:"utf-8" enum:"utf-8,base64" brief:"base64 gives exact bytes." jsonschema:"utf-8 for text, base64 for the exact bytes."`
	Bounded
}

// ProcessOutputRequest reads the output of a process.
type ProcessOutputRequest struct {
	InProcess
	OutputQuery
}

// A Chunk is a stretch of output from one stream.
type Chunk struct {
	Stream string `json:"stream" jsonschema:"stdout or stderr."`
	Data   string `json:"data" jsonschema:"The output, in the requested encoding."`
	Offset int64  `json:"offset" jsonschema:"The cursor of its first byte."`
}

// Output is a part of what a command printed.
type Output struct {
	ProcessID string `json:"process_id" jsonschema:"The process or job."`
	Running   bool   `json:"running" jsonschema:"Whether it still runs."`
	Outcome
	Chunks       []Chunk `json:"chunks" jsonschema:"The output, in order of arrival."`
	Cursor       int64   `json:"cursor" jsonschema:"Pass this to read on."`
	More         bool    `json:"more" jsonschema:"Whether there is output after cursor already."`
	Matched      *bool   `json:"matched,omitempty" jsonschema:"Whether wait_for matched. Absent without wait_for."`
	Listening    *bool   `json:"listening,omitempty" jsonschema:"Whether wait_for_port took a connection. Absent without wait_for_port."`
	DroppedBytes int64   `json:"dropped_bytes,omitempty" jsonschema:"Bytes that the log lacks: it was past its cap or its retention, or the server's disk was full."`
	Lossy        bool    `json:"lossy,omitempty" jsonschema:"Whether a NUL or an invalid byte was replaced. Read as base64 for the exact bytes."`
	Blocked
	Note string `json:"note,omitempty" jsonschema:"What to do next, or how to get what this reply lacks."`
}

// Input is what to write to a command's standard input.
type Input struct {
	Data        string `json:"data,omitempty" arg:"content" max:"16777216" brief:"What to write. End a line with a newline." jsonschema:"What to write. End a line with a newline. Default: nothing."`
	Encoding    string `json:"encoding,omitempty" default:"utf-8" enum:"utf-8,base64" brief:"Of data." jsonschema:"The encoding of data."`
	Close       bool   `json:"close,omitempty" default:"false" brief:"Then send end-of-file." jsonschema:"Send end-of-file once all of data is written. On a terminal, that types Ctrl-D."`
	Cursor      *int64 `json:"cursor,omitempty" min:"0" brief:"The last cursor, to also get earlier output." jsonschema:"Byte offset to read output from. Pass the cursor of the previous reply to miss nothing. Default: only what is printed after this write."`
	InputOffset *int64 `json:"input_offset,omitempty" min:"0" brief:"Bytes written before. Makes a retry safe." jsonschema:"How many bytes of stdin come before data. What the command has taken already is skipped, so the call is safe to repeat. Default: all of data is new."`
	Await
	Bounded
}

// WriteStdinRequest writes to a process.
type WriteStdinRequest struct {
	InProcess
	Input
}

// Written says how much a command took, and what it printed since.
type Written struct {
	WrittenBytes int `json:"written_bytes" jsonschema:"Bytes of data that were taken. If fewer than were sent, the command is not reading: send the rest later."`
	Output
}

// StreamQuery selects the output to send as server-sent events.
type StreamQuery struct {
	Cursor   int64  `json:"cursor,omitempty" default:"0" min:"0" jsonschema:"Byte offset to start at. The Last-Event-ID header overrides it."`
	Encoding string `json:"encoding,omitempty" default:"utf-8" enum:"utf-8,base64" jsonschema:"utf-8 for text, base64 for the exact bytes."`
	Paced
}

// Paced lets a stream set the pace of its command.
type Paced struct {
	Hold bool `json:"hold,omitempty" default:"false" jsonschema:"Make the command wait, as at a full pipe, while this stream is far behind, so that output past the log's cap is not dropped."`
}

// The names of the events in a stream. The data of each is an [Output].
const (
	EventOutput = "output"
	EventEnd    = "end"
)

// RawQuery selects the output to send as plain bytes.
type RawQuery struct {
	Stream string `json:"stream,omitempty" default:"stdout" enum:"stdout,stderr,both" jsonschema:"The stream to send."`
	Cursor int64  `json:"cursor,omitempty" default:"0" min:"0" jsonschema:"Byte offset in the whole output to start at."`
	Paced
}

// StreamProcessRequest follows a process as server-sent events.
type StreamProcessRequest struct {
	InProcess
	StreamQuery
}

// RawProcessRequest follows a process as plain bytes.
type RawProcessRequest struct {
	InProcess
	RawQuery
}
