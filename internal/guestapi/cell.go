package guestapi

import (
	"encoding/json"

	"github.com/sublet-sh/sublet/api"
)

const (
	// DriversFolder has the programs that make an interpreter take cells.
	DriversFolder = OwnFolder + "/drivers"
	// TranspilerPath is a program that turns TypeScript into JavaScript.
	TranspilerPath = OwnFolder + "/transpile"

	// MaxResultsBytes bounds a cell's results file.
	MaxResultsBytes = 64 << 20
	// ResultsReserve is the room on top of that for the cell's error and notes.
	ResultsReserve = 2 << 20
)

// ErrNoInterpreter refuses a cell whose interpreter has ended.
var ErrNoInterpreter = api.Errorf(api.NotFound, "the context's interpreter has just ended; run the cell again")

// An Entry is one line of a cell's results file, as JSON. The guest has masked it.
type Entry struct {
	// Count says that the cell has begun, and is its number in its context.
	Count  int         `json:"count,omitempty"`
	Result *api.Result `json:"result,omitempty"`
	// After is the cursor of the cell's output at which the result came.
	After int64          `json:"after,omitempty"`
	Error *api.CodeError `json:"error,omitempty"`
	// Note says what has been left out.
	Note string `json:"note,omitempty"`
	// Died says that the interpreter has ended before the cell did.
	Died bool `json:"died,omitempty"`
}

// A Format is one field of a result, with its name in JSON.
type Format[T any] struct {
	Name  string
	Field *T
}

// TextFormats returns the fields of a result that hold text, with the plain one first.
func TextFormats(r *api.Result) []Format[string] {
	return []Format[string]{
		{"text", &r.Text}, {"markdown", &r.Markdown}, {"latex", &r.LaTeX},
		{"html", &r.HTML}, {"svg", &r.SVG}, {"javascript", &r.JavaScript},
	}
}

// ValueFormats returns the fields of a result that hold JSON.
func ValueFormats(r *api.Result) []Format[json.RawMessage] {
	return []Format[json.RawMessage]{{"json", &r.JSON}, {"chart", &r.Chart}, {"data", &r.Data}, {"extra", &r.Extra}}
}

// BinaryFormats returns the fields of a result that hold bytes.
func BinaryFormats(r *api.Result) []Format[[]byte] {
	return []Format[[]byte]{{"png", &r.PNG}, {"jpeg", &r.JPEG}, {"pdf", &r.PDF}}
}
