package api

import (
	"encoding/json"
	"strings"
)

// A Language is one in which cells can be written.
type Language string

// The languages. Each has a default context, whose id is the language's name.
const (
	Python     Language = "python"
	JavaScript Language = "javascript"
	TypeScript Language = "typescript"
	Bash       Language = "bash"
)

// A Cell is a piece of code, and the context that it is to run in.
type Cell struct {
	Code      string            `json:"code" arg:"required,empty" max:"1048576" brief:"The code." jsonschema:"The code. Its last expression is the result."`
	Language  Language          `json:"language,omitempty" enum:"python,javascript,typescript,bash" brief:"Default: python." jsonschema:"Its language. Default: the context's, or python."`
	ContextID string            `json:"context_id,omitempty" max:"64" brief:"Any name, for separate variables." jsonschema:"A separate set of variables, made at its first use. Default: one for each language."`
	Env       map[string]string `json:"env,omitempty" max:"1000" entry:"131000" brief:"Variables for this cell, as in rent_exec." jsonschema:"Environment variables for this cell alone, with secrets as in rent_exec. Default: none."`
	TimeoutS  int               `json:"timeout_s,omitempty" default:"50" min:"1" max:"86400" brief:"Seconds until it is interrupted." jsonschema:"Seconds until it is interrupted, with its wait for earlier cells."`
}

// RunCodeRequest runs a cell and waits for it.
type RunCodeRequest struct {
	InSandbox
	Cell
	Bounded
	Repeatable
}

// StreamCodeRequest runs a cell and follows it.
type StreamCodeRequest struct {
	InSandbox
	Cell
}

// GetCellRequest reads what an earlier cell gave.
type GetCellRequest struct {
	InProcess
	Bounded
}

// The events of a cell's stream, besides [EventOutput] and [EventEnd].
const (
	EventStart  = "start"
	EventResult = "result"
)

// An Execution is what a cell has given.
type Execution struct {
	Results        []Result   `json:"results" jsonschema:"What it displayed and plotted, and the value of its last expression."`
	Stdout         string     `json:"stdout" jsonschema:"What it and its children printed on standard output."`
	Stderr         string     `json:"stderr" jsonschema:"What they printed on standard error."`
	Error          *CodeError `json:"error" jsonschema:"Why it failed. Null if it did not."`
	ExecutionCount int        `json:"execution_count" jsonschema:"Its number in its context, from 1. It is 0 if it has not run."`
	ProcessID      string     `json:"process_id" jsonschema:"Reads the whole output with rent_get_process_output."`
	Running        bool       `json:"running,omitempty" jsonschema:"Whether it has not ended yet, as in a paused sandbox."`
	LimitReached   Limit      `json:"limit_reached,omitempty" jsonschema:"A limit that its sandbox reached while it ran."`
	Blocked
	Note string `json:"note,omitempty" jsonschema:"What to do next, or how to get what this reply lacks."`
}

// A Result is one value of a cell, in each of the formats that it has.
type Result struct {
	IsMainResult bool            `json:"is_main_result" jsonschema:"Whether it is the value of the last expression."`
	Text         string          `json:"text,omitempty" jsonschema:"The plain representation, less one pair of enclosing quotes."`
	HTML         string          `json:"html,omitempty" jsonschema:"As HTML."`
	Markdown     string          `json:"markdown,omitempty" jsonschema:"As Markdown."`
	SVG          string          `json:"svg,omitempty" jsonschema:"As SVG."`
	LaTeX        string          `json:"latex,omitempty" jsonschema:"As LaTeX."`
	JavaScript   string          `json:"javascript,omitempty" jsonschema:"As a script for a web page."`
	PNG          []byte          `json:"png,omitempty" jsonschema:"As a PNG picture. Over MCP that is an image block instead."`
	JPEG         []byte          `json:"jpeg,omitempty" jsonschema:"As a JPEG picture. Over MCP that is an image block instead."`
	PDF          []byte          `json:"pdf,omitempty" jsonschema:"As a PDF."`
	JSON         json.RawMessage `json:"json,omitempty" jsonschema:"A dict, list, object or array, as JSON."`
	Data         json.RawMessage `json:"data,omitempty" jsonschema:"A pandas DataFrame, as an array for each column."`
	Chart        json.RawMessage `json:"chart,omitempty" jsonschema:"The type, title, axes and values of a matplotlib figure."`
	Extra        json.RawMessage `json:"extra,omitempty" jsonschema:"Other formats, by their media types."`
	Omitted      []string        `json:"omitted,omitempty" jsonschema:"The formats that it has, and that are left out here."`
}

// A CodeError says why a cell failed.
type CodeError struct {
	Name      string `json:"name" jsonschema:"Its type, such as NameError. TimeoutError and ContextRestarting can come from Sublet."`
	Value     string `json:"value" jsonschema:"Its message."`
	Traceback string `json:"traceback" jsonschema:"Where it arose, as plain text."`
}

// The names of the errors that do not come from a cell's own code.
const (
	// CellTimedOut means that timeout_s has passed.
	CellTimedOut = "TimeoutError"
	// CellInterrupted means that a caller has stopped the cell.
	CellInterrupted = "KeyboardInterrupt"
	// ContextRestarting means that the context has died, and its variables with it.
	ContextRestarting = "ContextRestarting"
	// SandboxGone means that the sandbox has ended under the cell.
	SandboxGone = "SandboxEnded"
)

// Explained returns the traceback, and after it the name and the value unless it has those.
func (e *CodeError) Explained() string {
	start, _, _ := strings.Cut(e.Value, "\n")
	if strings.Contains(e.Traceback, e.Name) && (e.Name == "SyntaxError" || strings.Contains(e.Traceback, start)) {
		return e.Traceback
	}
	return strings.TrimPrefix(e.Traceback+"\n"+e.Name+": "+e.Value, "\n")
}

// A Context is an interpreter that keeps its variables from one cell to the next.
type Context struct {
	ContextID string   `json:"context_id" jsonschema:"Pass this with a cell to run it here."`
	Language  Language `json:"language" jsonschema:"The language of its cells."`
	Cwd       string   `json:"cwd" jsonschema:"The folder that it starts in."`
	ProcessID string   `json:"process_id,omitempty" jsonschema:"Its interpreter, while that runs. Its output is what was printed between cells."`
}

// CreateContextRequest starts a context.
type CreateContextRequest struct {
	InSandbox
	ContextID string   `json:"context_id,omitempty" max:"64" jsonschema:"Its id. A context that has it already is returned as it is. Default: a new one."`
	Language  Language `json:"language,omitempty" enum:"python,javascript,typescript,bash" jsonschema:"The language of its cells. Default: python."`
	Cwd       string   `json:"cwd,omitempty" max:"4096" jsonschema:"The folder to start in. It must exist. Default: the sandbox's cwd, as a rule /work."`
}

// InContext addresses a context.
type InContext struct {
	InSandbox
	ContextID string `json:"context_id" arg:"required" max:"64" jsonschema:"The context."`
}
